//! The past of one device's ports.

use std::{collections::HashMap, sync::Arc};

use weir_model::{
    reading::{Description, Reading},
    units::Timestamp,
};

use super::{
    DAY,
    fec::{Counts, Fec},
    optics::Optics,
};

const SAMPLE_EVERY: i32 = 60;
/// After a longer gap a device's past says little, and it begins again.
const MAX_GAP: i32 = 3 * DAY;
/// A port that is down for this long may come back with another module.
const REPAIR_TIME: i32 = 600;

pub(super) struct Watched {
    /// Its times are in seconds from here.
    pub(super) origin: Timestamp,
    pub(super) last_sample: Option<i32>,
    epoch: Option<String>,
    description: Arc<Description>,
    /// By row.
    pub(super) ports: Vec<Past>,
}

#[derive(Default)]
pub(super) struct Past {
    pub(super) fec: Option<Box<Fec>>,
    pub(super) optics: Option<Box<Optics>>,
    down_since: Option<i32>,
}

impl Watched {
    pub(super) fn new(reading: &Reading) -> Self {
        Self {
            origin: reading.time,
            last_sample: None,
            epoch: reading.epoch.clone(),
            description: reading.device.clone(),
            ports: reading.device.ports.iter().map(|_| Past::default()).collect(),
        }
    }

    fn seconds_to(&self, time: Timestamp) -> Option<i32> {
        time.duration_since(self.origin).as_secs().try_into().ok()
    }

    pub(super) fn follows_on(&self, time: Timestamp) -> bool {
        let gap = self.seconds_to(time).map(|now| now.abs_diff(self.last_sample.unwrap_or(0)));
        gap.is_some_and(|gap| gap <= MAX_GAP.unsigned_abs())
    }

    pub(super) fn learn(&mut self, reading: &Reading) {
        self.follow_ports(&reading.device);
        let is_due = |now: &i32| {
            self.last_sample.is_none_or(|last| now / SAMPLE_EVERY > last / SAMPLE_EVERY)
        };
        let Some(now) = self.seconds_to(reading.time).filter(is_due) else { return };
        let was_reset = self.epoch != reading.epoch;
        self.epoch.clone_from(&reading.epoch);
        self.last_sample = Some(now);
        for (row, past) in self.ports.iter_mut().enumerate() {
            past.learn(reading, row, now, was_reset);
        }
    }

    /// A port keeps its past through a renaming, but not through a change of speed.
    fn follow_ports(&mut self, description: &Arc<Description>) {
        let former = std::mem::replace(&mut self.description, description.clone());
        let identities = |of: &'_ Description| -> Vec<(String, _)> {
            let ports = of.ports.iter();
            ports.map(|port| (port.id.as_ref().unwrap_or(&port.name).clone(), port.speed)).collect()
        };
        if Arc::ptr_eq(&former, description) || former.ports == description.ports {
            return;
        }
        let pasts = identities(&former).into_iter().zip(self.ports.drain(..));
        let mut pasts: HashMap<_, _> =
            pasts.map(|((id, speed), past)| (id, (speed, past))).collect();
        let ports = identities(description).into_iter().map(|(id, speed)| {
            let kept =
                pasts.remove(&id).filter(|(was, _)| was.zip(speed).is_none_or(|(a, b)| a == b));
            kept.map(|(_, past)| past).unwrap_or_default()
        });
        self.ports = ports.collect();
    }
}

impl Past {
    fn learn(&mut self, reading: &Reading, row: usize, now: i32, was_reset: bool) {
        let port = &reading.device.ports[row];
        if port.up == Some(false) {
            if now - *self.down_since.get_or_insert(now) >= REPAIR_TIME {
                (self.fec, self.optics) = (None, None);
            }
            return;
        }
        let is_broken = self.down_since.take().is_some() || was_reset;
        if self.fec.as_ref().is_none_or(|fec| is_broken || fec.is_due(now)) {
            let speed = port.speed.filter(|speed| speed.0 > 0);
            let counts = Counts::read(reading, row, now).filter(|_| speed.is_some());
            match (&mut self.fec, counts) {
                (Some(fec), Some(counts)) => fec.add(counts, speed.filter(|_| !is_broken)),
                (Some(_), None) => {}
                (None, counts) => self.fec = counts.map(|counts| Box::new(Fec::new(counts))),
            }
        }
        if self.optics.is_none() {
            self.optics = Optics::new(reading, row).map(Box::new);
        }
        if let Some(optics) = &mut self.optics {
            optics.add(reading, row, now);
        }
    }
}
