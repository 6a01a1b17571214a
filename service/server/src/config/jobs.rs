//! The `jobs` section: where the jobs are learnt from.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use weir_inventory::slurm::Slurm;
use weir_model::{
    input::{InputError, Source},
    units::Nanos,
    yaml::{Located, Text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    slurm: Option<SlurmSection>,
    file: Option<PathBuf>,
    interval: Option<Text<Nanos>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SlurmSection {
    conf: Option<PathBuf>,
    programs: Option<PathBuf>,
    topology_conf: Option<PathBuf>,
    #[serde(default)]
    reconfigure: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Scheduler {
    pub(crate) slurm: Option<Slurm>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) interval: Duration,
    /// The file to keep in step, and whether Slurm is then told to read it.
    pub(crate) topology_conf: Option<(PathBuf, bool)>,
}

impl Section {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        folder: &Path,
    ) -> Result<Scheduler, InputError> {
        let usual = Scheduler {
            slurm: None,
            file: None,
            interval: Duration::from_secs(15),
            topology_conf: None,
        };
        let Some(Located { line, value: Self { slurm, file, interval } }) = given else {
            return Ok(usual);
        };
        let (interval, placed) = (
            interval.map_or(usual.interval, |Text(time)| time.into()),
            |path: &Option<PathBuf>| path.as_ref().map(|path| folder.join(path)),
        );
        if slurm.is_some() == file.is_some() {
            return Err(source.error(line, "`jobs` takes either `slurm: {}` or a `file`"));
        } else if !(Duration::from_millis(100)..=Duration::from_mins(10)).contains(&interval) {
            return Err(source.error(line, "`interval` must be from 100ms to 10m"));
        }
        Ok(Scheduler {
            topology_conf: slurm
                .as_ref()
                .and_then(|slurm| Some((placed(&slurm.topology_conf)?, slurm.reconfigure))),
            slurm: slurm.map(|slurm| Slurm {
                conf: placed(&slurm.conf),
                programs: placed(&slurm.programs),
            }),
            file: placed(&file),
            interval,
        })
    }
}
