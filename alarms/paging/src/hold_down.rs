//! Findings wait here until they have lasted long enough to open an alarm, or to make one worse.

use std::{collections::HashMap, time::Duration};

use weir_model::finding::{Check, Finding, Severity};

use crate::Timing;

/// Each severity is earned apart, so that a fault that wavers between two still earns the lower.
#[derive(Default)]
pub(crate) struct HoldDown(HashMap<(String, Severity), Candidate>);

#[derive(Default)]
struct Candidate {
    sightings: u32,
    /// Summed over its sightings, so that a fault that comes and goes is not let off.
    seen_for: Duration,
    unseen_for: Duration,
    reach: usize,
}

impl HoldDown {
    /// Call it once for each inspection, before the sightings.
    pub(crate) fn pass(&mut self, elapsed: Duration, timing: Timing) {
        self.0.retain(|_, candidate| {
            let is_remembered = candidate.unseen_for <= timing.clear_after;
            candidate.unseen_for += elapsed;
            is_remembered
        });
    }

    /// Gives the severity that it has now earned, if that is above `held`.
    pub(crate) fn observe(
        &mut self,
        finding: &Finding,
        (seen_as, held): (Severity, Option<Severity>),
        elapsed: Duration,
        timing: Timing,
    ) -> Option<Severity> {
        let mut earned = None;
        for severity in [Severity::Info, Severity::Warning, Severity::Critical] {
            if severity > seen_as || Some(severity) <= held {
                continue;
            }
            let candidate = self.0.entry((finding.key.clone(), severity)).or_default();
            if candidate.sightings > 0 {
                candidate.seen_for += elapsed;
            }
            // Devices time out one after another, and an outage's key depends on how far it goes.
            let is_spreading =
                finding.check == Check::Unreachable && finding.affected.len() > candidate.reach;
            candidate.sightings += 1;
            (candidate.unseen_for, candidate.reach) = (Duration::ZERO, finding.affected.len());
            let is_urgent = severity == Severity::Critical && !is_spreading;
            if candidate.sightings >= 2 && (is_urgent || candidate.seen_for >= timing.hold_down) {
                earned = Some(severity);
            }
        }
        earned
    }

    pub(crate) fn forget(&mut self, key: &str) {
        for severity in [Severity::Info, Severity::Warning, Severity::Critical] {
            self.0.remove(&(key.to_owned(), severity));
        }
    }
}
