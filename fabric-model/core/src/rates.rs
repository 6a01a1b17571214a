//! The one place where readings become rates: through resets, wraps and slow refreshes.

use std::{collections::HashMap, sync::Arc};

use crate::{
    counters::{Behaviour, Columns, Counter, Key},
    reading::{Description, PortInfo, Reading, Timestamp},
    units::{BitRate, Nanos},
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
    cells: Columns<Cell>,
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
            cells: Columns::default(),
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
        let old_rows: HashMap<_, _> =
            self.reading.device.ports.iter().map(identity).zip(0..).collect();
        let rows = reading.device.ports.iter().enumerate();
        let rows: Vec<(usize, usize)> =
            rows.filter_map(|(row, port)| Some((*old_rows.get(&identity(port))?, row))).collect();
        let all = || rows.iter().flat_map(|&(old, new)| self.intervals(reading, old, new));

        if all().all(|(_, interval)| interval.before == interval.after) {
            next.moved_at = self.moved_at;
        }
        // A device that stood wholly still and then leapt past line rate was not idle: it was slow.
        let still_for = seconds_between(self.moved_at, reading.time);
        let was_slow = self.moved_at < self.reading.time
            && still_for <= SLOWEST_REFRESH_SECONDS
            && all()
                .any(|(_, i)| i.refresh.is_none() && !i.fits_in(i.seconds) && i.fits_in(still_for));
        next.learned_refresh = if was_slow { Some(still_for) } else { self.learned_refresh };

        for &(old, new) in &rows {
            // When one counter restarts, the others may have restarted and already overtaken.
            if self.intervals(reading, old, new).any(|(_, interval)| interval.delta().is_none()) {
                rates.resets += 1;
                continue;
            }
            for (key, mut interval) in self.intervals(reading, old, new) {
                interval.refresh = interval.refresh.or(next.learned_refresh);
                let cell = interval.advance(self.cells.get(key, old).unwrap_or_default());
                rates.implausible += usize::from(cell.is_err());
                let cell = cell.unwrap_or_default();
                next.cells.set(key, new, cell);
                if let Some(rate) = cell.rate {
                    rates.per_second.set(key, new, rate);
                }
            }
        }
    }

    fn intervals(
        &self,
        now: &Reading,
        old_row: usize,
        row: usize,
    ) -> impl Iterator<Item = (Key, Interval)> {
        let cumulative = now.counters.of_port(row).filter(|(key, _)| !key.counter.is_gauge());
        cumulative.filter_map(move |(key, after)| {
            let behaviour = now.device.behaviours.of(key);
            let interval = Interval {
                before: self.reading.counters.get(key, old_row)?,
                after,
                seconds: seconds_between(self.reading.time, now.time),
                refresh: behaviour.refresh.map(Nanos::as_seconds),
                ceiling: ceiling(key.counter, now.device.ports[row].speed),
                behaviour,
            };
            Some((key, interval))
        })
    }
}

impl Interval {
    fn advance(&self, cell: Cell) -> Result<Cell, Implausible> {
        let Some(delta) = self.delta().filter(|_| self.is_telling()) else {
            return Ok(Cell::default());
        };
        let refresh = self.refresh.unwrap_or(0.0);
        let elapsed = cell.unaccounted_seconds + self.seconds;
        if delta == 0 && elapsed < 1.5 * refresh && cell.rate != Some(0.0) {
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
fn ceiling(counter: Counter, speed: Option<BitRate>) -> Option<f64> {
    use Counter::{RdmaRxBytes, RdmaTxBytes, RxBytes, RxPauseNanos, TxBytes, TxPauseNanos};
    match counter {
        RxBytes | TxBytes | RdmaRxBytes | RdmaTxBytes => {
            speed.filter(|speed| speed.0 > 0).map(|speed| speed.0 as f64 / 8.0)
        }
        RxPauseNanos | TxPauseNanos => Some(1e9),
        _ => None,
    }
}

fn identity(port: &PortInfo) -> &str {
    port.id.as_deref().unwrap_or(&port.name)
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}
