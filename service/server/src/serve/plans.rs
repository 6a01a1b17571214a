//! What the server makes of the journal: a page for each plan that was left half made, and metrics.

use std::path::Path;

use weir_local::metrics::Family;
use weir_model::{
    finding::{Check, Finding, Severity},
    hostlist::compress,
    plan::{Change, show},
    reading::Timestamp,
};
use weir_rollout::{Entry, Journal, JournalError, Status};

/// A page has room for no more. `weir changes` has them all.
const VALUES_NAMED: usize = 19;
/// The latest so many plans that were carried out have a series each.
const PLANS_NAMED: usize = 50;

#[derive(Default)]
pub(super) struct Standing {
    pub(super) findings: Vec<Finding>,
    is_frozen: bool,
    /// Those that have touched devices, each with when it came to its status. The latest is first.
    moved: Vec<(String, Status, Timestamp)>,
}

impl Standing {
    /// `server` is what its own findings are about.
    pub(super) fn read(state_dir: &Path, server: &str) -> Result<Self, JournalError> {
        let Some(journal) = Journal::open_if_there(state_dir)? else { return Ok(Self::default()) };
        let mut moved = journal.statuses_since()?;
        moved.retain(|(_, status, _)| *status != Status::Planned);
        moved.reverse();
        let mut findings = Vec::new();
        for (id, ..) in moved.iter().filter(|(_, status, _)| status.is_abandoned()) {
            findings.extend(half_made(&journal.entry(id)?, server));
        }
        moved.truncate(PLANS_NAMED);
        let is_frozen = journal.frozen()?.is_some();
        Ok(Self { findings, is_frozen, moved })
    }

    pub(super) fn families(&self) -> [Family; 2] {
        let sample = |(id, status, time): &(String, Status, Timestamp)| {
            (vec![("plan", id.clone()), ("status", status.to_string())], time.as_second() as f64)
        };
        [
            Family::single(
                "weir_changes_frozen",
                "1 while `weir freeze` is in force",
                f64::from(self.is_frozen),
            ),
            Family {
                name: "weir_plan_moved_timestamp_seconds",
                help: "When each of the latest plans to be carried out came to its status",
                samples: self.moved.iter().map(sample).collect(),
            },
        ]
    }
}

/// It is about the server, since the devices are often silent, and it must end when the journal says so.
fn half_made(entry: &Entry, server: &str) -> Option<Finding> {
    let Entry { id, status, time, .. } = entry;
    let left: Vec<&Change> = entry
        .changes()
        .filter(|(_, step)| step.is_outstanding())
        .map(|(change, _)| change)
        .collect();
    let mut devices: Vec<String> = left.iter().map(|change| change.target.device.clone()).collect();
    devices.sort();
    devices.dedup();
    let what = if *status == Status::Stuck { "could not be undone" } else { "was interrupted" };
    let values = left.iter().take(VALUES_NAMED);
    let values = values.map(|change| {
        format!("restore {} {} to {}", change.target, change.setting, show(change.old))
    });
    let rest =
        left.len().checked_sub(VALUES_NAMED + 1).map(|more| format!("and {} more", more + 1));
    (!left.is_empty()).then(|| Finding {
        key: format!("{}/{id}", Check::PlanUnfinished),
        summary: format!("plan {id} {what}, and leaves {} changed or unknown", compress(&devices)),
        action: format!("Run `weir rollback {id}`, or restore the values by hand and then run it. `weir changes {id}` lists them all."),
        evidence: values.chain(rest).collect(),
        ..Finding::new(Check::PlanUnfinished, Severity::Critical, server, None, *time)
    })
}
