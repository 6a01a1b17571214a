//! The one place where readings become rates: through resets, wraps and slow refreshes.

use std::{collections::HashMap, sync::Arc};

use crate::{
    counters::{Behaviour, Column, Columns, Counter, Key},
    reading::{Description, PortInfo, Reading, Timestamp},
    units::Nanos,
};

/// How far past its physical ceiling a counter may seem to run before we disbelieve it.
const TOLERANCE: f64 = 1.1;
/// No device is taken to refresh more slowly than this, unless it says so.
const SLOWEST_REFRESH_SECONDS: f64 = 65.0;

/// One device's counters, per second.
#[derive(Clone, Debug)]
pub struct Rates {
    pub device: Arc<Description>,
    /// Rows follow `device.ports`. A rate that cannot be known is absent.
    pub per_second: Columns<f64>,
    /// Ports whose counters started again.
    pub resets: usize,
    /// Deltas that no link of that speed could have produced.
    pub implausible: usize,
}

/// Remembers each device's last reading.
#[derive(Default)]
pub struct Tracker {
    devices: HashMap<String, History>,
}

struct History {
    reading: Reading,
    rates: Columns<f64>,
    /// Only where there are any.
    unaccounted_seconds: Columns<f64>,
    /// When any counter of the device last moved.
    moved_at: Timestamp,
    /// For a device that refreshes slowly and does not say so.
    learned_refresh: Option<f64>,
}

/// One counter of one port.
#[derive(Clone, Copy, Default)]
struct Cell {
    /// For how long its value has stood without a rate having been drawn from that.
    unaccounted_seconds: f64,
    rate: Option<f64>,
}

/// What is known of one counter between two polls.
struct Interval {
    before: u64,
    after: u64,
    seconds: f64,
    refresh: Option<f64>,
    /// The device is known to have refreshed it.
    is_fresh: bool,
    ceiling: Option<f64>,
    behaviour: Behaviour,
}

struct Implausible;

impl Tracker {
    /// A device's first reading has no rates; nor has one that is no later than the last.
    pub fn update(&mut self, reading: &Reading) -> Rates {
        let mut rates = Rates {
            device: reading.device.clone(),
            per_second: Columns::default(),
            resets: 0,
            implausible: 0,
        };
        let mut next = History {
            reading: reading.clone(),
            rates: Columns::default(),
            unaccounted_seconds: Columns::default(),
            moved_at: reading.time,
            learned_refresh: None,
        };
        match self.devices.get(&reading.device.name) {
            Some(last) if reading.time == last.reading.time => return rates,
            Some(last) if reading.epoch != last.reading.epoch => {
                rates.resets = reading.device.ports.len()
            }
            Some(last) if reading.time > last.reading.time => last.advance(&mut next, &mut rates),
            _ => {}
        }
        self.devices.insert(reading.device.name.clone(), next);
        rates
    }
}

impl History {
    fn advance(&self, next: &mut Self, rates: &mut Rates) {
        let reading = &next.reading;
        let old_rows = self.old_rows(&reading.device);
        let still_for = seconds_between(self.moved_at, reading.time);
        let may_be_slow = self.moved_at < self.reading.time && still_for <= SLOWEST_REFRESH_SECONDS;
        let (mut has_moved, mut was_slow) = (false, false);
        // When one counter restarts, the port's others may have restarted and already overtaken.
        let mut restarted = vec![false; old_rows.len()];
        // Most columns stand still, and so can show neither a restart nor a leap.
        let in_place = old_rows.iter().enumerate().all(|(row, &old)| old == Some(row));
        let has_changed = |&(key, column): &(Key, &Column<u64>)| {
            !in_place || self.reading.counters.column(key) != Some(column)
        };
        for (key, later) in reading.counters.iter().filter(has_changed) {
            self.each_interval(reading, (key, later), &old_rows, |row, _, interval| {
                has_moved |= interval.before != interval.after;
                restarted[row] |= interval.delta().is_none();
                // A device that stood wholly still and then leapt past line rate was not idle.
                was_slow |= may_be_slow
                    && interval.refresh.is_none()
                    && !interval.fits_in(interval.seconds)
                    && interval.fits_in(still_for);
            });
        }
        next.moved_at = if has_moved { reading.time } else { self.moved_at };
        next.learned_refresh = if was_slow { Some(still_for) } else { self.learned_refresh };
        rates.resets = restarted.iter().filter(|&&restarted| restarted).count();

        // Counters that are refreshed with the ports' bytes are fresh if those have moved.
        let bytes = Counter::TxBytes.of_port();
        let bytes_moved = self.reading.counters.column(bytes) != reading.counters.column(bytes);
        let refreshed = reading.device.behaviours.of(bytes).refresh.filter(|_| bytes_moved);

        let (mut all_rates, mut all_waits) = (Vec::new(), Vec::new());
        for (key, later) in reading.counters.iter().filter(|(key, _)| !key.counter.is_gauge()) {
            let (last_rates, last_waits) =
                (self.rates.column(key), self.unaccounted_seconds.column(key));
            let (mut column, mut waits) =
                (Column::with_capacity(old_rows.len()), Column::default());
            self.each_interval(reading, (key, later), &old_rows, |row, old_row, mut interval| {
                if restarted[row] {
                    return;
                }
                interval.refresh = interval.refresh.or(next.learned_refresh);
                interval.is_fresh = refreshed.is_some() && interval.behaviour.refresh == refreshed;
                let cell = interval.advance(Cell {
                    unaccounted_seconds: last_waits
                        .and_then(|waits| waits.get(old_row))
                        .unwrap_or(0.0),
                    rate: last_rates.and_then(|rates| rates.get(old_row)),
                });
                rates.implausible += usize::from(cell.is_err());
                let Cell { unaccounted_seconds, rate } = cell.unwrap_or_default();
                rate.into_iter().for_each(|rate| column.set(row, rate));
                if unaccounted_seconds > 0.0 {
                    waits.set(row, unaccounted_seconds);
                }
            });
            all_rates.push((key, column));
            all_waits.push((key, waits));
        }
        rates.per_second = all_rates.into_iter().collect();
        (next.rates, next.unaccounted_seconds) =
            (rates.per_second.clone(), all_waits.into_iter().collect());
    }

