//! Warns before a link fails. `docs/causes.md` gives the method and its limits.
//!
//! A device is sampled once a minute however often it is read, and each port keeps a few means
//! for each scale of time, so a week costs what an hour does.

mod fec;
mod gauges;
mod histogram;
mod optics;
mod outlook;
mod series;
mod watched;

use std::collections::HashMap;

use jiff::SignedDuration;
use weir_model::{
    finding::{Check, Finding},
    reading::Reading,
    units::Timestamp,
};

use self::{outlook::Outlook, watched::Watched};
use crate::{
    fabric::{Fabric, Port},
    family::Family,
    findings::Findings,
};

/// In seconds.
const HOUR: i32 = 3600;
const DAY: i32 = 24 * HOUR;
/// Before this, no trend can have shown.
const MIN_WATCH: i32 = 2 * HOUR;

/// What is remembered of every link.
#[derive(Default)]
pub struct Forecaster {
    devices: HashMap<String, Watched>,
    last_swept: Option<Timestamp>,
}

impl Forecaster {
    /// One reading of each device from each of these moments, oldest first, restores the slow
    /// trends after a restart. The fast ones come back within hours by themselves.
    pub fn history_sample_times(now: Timestamp) -> impl Iterator<Item = Timestamp> {
        const APART: i64 = 6;
        let hours_ago = (1..=8 * 24 / APART).rev().map(|step| step * APART);
        hours_ago.filter_map(move |hours| now.checked_sub(SignedDuration::from_hours(hours)).ok())
    }

    /// Each device's readings in order of time, at any pace.
    pub fn learn(&mut self, reading: &Reading) {
        match self.devices.get_mut(&reading.device.name) {
            Some(watched) if watched.follows_on(reading.time) => watched.learn(reading),
            _ => {
                let mut watched = Watched::new(reading);
                watched.learn(reading);
                self.devices.insert(reading.device.name.clone(), watched);
            }
        }
    }

    /// Forgets the devices that are gone.
    fn sweep(&mut self, now: Timestamp) {
        if self.last_swept.is_none_or(|last| now.duration_since(last).as_hours() != 0) {
            self.devices.retain(|_, watched| watched.follows_on(now));
            self.last_swept = Some(now);
        }
    }
}

impl Family for Forecaster {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) {
        for device in fabric.devices() {
            let Some(heard) = device.heard() else { continue };
            self.learn(&heard.reading);
            let Some(watched) = self.devices.get(device.name()) else { continue };
            let (mut has_fec, mut has_optics) = (false, false);
            for (port, past) in device.ports().zip(&watched.ports) {
                has_fec |= past.fec.is_some();
                has_optics |= past.optics.is_some();
                let outlooks = [
                    (Check::FecForecast, past.fec.as_ref().and_then(|fec| fec.held.get())),
                    (Check::OpticsForecast, past.optics.as_ref().and_then(|it| it.held.get())),
                ];
                for (check, outlook) in outlooks {
                    outlook
                        .into_iter()
                        .for_each(|it| findings.add(watched.finding(port, check, it)));
                }
            }
            for (check, has_counters, lack) in [
                (Check::FecForecast, has_fec, "it does not count corrected FEC errors"),
                (Check::OpticsForecast, has_optics, "it does not report its optics"),
            ] {
                if !has_counters {
                    findings.unchecked(check, lack, device.name());
                } else if watched.last_sample < Some(MIN_WATCH) {
                    findings.unchecked(check, "a forecast needs hours of history", device.name());
                }
            }
        }
        self.sweep(fabric.now());
    }
}

impl Watched {
    fn finding(&self, port: Port<'_>, check: Check, outlook: &Outlook) -> Finding {
        let ahead = SignedDuration::from_secs(outlook.expected.into());
        Finding {
            summary: format!("{} {}", port.name(), outlook.summary),
            action: outlook.action.to_owned(),
            evidence: outlook.evidence.clone(),
            affected: [port].into_iter().chain(port.peer()).map(Port::name).collect(),
            expected_at: self.origin.checked_add(ahead).ok(),
            ..port.finding(check, outlook.severity)
        }
    }
}
