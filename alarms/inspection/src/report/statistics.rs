//! What a scheduled report counts over its period: pauses, errors, pages and the jobs that were hit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_model::{
    counters::Counter::*,
    finding::{Check, Finding, PhysicalLocation, Severity},
    reading::Snapshot,
    topology::PortName,
    units::Timestamp,
};

use super::place_of;
use crate::{Inspector, fabric::Port};

/// So that a flood cannot grow the file without end.
const MAX_ENTRIES: usize = 100_000;

/// Its size follows the number of ports, and not the length of the period.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub(super) since: Option<Timestamp>,
    until: Option<Timestamp>,
    pub(super) watched_seconds: f64,
    /// Summed over the ports whose time paused is counted.
    pub(super) timed_seconds: f64,
    pub(super) counts_errors: bool,
    pub(super) counts_link_downs: bool,
    pub(super) counts_pause_frames: bool,
    /// Those with anything to count, by `DEVICE:PORT`.
    pub(super) ports: BTreeMap<String, PortTotals>,
    /// By the alarm's key.
    pub(super) pages: BTreeMap<String, Pages>,
    /// By `ID (NAME)`.
    pub(super) jobs: BTreeMap<String, JobHit>,
    /// Days until each forecast's link is expected to fail, as last seen, by key.
    pub(super) forecasts: BTreeMap<String, f64>,
    /// The open alarms whose pages are counted, in this period or an earlier one.
    counted: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PortTotals {
    pub(super) port: PortName,
    pub(super) far_end: Option<PortName>,
    pub(super) location: PhysicalLocation,
    pub(super) paused_seconds: f64,
    pub(super) pause_frames: f64,
    pub(super) errors: f64,
    pub(super) link_downs: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pages {
    pub(super) check: Check,
    pub(super) place: String,
    pub(super) location: PhysicalLocation,
    pub(super) count: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct JobHit {
    pub(super) seconds: f64,
    pub(super) causes: BTreeSet<String>,
}

/// What the ports have counted since the inspection before.
pub struct Sample(Statistics);

impl Sample {
    /// `inspector` has just inspected `snapshot`, so many seconds after the last.
    pub fn new(inspector: &Inspector, snapshot: &Snapshot, seconds: f64) -> Self {
        let mut all = Statistics {
            since: Some(snapshot.time),
            watched_seconds: seconds,
            ..Statistics::default()
        };
        let Some(fabric) = inspector.fabric(snapshot) else { return Self(all) };
        let rate = |port: Port<'_>, counter| {
            port.heard().and_then(|(heard, row)| heard.rates.per_second.highest(counter, row))
        };
        for port in fabric.ports().filter(|port| port.device().is_ours()) {
            let either = |own, peers| rate(port, own).or_else(|| rate(port.peer()?, peers));
            let (paused, frames) =
                (either(RxPauseNanos, TxPauseNanos), either(RxPauseFrames, TxPauseFrames));
            let damaged =
                port.increase(RxCrcErrors.of_port()).or_else(|| port.increase(RxErrors.of_port()));
            // A codeword that cannot be corrected also fails its frames' CRC.
            let errors = damaged.max(port.increase(FecUncorrectable.of_port()));
            // Both ends see a link go down.
            let downs = port.ends().filter_map(|end| end.increase(LinkDowns.of_port())).max();
            let downs =
                downs.filter(|_| port.ends().next().is_some_and(|first| first.index == port.index));
            all.timed_seconds += paused.map_or(0.0, |_| seconds);
            all.counts_errors |= errors.is_some();
            all.counts_link_downs |= downs.is_some();
            all.counts_pause_frames |= frames.is_some();
            let [paused_seconds, pause_frames] =
                [paused.map(|nanos| (nanos / 1e9).min(1.0)), frames]
                    .map(|rate| rate.unwrap_or(0.0) * seconds);
            let [errors, link_downs] = [errors, downs].map(|count| count.unwrap_or(0) as f64);
            if paused_seconds + pause_frames + errors + link_downs > 0.0 {
                let totals = PortTotals {
                    port: port.name(),
                    far_end: port.peer().map(Port::name),
                    location: port.device().location(Some(port)).unwrap_or_default(),
                    paused_seconds,
                    pause_frames,
                    errors,
                    link_downs,
                };
                all.ports.insert(totals.port.to_string(), totals);
            }
        }
        Self(all)
    }
}

impl Statistics {
    /// `paged` are the open alarms that somebody has been told of, each with when it opened.
    pub fn add(
        &mut self,
        Sample(sample): &Sample,
        findings: &[Finding],
        paged: &[(Finding, Timestamp)],
    ) {
        (self.since, self.until) = (self.since.or(sample.since), sample.since);
        self.watched_seconds += sample.watched_seconds;
        self.timed_seconds += sample.timed_seconds;
        self.counts_errors |= sample.counts_errors;
        self.counts_link_downs |= sample.counts_link_downs;
        self.counts_pause_frames |= sample.counts_pause_frames;
        for (name, more) in &sample.ports {
            match self.ports.get_mut(name) {
                Some(totals) => {
                    totals.paused_seconds += more.paused_seconds;
                    totals.pause_frames += more.pause_frames;
                    totals.errors += more.errors;
                    totals.link_downs += more.link_downs;
                }
                None => drop(self.ports.insert(name.clone(), more.clone())),
            }
        }
        self.add_findings(findings, sample);
        self.add_pages(paged);
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.since
    }

    /// Gives the period that has ended, and begins the next.
    pub fn close(&mut self) -> Self {
        let next = Self {
            since: self.until,
            counted: std::mem::take(&mut self.counted),
            ..Self::default()
        };
        std::mem::replace(self, next)
    }

    fn add_findings(&mut self, findings: &[Finding], sample: &Self) {
        let mut hit = BTreeSet::new();
        for finding in findings {
            let is_forecast = matches!(finding.check, Check::FecForecast | Check::OpticsForecast);
            if let Some((expected, now)) =
                finding.expected_at.zip(sample.since).filter(|_| is_forecast)
            {
                let days = expected.duration_since(now).as_secs_f64().max(0.0) / 86_400.0;
                self.forecasts.insert(finding.key.clone(), days);
            }
            let counts = finding.severity > Severity::Info && self.jobs.len() < MAX_ENTRIES;
            for job in finding.jobs.iter().filter(|_| counts) {
                let known = self.jobs.entry(job.clone()).or_default();
                known.seconds += if hit.insert(job) { sample.watched_seconds } else { 0.0 };
                if finding.caused_by.is_none() && known.causes.len() < crate::words::LISTED {
                    known.causes.insert(format!("{} at {}", finding.check, place_of(finding)));
                }
            }
        }
    }

    fn add_pages(&mut self, paged: &[(Finding, Timestamp)]) {
        let earlier = std::mem::take(&mut self.counted);
        for (finding, opened) in paged {
            let identity = format!("{} {opened}", finding.key);
            if !earlier.contains(&identity) && self.pages.len() < MAX_ENTRIES {
                let (check, place, location) =
                    (finding.check, place_of(finding), finding.location.clone());
                let none = Pages { check, place, location, count: 0 };
                self.pages.entry(finding.key.clone()).or_insert(none).count += 1;
            }
            self.counted.insert(identity);
        }
    }
}
