//! Each device's rates at each poll, and comparisons of two stretches of polls. It needs no topology.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use weir_model::{
    counters::Counter,
    rates::{Rates, Tracker},
    reading::{FROZEN, Reading},
    topology::DeviceKind,
    units::Timestamp,
};
use weir_rollout::{Comparison, Estimate};

use super::{
    Observation,
    statistics::{estimate, mean_of},
};

/// Rates count only this long after a write, which senders take a moment to follow.
const SETTLING: Duration = Duration::from_millis(1500);
/// A counter that is refreshed more slowly than this is not waited for.
pub(super) const SLOWEST_REFRESH: Duration = Duration::from_secs(30);
/// A device that sends less carries no more than its own protocols.
const IDLE_BPS: f64 = 50e6;
/// Of a longer stretch, the latest so many polls, and steps of each job, are kept.
const MAX_SAMPLES: usize = 240;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quantity {
    Throughput,
    Paused,
    PauseFrames,
    Marks,
    Drops,
}

/// A sum over those of a device's counters that gave a rate.
#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    counters: usize,
}

/// Turns polls into samples of some devices.
pub(super) struct Sampler {
    /// In order of name.
    devices: Vec<Device>,
    tracker: Tracker,
    written: Written,
}

struct Device {
    name: String,
    kind: DeviceKind,
    /// When it was first read after the last write, by its own clock.
    first_read: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Written {
    Never,
    SinceLastPoll,
    At(Timestamp),
}

/// A stretch of polls under the same settings.
#[derive(Default)]
pub(super) struct Samples {
    /// By poll, device and quantity.
    polls: VecDeque<Vec<[Total; 5]>>,
    /// Each job's hosts, and its steps in nanoseconds.
    steps: BTreeMap<String, (Vec<String>, VecDeque<f64>)>,
}

/// One quantity in two stretches, over the same devices.
pub(super) struct Compared<'a> {
    pub(super) values: Comparison,
    pub(super) devices: Vec<&'a str>,
    /// How many devices gave it before, whether or not they did after.
    pub(super) known_before: usize,
}

/// One device's values at each poll, and how many counters each is a sum of.
type Series = (Vec<Option<f64>>, usize);

impl Sampler {
    pub(super) fn new(devices: BTreeMap<String, DeviceKind>) -> Self {
        let devices =
            devices.into_iter().map(|(name, kind)| Device { name, kind, first_read: None });
        Self { devices: devices.collect(), tracker: Tracker::default(), written: Written::Never }
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = &str> {
        self.devices.iter().map(|device| device.name.as_str())
    }

    /// Rates that may reach back to before now are left out from here on.
    pub(super) fn note_write(&mut self) {
        self.written = Written::SinceLastPoll;
        self.devices.iter_mut().for_each(|device| device.first_read = None);
    }

    pub(super) fn add(
        &mut self,
        Observation { snapshot, steps, .. }: &Observation,
        to: &mut Samples,
    ) {
        if self.written == Written::SinceLastPoll {
            self.written = Written::At(snapshot.time);
        }
        let mut poll = vec![[Total::default(); 5]; self.devices.len()];
        for reading in &snapshot.readings {
            let Some(index) = self.index_of(&reading.device.name) else { continue };
            let first_read = *self.devices[index].first_read.get_or_insert(reading.time);
            let rates = self.tracker.update(reading);
            if !reading.unavailable.iter().any(|note| note.starts_with(FROZEN)) {
                let since = (self.written != Written::Never).then_some(first_read);
                poll[index] = totals(reading, &rates, since);
            }
        }
        push(&mut to.polls, poll);
        for step in steps {
            let is_whole = match self.written {
                Written::At(time) => step.ended >= time + Duration::from(step.took),
                _ => true,
            };
            if is_whole && step.hosts.iter().any(|host| self.index_of(host).is_some()) {
                let job = to
                    .steps
                    .entry(step.job.clone())
                    .or_insert_with(|| (step.hosts.clone(), VecDeque::new()));
                push(&mut job.1, step.took.0 as f64);
            }
        }
    }

    /// Over those of the wanted devices that gave it in both stretches; if none did, in either.
    pub(super) fn compare(
        &self,
        quantity: Quantity,
        stretches: [&Samples; 2],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Compared<'_> {
        let wanted = self.devices.iter().enumerate().filter(|(_, device)| is_wanted(&device.name));
        let mut all: Vec<(&Device, [Series; 2])> =
            wanted.map(|(index, device)| (device, series(stretches, index, quantity))).collect();
        let is_known = |(values, _): &Series| values.iter().any(Option::is_some);
        // A packet crosses several switches, so they stand in only where they show more than the NICs.
        let shown_by = |kind| {
            let devices = all.iter().filter(|(device, _)| device.kind == kind);
            devices
                .flat_map(|(_, [(before, _), _])| before.iter().flatten())
                .map(|&value| value > 0.0)
                .max()
        };
        let is_counted_by_nics = matches!(quantity, Quantity::Throughput | Quantity::Marks)
            && shown_by(DeviceKind::Host) >= shown_by(DeviceKind::Switch);
        all.retain(|(device, _)| !is_counted_by_nics || device.kind == DeviceKind::Host);
        let known_before = all.iter().filter(|(_, both)| is_known(&both[0])).count();
        let in_both = |(_, both): &(&Device, [Series; 2])| both.iter().all(is_known);
        let devices: Vec<&str> = all
            .iter()
            .filter(|each| in_both(each))
            .map(|(device, _)| device.name.as_str())
            .collect();
        all.retain(|each| devices.is_empty() || in_both(each));
        let [before, after] = [0, 1].map(|side| {
            let known: Vec<&Series> =
                all.iter().map(|(_, both)| &both[side]).filter(|series| is_known(series)).collect();
            let counters: usize = known.iter().map(|(_, counters)| counters).sum();
            let scale = if quantity == Quantity::Paused { 1.0 / counters as f64 } else { 1.0 };
            estimate(&Vec::from_iter(sums(&known).map(|sum| sum * scale)))
        });
        Compared { values: Comparison { before, after }, devices, known_before }
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.devices.binary_search_by(|device| device.name.as_str().cmp(name)).ok()
    }
}

impl Samples {
    pub(super) fn is_empty(&self) -> bool {
        self.polls.is_empty()
    }

