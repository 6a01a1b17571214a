//! What a schedule has gathered since its last report, kept on disk so that a restart does not lose the week.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tracing::error;
use weir_formats::state_file::StateFile;
use weir_inspection::report::{Period, PlanResult, Report, Sample, Statistics, Summary};
use weir_model::{
    finding::{Finding, Inspection},
    units::Timestamp,
};

const VERSION: u32 = 1;
/// A kill loses at most this much.
const STORE_INTERVAL: Duration = Duration::from_mins(5);
const MAX_GAPS: usize = 10;

pub(super) struct StoredPeriod {
    /// Absent if it is a later release's, and so is left as it is.
    file: Option<StateFile>,
    stored: Instant,
    contents: Contents,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    findings: Period,
    statistics: Statistics,
    previous: Option<Statistics>,
    last_inspection: Option<Timestamp>,
    /// From when until when no server was running.
    gaps: Vec<[Timestamp; 2]>,
}

impl StoredPeriod {
    pub(super) fn resume(folder: &Path, now: Timestamp) -> Self {
        let file = StateFile::new(folder.join("period.json"), VERSION);
        let loaded = file.load_or_set_aside::<Contents>().inspect_err(|error| error!("{error}"));
        let file = loaded.is_ok().then_some(file);
        let mut contents = loaded.ok().flatten().unwrap_or_default();
        let gap = contents.last_inspection.filter(|_| contents.gaps.len() < MAX_GAPS);
        contents.gaps.extend(gap.map(|last| [last, now]));
        Self { file, stored: Instant::now(), contents }
    }

    pub(super) fn add(
        &mut self,
        inspection: &Inspection,
        sample: &Sample,
        paged: &[(Finding, Timestamp)],
    ) {
        let Contents { findings, statistics, last_inspection, .. } = &mut self.contents;
        findings.add(inspection);
        statistics.add(sample, &inspection.findings, paged);
        *last_inspection = Some(inspection.time);
        if self.stored.elapsed() >= STORE_INTERVAL {
            self.store();
        }
    }

    /// The first moment that the next report speaks of.
    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.contents.previous.as_ref().unwrap_or(&self.contents.statistics).since()
    }

    pub(super) fn close(&mut self, plans: &[PlanResult]) -> Option<Report> {
        let Contents { findings, statistics, previous, gaps, .. } = &mut self.contents;
        let (mut report, ended) = (std::mem::take(findings).report()?, statistics.close());
        report.summary = Some(Summary::new(&report, &ended, previous.as_ref(), plans));
        let gap = |[from, to]: [Timestamp; 2]| {
            format!("the server restarted, and nothing from {from:.0} to {to:.0} is covered")
        };
        report.notes.extend(gaps.drain(..).map(gap));
        *previous = Some(ended);
        self.store();
        Some(report)
    }

    fn store(&mut self) {
        self.stored = Instant::now();
        if let Some(Err(error)) = self.file.as_ref().map(|file| file.store(&self.contents)) {
            error!("{error}");
        }
    }
}

impl Drop for StoredPeriod {
    fn drop(&mut self) {
        self.store();
    }
}
