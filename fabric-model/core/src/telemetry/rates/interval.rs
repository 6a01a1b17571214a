//! One counter of one port, from one poll to the next.
//!
//! A device copies its counters from the hardware once in each refresh, so a delta covers a whole
//! number of refreshes, whatever the time between the polls. That number is not told, and a poll
//! that falls close to a refresh may see one more or one fewer than usual: a slip.

use crate::counters::Behaviour;

/// How far past its physical ceiling a counter may seem to run before we disbelieve it.
const TOLERANCE: f64 = 1.1;
/// How far a poll or a refresh may stray from its time, as a share of a refresh.
const JITTER: f64 = 0.15;
/// A slip is believed if it keeps the rate within this share, over the number of refreshes.
const STEADY: f64 = 0.2;
/// A slip fades by this factor at each delta, and is forgotten below that size.
const SLIP_DECAY: f64 = 0.8;
const SLIP_FORGOTTEN: f64 = 0.3;

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    /// For how long its value has stood without a rate having been drawn from that.
    pub(super) unaccounted_seconds: f64,
    /// Above zero after a poll that saw one refresh more than usual, and below after one fewer.
    pub(super) slip: f64,
    pub(super) rate: Option<f64>,
    /// The time that the rate was drawn over, if the counter has just moved.
    pub(super) covered_seconds: Option<f64>,
}

pub(super) struct Interval {
    pub(super) before: u64,
    pub(super) after: u64,
    pub(super) seconds: f64,
    pub(super) refresh: Option<f64>,
    /// The device is known to have refreshed it.
    pub(super) is_fresh: bool,
    /// Known from a counter that is refreshed with it.
    pub(super) covered_seconds: Option<f64>,
    pub(super) ceiling: Option<f64>,
    pub(super) behaviour: Behaviour,
}

pub(super) struct Implausible;

impl Interval {
    #[inline]
    pub(super) fn advance(&self, cell: Cell) -> Result<Cell, Implausible> {
        let Some(delta) = self.delta().filter(|_| self.is_telling()) else {
            return Ok(Cell::default());
        };
        let refresh = self.refresh.unwrap_or(0.0);
        let elapsed = cell.unaccounted_seconds + self.seconds;
        if delta == 0 {
            // While the device has had no occasion to tell us more, the last rate stands.
            let stands = !self.is_fresh && elapsed < 1.5 * refresh && cell.rate != Some(0.0);
            return Ok(if stands {
                Cell { unaccounted_seconds: elapsed, ..cell }
            } else {
                Cell { rate: Some(0.0), ..Cell::default() }
            });
        }
        let (seconds, slip) = match self.covered_seconds {
            _ if refresh == 0.0 => (elapsed, 0.0),
            Some(seconds) => (seconds, 0.0),
            None => self.time_covered(delta as f64, refresh, cell),
        };
        if !self.fits_in(seconds.max(elapsed) + refresh) {
            return Err(Implausible);
        }
        let rate = Some((delta as f64 / seconds).min(self.ceiling.unwrap_or(f64::INFINITY)));
        Ok(Cell { unaccounted_seconds: 0.0, slip, rate, covered_seconds: Some(seconds) })
    }

    /// Of the times that the delta can cover, the one that keeps the rate steadiest; and the slip after it.
    fn time_covered(&self, delta: f64, refresh: f64, cell: Cell) -> (f64, f64) {
        let typical = (self.seconds / refresh).max(0.5);
        let is_whole = (typical - typical.round()).abs() <= JITTER;
        let likeliest = if is_whole { typical.round() } else { typical.max(1.0) };
        let slip = if cell.unaccounted_seconds > 0.0 { -1.0 } else { cell.slip };
        let error = |refreshes: f64| {
            cell.rate
                .map_or(f64::INFINITY, |last| (delta / (refreshes * refresh) / last).ln().abs())
        };
        let (others, mut best) = (
            if is_whole {
                [likeliest - 1.0, likeliest + 1.0]
            } else {
                [typical.floor(), typical.ceil()]
            },
            likeliest,
        );
        for refreshes in others.into_iter().filter(|&refreshes| refreshes >= 1.0) {
            // Two slips in a row go opposite ways, so traffic that really changed shows at the next poll.
            let is_believed = match (refreshes - likeliest) * slip {
                _ if !is_whole => true,
                ..0.0 => true,
                0.0 => error(refreshes) <= STEADY / refreshes.max(likeliest),
                _ => false,
            };
            if is_believed && error(refreshes) < error(best) {
                best = refreshes;
            }
        }
        let slip = match best - likeliest {
            _ if !is_whole => 0.0,
            0.0 => SLIP_DECAY * slip,
            _ if slip != 0.0 => 0.0,
            step => step,
        };
        (best * refresh, if slip.abs() < SLIP_FORGOTTEN { 0.0 } else { slip })
    }

    /// Absent if the counter started again. Subtracts as integers, which floats would blur.
    pub(super) fn delta(&self) -> Option<u64> {
        self.after.checked_sub(self.before).or_else(|| {
            let span =
                self.span().filter(|&span| self.before < span && !self.behaviour.saturates)?;
            let wrapped = span - self.before + self.after;
            (wrapped < span / 4 || self.may_wrap_unseen()).then_some(wrapped)
        })
    }

    fn span(&self) -> Option<u64> {
        1u64.checked_shl(self.behaviour.bits?.into())
    }

    fn may_wrap_unseen(&self) -> bool {
        self.span()
            .zip(self.ceiling)
            .is_some_and(|(span, ceiling)| ceiling * self.seconds >= span as f64)
    }

    fn is_telling(&self) -> bool {
        let saturated =
            self.behaviour.saturates && self.span().is_some_and(|span| self.after == span - 1);
        !saturated && !self.may_wrap_unseen()
    }

    pub(super) fn fits_in(&self, seconds: f64) -> bool {
        let limit = self.delta().zip(self.ceiling);
        limit.is_none_or(|(delta, ceiling)| delta as f64 <= ceiling * seconds * TOLERANCE)
    }
}
