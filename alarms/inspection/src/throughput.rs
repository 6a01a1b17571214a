//! Throughput that fell when knobs or curves changed, and has stayed low. Senders that hold themselves
//! back cause no pause, mark or drop, so no other check sees it.

use std::{
    collections::{HashMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use weir_model::{
    counters::Counter::{self, RdmaRxBytes, RdmaTxBytes, RxBytes, TxBytes},
    finding::{Check, Finding, Severity},
    hostlist::compress,
    reading::Description,
    units::{BitRate, Timestamp},
};

use crate::{
    expected::MeasuredDrop,
    fabric::{Device, Fabric, Port},
    family::Family,
    findings::Findings,
    words::counted,
};

/// Times are in seconds. Rates are kept as means over a bucket, for as long as the level before a change is taken from.
const BUCKET: f64 = 5.0;
const LEVEL: f64 = 120.0;
/// A server may see a change of settings this long after it was made.
const LAG: f64 = 40.0;
/// Throughput must be low in two spans in a row, of which the second ends soon after the last change.
const SPAN: f64 = 15.0;
const SOON: f64 = 60.0;
/// Changes with shorter gaps are one, so a rollback is compared with the level before its plan.
const ONE_CHANGE: f64 = 180.0;
/// For how long a fall that a plan's own measurement showed is looked for.
const MEASURED_LASTS: f64 = 1800.0;
/// As shares of the level before: low, recovered, and a job that has ended.
const LOW: f64 = 0.5;
const RECOVERED: f64 = 0.65;
const ENDED: f64 = 1e-4;
/// A host that sends less runs no job.
const BUSY_BPS: f64 = 1e9;

#[derive(Default)]
pub(crate) struct ThroughputDrops {
    hosts: HashMap<String, History>,
    /// A hash of each device's knobs and curves.
    settings: HashMap<String, u64>,
    last_inspection: Option<Timestamp>,
    change: Option<SettingsChange>,
    drop: Option<Drop>,
    /// The time of the last [`MeasuredDrop`] that was taken up.
    measured: Option<Timestamp>,
}

/// Buckets of what a host sent, the latest last: when each ended, its bits, and its seconds.
#[derive(Default)]
struct History(VecDeque<(Timestamp, f64, f64)>);

struct SettingsChange {
    first: Timestamp,
    last: Timestamp,
    devices: Vec<String>,
    /// What each busy host sent before it.
    levels: HashMap<String, f64>,
}

struct Drop {
    since: Timestamp,
    noticed: Timestamp,
    cause: String,
    hosts: Vec<String>,
    before_bps: f64,
}

impl Family for ThroughputDrops {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) {
        self.record(fabric);
        if fabric.is_changed {
            self.notice_changes(fabric);
        }
        let now = fabric.now();
        self.change.take_if(|change| seconds(change.last, now) > ONE_CHANGE);
        self.drop = self
            .drop
            .take()
            .or_else(|| self.after_change(now))
            .or_else(|| self.as_measured(fabric));
        let Some(drop) = &self.drop else { return };
        // Only the hosts that are read now count, each for an equal part of the level.
        let rates = drop.hosts.iter().filter_map(|host| self.hosts.get(host)?.mean(now, 0.0, SPAN));
        let rates: Vec<f64> = rates.collect();
        if rates.is_empty() {
            return;
        }
        let before = drop.before_bps / drop.hosts.len() as f64;
        let present = rates.iter().sum::<f64>() / rates.len() as f64;
        if (ENDED * before..RECOVERED * before).contains(&present) {
            findings.add(drop.finding(fabric, [before, present]));
        } else if seconds(drop.noticed, now) > SPAN + BUCKET {
            // Until then the mean may hold time from before the fall.
            self.drop = None;
        }
    }
}

impl ThroughputDrops {
    fn record(&mut self, fabric: &Fabric<'_>) {
        let now = fabric.now();
        let elapsed = self.last_inspection.replace(now).map_or(0.0, |last| seconds(last, now));
        for host in fabric.devices().filter(|device| device.is_host() && elapsed > 0.0) {
            let Some(bps) = sent_by(host) else { continue };
            match self.hosts.get_mut(host.name()) {
                Some(history) => history.add(now, bps, elapsed),
                None => {
                    self.hosts.entry(host.name().to_owned()).or_default().add(now, bps, elapsed)
                }
            }
        }
        self.hosts.retain(|_, history| {
            history.0.back().is_some_and(|(end, ..)| seconds(*end, now) <= LEVEL)
        });
    }

    fn notice_changes(&mut self, fabric: &Fabric<'_>) {
        let (now, mut changed) = (fabric.now(), Vec::new());
        for heard in fabric.devices().filter_map(Device::heard) {
            let device = &heard.reading.device;
            let Some(hash) = hash_settings(device) else { continue };
            if self.settings.insert(device.name.clone(), hash).is_some_and(|known| known != hash) {
                changed.push(device.name.clone());
            }
        }
        if changed.is_empty() {
            return;
        }
        let level = |history: &History| {
            // Work that had become lighter before the change sets the level.
            let earlier = history.mean(now, LAG, LAG + 2.0 * SPAN).unwrap_or(f64::INFINITY);
            Some(history.mean(now, BUCKET, LEVEL)?.min(earlier)).filter(|&level| level >= BUSY_BPS)
        };
        self.change.take_if(|change| change.levels.is_empty());
        let change = self.change.get_or_insert_with(|| {
            let levels = self
                .hosts
                .iter()
                .filter_map(|(host, history)| Some((host.clone(), level(history)?)));
            SettingsChange { first: now, last: now, devices: Vec::new(), levels: levels.collect() }
        });
        change.last = now;
        change.devices.extend(changed);
        change.devices.sort();
        change.devices.dedup();
    }

    fn after_change(&self, now: Timestamp) -> Option<Drop> {
        let is_due = |change: &&SettingsChange| {
            seconds(change.first, now) >= 2.0 * SPAN && seconds(change.last, now) <= SOON
        };
        let change = self.change.as_ref().filter(is_due)?;
        // A job that ends is still at its level in the first span, or silent in the second.
        let is_low = |(host, level): &(&String, &f64)| {
            [0.0, SPAN].into_iter().all(|from| {
                let rate =
                    self.hosts.get(*host).and_then(|history| history.mean(now, from, from + SPAN));
                rate.is_some_and(|rate| (ENDED * **level..LOW * **level).contains(&rate))
            })
        };
        let (mut hosts, levels): (Vec<String>, Vec<f64>) =
            change.levels.iter().filter(is_low).map(|(host, &level)| (host.clone(), level)).unzip();
        hosts.sort();
        (hosts.len() > 1).then(|| Drop {
            since: change.first,
            noticed: now,
            cause: format!("the knobs or curves of {:.200} changed", compress(&change.devices)),
            hosts,
            before_bps: levels.iter().sum(),
        })
    }

    fn as_measured(&mut self, fabric: &Fabric<'_>) -> Option<Drop> {
        let MeasuredDrop { plan, time, hosts, before_bps } =
            fabric.expected.measured_drop.as_ref()?;
        let is_new = self.measured != Some(*time)
            && (0.0..MEASURED_LASTS).contains(&seconds(*time, fabric.now()));
        let is_watched = |host| {
            self.hosts.get(host).is_some_and(|history: &History| history.seconds() >= 0.6 * BUCKET)
        };
        (is_new && hosts.iter().any(is_watched)).then(|| {
            self.measured = Some(*time);
            let cause = format!("plan {plan} was applied or rolled back");
            Drop {
                since: *time,
                noticed: fabric.now(),
                cause,
                hosts: hosts.clone(),
                before_bps: *before_bps,
            }
        })
    }
}

impl Drop {
    fn finding(&self, fabric: &Fabric<'_>, rates: [f64; 2]) -> Finding {
        let [before, present] = rates.map(|bps| BitRate(bps as u64));
        let hosts = self.hosts.iter().filter_map(|host| fabric.device(host));
        Finding {
            summary: format!(
                "Throughput fell by {:.0}% on {} when {}",
                100.0 * (1.0 - rates[1] / rates[0]),
                counted(self.hosts.len(), "host"),
                self.cause
            ),
            action: "Look at the latest plans with `weir changes`. Roll back what caused it, or apply again what was rolled back".to_owned(),
            evidence: vec![format!("{:.200} sent {before:#} each before, and send {present:#} now", compress(&self.hosts))],
            affected: hosts.flat_map(Device::ports).map(Port::name).collect(),
            ..Finding::new(Check::ThroughputDrop, Severity::Warning, "fabric", None, self.since)
        }
    }
}

impl History {
    fn add(&mut self, now: Timestamp, bps: f64, elapsed: f64) {
        match self.0.back_mut() {
            Some((end, bits, length)) if *length < BUCKET && seconds(*end, now) <= BUCKET => {
                (*end, *bits, *length) = (now, *bits + bps * elapsed, *length + elapsed);
            }
            _ => self.0.push_back((now, bps * elapsed, elapsed)),
        }
        while self.0.front().is_some_and(|(end, ..)| seconds(*end, now) > LEVEL) {
            self.0.pop_front();
        }
    }

    /// Over the buckets that ended between so many seconds ago.
    fn mean(&self, now: Timestamp, from: f64, to: f64) -> Option<f64> {
        let buckets = self.0.iter().filter(|(end, ..)| (from..to).contains(&seconds(*end, now)));
        let (bits, length) =
            buckets.fold((0.0, 0.0), |sum, (_, bits, length)| (sum.0 + bits, sum.1 + length));
        (length > 0.0).then(|| bits / length)
    }

    fn seconds(&self) -> f64 {
        self.0.iter().map(|(.., length)| length).sum()
    }
}

/// In bits a second, by its own counters or its switches'.
fn sent_by(host: Device<'_>) -> Option<f64> {
    let rate = |port: Port<'_>, counters: [Counter; 2]| {
        counters.into_iter().find_map(|counter| port.rate(counter.of_port()))
    };
    let of_nic = |nic: Port<'_>| {
        rate(nic, [RdmaTxBytes, TxBytes]).or_else(|| rate(nic.peer()?, [RdmaRxBytes, RxBytes]))
    };
    host.ports().filter_map(of_nic).map(|bytes| 8.0 * bytes).reduce(|a, b| a + b)
}

/// Returns `None` if it shows none.
fn hash_settings(device: &Description) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    let curves =
        device.ecn_profiles.values().map(|profile| profile.curve.hash(&mut hasher)).count();
    let nics =
        device.ports.iter().filter(|port| port.dcqcn.is_some() || !port.vendor_knobs.is_empty());
    let knobs = nics
        .map(|port| {
            (port.dcqcn.as_ref().map(|dcqcn| &dcqcn.mlx5), &port.vendor_knobs).hash(&mut hasher)
        })
        .count();
    (curves + knobs > 0).then(|| hasher.finish())
}

fn seconds(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}