    pub(super) fn has_traffic(&self) -> bool {
        self.has_any(Quantity::Throughput, IDLE_BPS)
    }

    /// No traffic, pause or drop was seen.
    pub(super) fn is_still(&self) -> bool {
        let events = [Quantity::Paused, Quantity::PauseFrames, Quantity::Drops];
        !self.has_traffic() && !events.into_iter().any(|quantity| self.has_any(quantity, 0.0))
    }

    fn has_any(&self, quantity: Quantity, above: f64) -> bool {
        self.polls.iter().flatten().any(|totals| totals[quantity as usize].sum > above)
    }

    /// The mean over the wanted hosts' jobs that reported steps in both stretches; if none did, in either.
    pub(super) fn compare_steps(
        stretches: [&Self; 2],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Comparison {
        let jobs: [BTreeMap<&String, Estimate>; 2] = stretches.map(|samples| {
            let wanted = samples
                .steps
                .iter()
                .filter(|(_, (hosts, _))| hosts.iter().any(|host| is_wanted(host)));
            wanted
                .filter_map(|(job, (_, steps))| Some((job, estimate(&Vec::from(steps.clone()))?)))
                .collect()
        });
        let in_both = |job: &&String| jobs.iter().all(|known| known.contains_key(job));
        let any_in_both = jobs[0].keys().any(in_both);
        let [before, after] = jobs.each_ref().map(|known| {
            let chosen = known.iter().filter(|(job, _)| !any_in_both || in_both(job));
            mean_of(&Vec::from_iter(chosen.map(|(_, &estimate)| estimate)))
        });
        Comparison { before, after }
    }
}

fn push<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MAX_SAMPLES {
        latest.pop_front();
    }
    latest.push_back(item);
}

/// `written` is when the device was first read after the last write.
fn totals(reading: &Reading, rates: &Rates, written: Option<Timestamp>) -> [Total; 5] {
    use Counter::*;
    // A counter that the device refreshes slowly may give a rate from two refreshes ago.
    let is_fresh = |counter: Counter| {
        let keys = reading.counters.of_counter(counter).map(|(key, _)| key);
        let refresh = keys.map(|key| reading.device.behaviours.of(key).refresh).min().flatten();
        let refresh = Duration::from(refresh.unwrap_or_default());
        refresh <= SLOWEST_REFRESH
            && written.is_none_or(|time| reading.time >= time + SETTLING.max(2 * refresh))
    };
    let fresh = [TxBytes, RxPauseNanos, RxPauseFrames, EcnMarkedPackets].map(is_fresh);
    let mut totals = [Total::default(); 5];
    for row in 0..reading.device.ports.len() {
        let load = rates.load_of(row);
        let values =
            [load.tx_bps.map(|bits| bits.0 as f64), load.paused, load.rx_pause_frames, load.marks];
        let values =
            values.into_iter().zip(fresh).map(|(value, is_fresh)| value.filter(|_| is_fresh));
        // A drop counts at once, since a write itself may cause it.
        let drops = [RxDrops, Drops]
            .map(|kind| (Quantity::Drops as usize, rates.per_second.total(kind, row)));
        for (quantity, value) in values.enumerate().chain(drops) {
            totals[quantity].sum += value.unwrap_or(0.0);
            totals[quantity].counters += usize::from(value.is_some());
        }
    }
    totals
}

/// A poll that lacks some of the device's counters is unknown, and not a lower sum.
fn series(stretches: [&Samples; 2], device: usize, quantity: Quantity) -> [Series; 2] {
    let totals = stretches
        .map(|samples| samples.polls.iter().map(move |poll| poll[device][quantity as usize]));
    let all =
        totals.iter().cloned().flatten().map(|total| total.counters).max().unwrap_or(0).max(1);
    totals.map(|totals| {
        (totals.map(|total| (total.counters == all).then_some(total.sum)).collect(), all)
    })
}

/// At each poll that has at least half of the devices. The others count with their own means.
fn sums(devices: &[&Series]) -> impl Iterator<Item = f64> {
    let mean = |(values, _): &&Series| {
        values.iter().flatten().sum::<f64>() / values.iter().flatten().count() as f64
    };
    let means: Vec<f64> = devices.iter().map(mean).collect();
    (0..devices.first().map_or(0, |(values, _)| values.len())).filter_map(move |poll| {
        let values = devices.iter().map(|(values, _)| values[poll]);
        (2 * values.clone().flatten().count() >= devices.len())
            .then(|| values.zip(&means).map(|(value, &mean)| value.unwrap_or(mean)).sum())
    })
}
