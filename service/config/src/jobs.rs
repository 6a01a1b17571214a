//! The `jobs` section: where the jobs are learnt from.

use std::{path::Path, sync::Arc, time::Duration};

use weir_formats::yaml::{Located, Text};
use weir_jobs::{JobsSection, Scheduler};
use weir_model::input::{InputError, Source};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);

pub struct JobsConfig {
    pub scheduler: Option<Arc<dyn Scheduler>>,
    pub interval: Duration,
}

impl JobsConfig {
    pub(crate) fn resolve(
        given: Option<Located<JobsSection>>,
        source: &Source,
        folder: &Path,
    ) -> Result<Self, InputError> {
        let Some(Located { line, value: section }) = given else {
            return Ok(Self { scheduler: None, interval: DEFAULT_INTERVAL });
        };
        let interval = section.interval.map_or(DEFAULT_INTERVAL, |Text(time)| time.into());
        let Ok([mut scheduler]) = <[_; 1]>::try_from(section.into_schedulers()) else {
            let keys = JobsSection::KEYS.join("`, `");
            return Err(source.error(line, format!("`jobs` takes exactly one of `{keys}`")));
        };
        if !(Duration::from_millis(100)..=Duration::from_mins(10)).contains(&interval) {
            return Err(source.error(line, "`interval` must be from 100ms to 10m"));
        }
        scheduler.anchor(folder);
        Ok(Self { scheduler: Some(scheduler.into()), interval })
    }
}
