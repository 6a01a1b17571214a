//! What the journal shows: a finding for each plan that was left half made, and metrics.

use std::{path::Path, time::Duration};

use weir_control::{balancing, brake, tuning};
use weir_local::metrics::Family;
use weir_model::{finding::Finding, units::Timestamp};
use weir_rollout::{AuditEntry, Journal, JournalError, Status};

use crate::damage;

/// For how long a conflict that a loop met stays a finding. A person who meets one is told at once.
const CONFLICT_SHOWN: Duration = Duration::from_hours(1);
/// The latest so many plans that were carried out have a series each.
const PLANS_NAMED: usize = 50;

#[derive(Default)]
pub struct JournalSummary {
    pub findings: Vec<Finding>,
    pub frozen: Option<AuditEntry>,
    /// Those that have touched devices, each with when it came to its status. The latest is first.
    moved: Vec<(String, Status, Timestamp)>,
}

/// What a server of this name would find in the journal at its first look.
pub fn findings(state_dir: &Path, server: &str) -> Vec<Finding> {
    JournalSummary::read(state_dir, server)
        .map_or_else(|error| vec![damage::of_journal(server, &error)], |summary| summary.findings)
}

impl JournalSummary {
    /// `server` is what its own findings are about.
    pub fn read(state_dir: &Path, server: &str) -> Result<Self, JournalError> {
        let Some(journal) = Journal::open_if_there(state_dir)? else { return Ok(Self::default()) };
        let mut moved = journal.statuses_since()?;
        moved.retain(|(_, status, _)| *status != Status::Planned);
        moved.reverse();
        let mut findings = Vec::new();
        for (id, status, time) in &moved {
            let is_fresh = matches!(status, Status::Undone | Status::RolledBack)
                && Timestamp::now() < *time + CONFLICT_SHOWN;
            if status.is_abandoned()
                || (is_fresh
                    && [tuning::ACTOR, balancing::ACTOR, brake::ACTOR]
                        .contains(&&*journal.author(id)?))
            {
                let entry = journal.entry(id)?;
                findings.extend(
                    entry.left_half_made(server).into_iter().chain(entry.left_in_conflict(server)),
                );
            }
        }
        moved.truncate(PLANS_NAMED);
        Ok(Self { findings, frozen: journal.frozen()?, moved })
    }

    pub fn families(&self) -> [Family; 2] {
        let sample = |(id, status, time): &(String, Status, Timestamp)| {
            (vec![("plan", id.clone()), ("status", status.to_string())], time.as_second() as f64)
        };
        [
            Family::single(
                "weir_changes_frozen",
                "1 while `weir freeze` is in force",
                f64::from(self.frozen.is_some()),
            ),
            Family {
                name: "weir_plan_moved_timestamp_seconds",
                help: "When each of the latest plans to be carried out came to its status",
                samples: self.moved.iter().map(sample).collect(),
            },
        ]
    }
}