    /// Where each port was in the last reading.
    fn old_rows(&self, device: &Arc<Description>) -> Vec<Option<usize>> {
        if Arc::ptr_eq(device, &self.reading.device) {
            return (0..device.ports.len()).map(Some).collect();
        }
        let old: HashMap<_, _> = self.reading.device.ports.iter().map(identity).zip(0..).collect();
        device.ports.iter().map(|port| old.get(identity(port)).copied()).collect()
    }

    /// Each with its port's row, and the row that it had.
    fn each_interval(
        &self,
        now: &Reading,
        (key, later): (Key, &Column<u64>),
        old_rows: &[Option<usize>],
        mut visit: impl FnMut(usize, usize, Interval),
    ) {
        let earlier = self.reading.counters.column(key).filter(|_| !key.counter.is_gauge());
        let Some(earlier) = earlier else { return };
        let behaviour = now.device.behaviours.of(key);
        let (seconds, refresh) = (
            seconds_between(self.reading.time, now.time),
            behaviour.refresh.map(Nanos::as_seconds),
        );
        for (row, (&old_row, port)) in old_rows.iter().zip(&now.device.ports).enumerate() {
            let Some(old_row) = old_row else { continue };
            let Some((before, after)) = earlier.get(old_row).zip(later.get(row)) else { continue };
            let ceiling = ceiling(key, port);
            visit(
                row,
                old_row,
                Interval { before, after, seconds, refresh, is_fresh: false, ceiling, behaviour },
            );
        }
    }
}

impl Interval {
    #[inline]
    fn advance(&self, cell: Cell) -> Result<Cell, Implausible> {
        let Some(delta) = self.delta().filter(|_| self.is_telling()) else {
            return Ok(Cell::default());
        };
        let refresh = self.refresh.unwrap_or(0.0);
        let elapsed = cell.unaccounted_seconds + self.seconds;
        if delta == 0 && !self.is_fresh && elapsed < 1.5 * refresh && cell.rate != Some(0.0) {
            // The device has had no occasion to tell us more, so the last rate stands.
            return Ok(Cell { unaccounted_seconds: elapsed, ..cell });
        }
        // Polled faster than it refreshes, a counter moves by one refresh at a time.
        let one_refresh = self.seconds <= refresh && cell.unaccounted_seconds <= refresh;
        let seconds = if one_refresh { refresh } else { elapsed };
        if !self.fits_in(seconds + refresh) {
            return Err(Implausible);
        }
        let rate = (delta as f64 / seconds).min(self.ceiling.unwrap_or(f64::INFINITY));
        Ok(Cell { unaccounted_seconds: 0.0, rate: Some(rate) })
    }

    /// Absent if the counter started again. Subtracts as integers, which floats would blur.
    fn delta(&self) -> Option<u64> {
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

    fn fits_in(&self, seconds: f64) -> bool {
        let limit = self.delta().zip(self.ceiling);
        limit.is_none_or(|(delta, ceiling)| delta as f64 <= ceiling * seconds * TOLERANCE)
    }
}

/// The most that a counter can grow in a second.
fn ceiling(key: Key, port: &PortInfo) -> Option<f64> {
    use Counter::{RdmaRxBytes, RdmaTxBytes, RxBytes, RxPauseNanos, TxBytes, TxPauseNanos};
    match key.counter {
        RxBytes | TxBytes | RdmaRxBytes | RdmaTxBytes => {
            port.speed.filter(|speed| speed.0 > 0).map(|speed| speed.0 as f64 / 8.0)
        }
        // A whole port's time may be the sum of its priorities'.
        RxPauseNanos | TxPauseNanos => key.index.map(|_| 1e9),
        _ => None,
    }
}

fn identity(port: &PortInfo) -> &str {
    port.id.as_deref().unwrap_or(&port.name)
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}
