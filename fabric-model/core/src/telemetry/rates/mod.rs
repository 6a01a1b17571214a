//! The one place where readings become rates: through resets, wraps and slow refreshes.

mod interval;
mod refresh;

use std::{collections::HashMap, sync::Arc};

use self::{
    interval::{Cell, Interval},
    refresh::{Movement, RefreshEstimate},
};
use crate::{
    columns::{Column, Columns},
    counters::{Counter, Key},
    reading::{Description, PortInfo, Reading},
    topology::DeviceKind,
    units::{Nanos, Timestamp},
};

/// The share of a port's speed above which it carries more than keepalives.
const BUSY: f64 = 0.01;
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
    /// These two have only the cells that are not zero.
    unaccounted_seconds: Columns<f64>,
    slips: Columns<f64>,
    /// When any counter of the device last moved.
    moved_at: Timestamp,
    learned_refresh: RefreshEstimate,
}

/// What one port's counters show between two polls.
#[derive(Clone, Copy, Default)]
struct PortChange {
    /// When one counter restarts, the port's others may have restarted and already overtaken.
    has_restarted: bool,
    /// A counter has moved that is refreshed with the port's bytes.
    is_refreshed: bool,
    /// The time that its bytes were found to cover.
    covered_seconds: Option<f64>,
}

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
            slips: Columns::default(),
            moved_at: reading.time,
            learned_refresh: RefreshEstimate::default(),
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
        let old_rows = self.old_rows(&next.reading.device);
        let mut ports = self.compare(next, &old_rows);
        rates.resets = ports.iter().filter(|port| port.has_restarted).count();

        let (reading, learned) = (&next.reading, next.learned_refresh.seconds());
        let bytes_refresh = reading.device.behaviours.of(Counter::TxBytes.of_port()).refresh;
        let (mut all_rates, mut all_waits, mut all_slips) = (Vec::new(), Vec::new(), Vec::new());
        for (key, later) in reading.counters.iter().filter(|(key, _)| !key.counter.is_gauge()) {
            let [last_rates, last_waits, last_slips] =
                [&self.rates, &self.unaccounted_seconds, &self.slips].map(|all| all.column(key));
            let (mut column, mut waits, mut slips) =
                (Column::with_capacity(old_rows.len()), Column::default(), Column::default());
            let is_with_bytes = reading.device.behaviours.of(key).refresh == bytes_refresh;
            // These come first, and are steady enough to tell how many refreshes a poll has seen.
            let is_bytes =
                [Counter::RxBytes, Counter::TxBytes].map(Counter::of_port).contains(&key);
            self.each_interval(reading, (key, later), &old_rows, |row, old_row, mut interval| {
                let port = &mut ports[row];
                if port.has_restarted {
                    return;
                }
                interval.refresh = interval.refresh.or(learned);
                interval.is_fresh = is_with_bytes && bytes_refresh.is_some() && port.is_refreshed;
                interval.covered_seconds =
                    port.covered_seconds.filter(|_| is_with_bytes && !is_bytes);
                let last = |column: Option<&Column<f64>>| column?.get(old_row);
                let cell = interval.advance(Cell {
                    unaccounted_seconds: last(last_waits).unwrap_or(0.0),
                    slip: last(last_slips).unwrap_or(0.0),
                    rate: last(last_rates),
                    covered_seconds: None,
                });
                rates.implausible += usize::from(cell.is_err());
                let Cell { unaccounted_seconds, slip, rate, covered_seconds } =
                    cell.unwrap_or_default();
                rate.into_iter().for_each(|rate| column.set(row, rate));
                if unaccounted_seconds > 0.0 {
                    waits.set(row, unaccounted_seconds);
                }
                if slip != 0.0 {
                    slips.set(row, slip);
                }
                if is_bytes {
                    port.covered_seconds = covered_seconds.or(port.covered_seconds);
                }
            });
            all_rates.push((key, column));
            all_waits.push((key, waits));
            all_slips.push((key, slips));
        }
        rates.per_second = all_rates.into_iter().collect();
        next.rates = rates.per_second.clone();
        next.unaccounted_seconds = all_waits.into_iter().collect();
        next.slips = all_slips.into_iter().collect();
    }

    /// Says what each port shows, and follows how often the device moves.
    fn compare(&self, next: &mut Self, old_rows: &[Option<usize>]) -> Vec<PortChange> {
        let reading = &next.reading;
        let mut movement = Movement {
            gap_seconds: seconds_between(self.moved_at, reading.time),
            poll_seconds: seconds_between(self.reading.time, reading.time),
            is_busy: false,
            has_leapt: false,
        };
        let may_be_slow =
            self.moved_at < self.reading.time && movement.gap_seconds <= SLOWEST_REFRESH_SECONDS;
        let bytes_refresh = reading.device.behaviours.of(Counter::TxBytes.of_port()).refresh;
        let (mut has_moved, mut ports) = (false, vec![PortChange::default(); old_rows.len()]);
        // Most columns stand still, and so can show neither a restart nor a leap.
        let in_place = old_rows.iter().enumerate().all(|(row, &old)| old == Some(row));
        let has_changed = |&(key, column): &(Key, &Column<u64>)| {
            !in_place || self.reading.counters.column(key) != Some(column)
        };
        for (key, later) in reading.counters.iter().filter(has_changed) {
            self.each_interval(reading, (key, later), old_rows, |row, _, interval| {
                let moved = interval.before != interval.after;
                has_moved |= moved;
                ports[row].has_restarted |= interval.delta().is_none();
                ports[row].is_refreshed |= moved && interval.behaviour.refresh == bytes_refresh;
                if interval.refresh.is_none() {
                    movement.is_busy |= !interval.fits_in(BUSY * movement.gap_seconds);
                    movement.has_leapt |= may_be_slow
                        && !interval.fits_in(interval.seconds)
                        && interval.fits_in(movement.gap_seconds);
                }
            });
        }
        // A host's counters stand still whenever its job computes.
        movement.is_busy &= reading.device.kind == DeviceKind::Switch;
        (next.moved_at, next.learned_refresh) = (self.moved_at, self.learned_refresh.clone());
        if has_moved {
            next.moved_at = reading.time;
            next.learned_refresh.add(&movement);
        }
        ports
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
                Interval {
                    before,
                    after,
                    seconds,
                    refresh,
                    is_fresh: false,
                    covered_seconds: None,
                    ceiling,
                    behaviour,
                },
            );
        }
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
