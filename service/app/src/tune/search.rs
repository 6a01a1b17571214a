//! Runs a search, and leaves its parameters and its report in a folder.

use std::{fs, path::Path};

use tracing::{info, warn};
use weir_api::Failure;
use weir_formats::ToYaml;
use weir_model::{printable, units::Timestamp};
use weir_tuner::{Checkpoint, Evaluator, Options, Tuning, Watcher, tune};

use super::TuneInputs;
use crate::files::save;

pub const PARAMS: &str = "params.yaml";
pub const REPORT: &str = "report.html";
const CHECKPOINT: &str = "checkpoint.jsonl";

impl TuneInputs {
    pub fn search(
        &self,
        options: &Options,
        evaluator: &dyn Evaluator,
        watcher: &dyn Watcher,
        out: &Path,
    ) -> Result<Tuning, Failure> {
        let Self { scenarios, start, learnt, sources, .. } = self;
        // An hour's search should not end in finding that it has nowhere to go.
        fs::create_dir_all(out)
            .and_then(|()| tempfile::tempfile_in(out))
            .map_err(Failure::unwritable(out))?;
        let file = out.join(CHECKPOINT);
        let checkpoint =
            Checkpoint::open(&file, scenarios, evaluator).map_err(Failure::unwritable(&file))?;
        if let runs @ 1.. = checkpoint.recorded_runs() {
            info!("resuming: {} has {runs} runs of this scenario", file.display());
        }
        let tuning = tune(scenarios, start, options, &checkpoint, watcher);
        if let Some(error) = checkpoint.trouble() {
            warn!("cannot write {}: {error}", file.display());
        }
        let mut tuning = tuning.map_err(Failure::incomplete)?;
        if !tuning.interrupted {
            tuning.put_to_stress(options.counted(scenarios))?;
        }
        tuning.record_origin(&scenarios[0], sources.clone());
        // A job's name may be in the verdict, and must not end the comment.
        save(
            &out.join(PARAMS),
            &format!("# {}\n{}", printable(&tuning.verdict), tuning.params.to_yaml()),
        )?;
        let report = tuning.report(&scenarios[0], learnt.as_ref(), Timestamp::now());
        save(&out.join(REPORT), &report.map_err(Failure::incomplete)?)?;
        if !tuning.interrupted {
            let _ = fs::remove_file(file);
        }
        Ok(tuning)
    }
}
