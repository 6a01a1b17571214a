//! What people must be told of a plan that did not end cleanly.

use weir_model::{
    finding::{Check, Finding, Severity},
    hostlist::compress,
    plan::{Change, show},
};

use crate::{Entry, State, Status, Step};

/// A page has room for no more. `weir changes` has them all.
const VALUES_NAMED: usize = 19;

/// The findings are about the `server`, since the devices are often silent, and must end when the journal says so.
impl Entry {
    pub fn left_half_made(&self, server: &str) -> Option<Finding> {
        let (Self { id, status, .. }, (left, devices)) = (self, self.those(Step::is_outstanding));
        let what = if *status == Status::Stuck { "could not be undone" } else { "was interrupted" };
        let restore = |change: &Change| {
            format!("restore {} {} to {}", change.target, change.setting, show(change.old))
        };
        (status.is_abandoned() && !left.is_empty()).then(|| Finding {
            summary: format!("plan {id} {what}, and leaves {devices} changed or unknown"),
            action: format!("Run `weir rollback {id}`, or restore the values by hand and then run it. `weir changes {id}` lists them all."),
            evidence: listed(&left, restore),
            ..self.finding(server, Severity::Critical, "")
        })
    }

    pub fn left_in_conflict(&self, server: &str) -> Option<Finding> {
        let (id, (left, devices)) = (&self.id, self.those(|step| step.state == State::Conflict));
        let before = |change: &Change| {
            format!("{} {} was {} before the plan", change.target, change.setting, show(change.old))
        };
        (!left.is_empty()).then(|| Finding {
            summary: format!("somebody else changed {devices} during plan {id}, and their values are left as they are"),
            action: "Find out whether they are meant. Weir will not overwrite them.".to_owned(),
            evidence: listed(&left, before),
            ..self.finding(server, Severity::Warning, "/conflict")
        })
    }

    fn finding(&self, server: &str, severity: Severity, suffix: &str) -> Finding {
        let key = format!("{}/{}{suffix}", Check::PlanUnfinished, self.id);
        Finding { key, ..Finding::new(Check::PlanUnfinished, severity, server, None, self.time) }
    }

    /// The changes whose steps are so, and their devices as a hostlist.
    fn those(&self, is_so: fn(&Step) -> bool) -> (Vec<&Change>, String) {
        let changes: Vec<&Change> =
            self.changes().filter(|(_, step)| is_so(step)).map(|(change, _)| change).collect();
        let mut devices: Vec<&String> =
            changes.iter().map(|change| &change.target.device).collect();
        devices.sort();
        devices.dedup();
        (changes, compress(&devices))
    }
}

fn listed(changes: &[&Change], line: impl Fn(&Change) -> String) -> Vec<String> {
    let rest =
        changes.len().checked_sub(VALUES_NAMED + 1).map(|more| format!("and {} more", more + 1));
    changes.iter().take(VALUES_NAMED).map(|change| line(change)).chain(rest).collect()
}
