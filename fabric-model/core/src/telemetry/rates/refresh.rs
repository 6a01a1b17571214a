//! Finds the period of a device that refreshes its counters more slowly than it is polled, and does not say so.

use std::collections::VecDeque;

const GAPS_KEPT: usize = 12;

/// A poll at which some counter of the device had moved.
pub(super) struct Movement {
    /// Since the last such poll, and since the last poll of all.
    pub(super) gap_seconds: f64,
    pub(super) poll_seconds: f64,
    /// It is a switch, and carries traffic.
    pub(super) is_busy: bool,
    /// It stood wholly still and then leapt past line rate, so it was not idle.
    pub(super) has_leapt: bool,
}

#[derive(Clone, Default)]
pub(super) struct RefreshEstimate {
    /// The latest gaps, while they are regular. Each with whether it held a poll that saw no movement.
    gaps: VecDeque<(f64, bool)>,
    seconds: Option<f64>,
}

impl RefreshEstimate {
    pub(super) fn seconds(&self) -> Option<f64> {
        self.seconds
    }

    pub(super) fn add(&mut self, movement: &Movement) {
        let &Movement { gap_seconds: gap, poll_seconds: poll, is_busy, has_leapt } = movement;
        // Polls see a refresh up to one interval late.
        let slack = 1.25 * poll;
        if !is_busy || self.gaps.iter().any(|(earlier, _)| (earlier - gap).abs() > slack) {
            self.gaps.clear();
        }
        if is_busy {
            self.gaps.push_back((gap, gap > poll));
            self.gaps.drain(..self.gaps.len().saturating_sub(GAPS_KEPT));
        }
        let stills = self.gaps.iter().filter(|(_, stood_still)| *stood_still).count();
        let is_live = stills == 0 && self.gaps.len() == GAPS_KEPT;
        self.seconds = if stills >= 2 {
            Some(self.gaps.iter().map(|(gap, _)| gap).sum::<f64>() / self.gaps.len() as f64)
        } else if has_leapt {
            Some(gap)
        } else {
            self.seconds.filter(|&known| !is_live && gap >= known - slack)
        };
    }
}
