//! What was last heard of each device. Every answer but a plan is made from this, and never from a device.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use weir_model::{
    fleet::DeviceError,
    history::{Entry, History},
    hostlist::Hostlist,
    rates::{Rates, Tracker},
    reading::{Reading, Silent, Snapshot, Timestamp, steady_now},
    selection::Selection,
    topology::{Device, DeviceKind},
};

use super::{AgentLink, log};
use crate::{Endpoint, Failure, Member};

/// An agent that the configuration does not expect is missed for this long, and then forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Fabric {
    devices: Mutex<BTreeMap<String, Handle>>,
    pub(super) history: Option<Arc<dyn History>>,
}

#[derive(Clone)]
pub(super) struct Handle(Arc<Mutex<Watch>>);

pub(super) struct Watch {
    pub(super) device: Device,
    /// How the configuration says that it is reached. Absent for an agent that just came.
    pub(super) endpoint: Option<Endpoint>,
    pub(super) agent: Option<AgentLink>,
    pub(super) exporter: Option<String>,
    /// The one that made its last poll, if the server did not.
    pub(super) worker: Option<String>,
    /// A reading that is no longer fresh is not kept: unknown is not the same as unchanged.
    pub(super) latest: Result<Reading, String>,
    pub(super) rates: Option<Rates>,
    pub(super) last_sample: Option<Timestamp>,
    pub(super) totals: Totals,
    tracker: Tracker,
    heard_at: Instant,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) polls: u64,
    pub(super) failures: u64,
    pub(super) skipped: u64,
    pub(super) resets: u64,
    pub(super) implausible: u64,
    pub(super) last_duration: Option<Duration>,
}

/// Which devices a request is about. Sites and roles are lists with commas, and devices a hostlist.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Narrowing {
    pub site: Option<String>,
    pub role: Option<String>,
    pub devices: Option<String>,
}

impl Narrowing {
    pub fn selection(&self) -> Result<Selection, Failure> {
        let list = |text: &Option<String>| {
            text.iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()
        };
        let names = self.devices.as_deref().map(str::parse).transpose().map_err(Failure::usage)?;
        Ok(Selection {
            sites: list(&self.site),
            roles: list(&self.role),
            kind: None,
            names: names.into_iter().flat_map(|Hostlist(names)| names).collect(),
        })
    }
}

impl Fabric {
    pub(super) fn new(history: Option<Arc<dyn History>>) -> Self {
        Self { devices: Mutex::default(), history }
    }

    /// Adds it if it is new.
    pub(super) fn handle(&self, name: &str, kind: DeviceKind) -> Handle {
        let new = || Watch {
            device: Device::new(name, kind),
            endpoint: None,
            agent: None,
            exporter: None,
            worker: None,
            latest: Err("it has not been heard from yet".to_owned()),
            rates: None,
            last_sample: None,
            totals: Totals::default(),
            tracker: Tracker::default(),
            heard_at: Instant::now(),
        };
        self.devices()
            .entry(name.to_owned())
            .or_insert_with(|| Handle(Arc::new(new().into())))
            .clone()
    }

    /// Those that were expected and are not among `members` are forgotten, unless their agent stays.
    pub(super) fn expect(&self, members: &[Member]) {
        let by_name: HashMap<&str, &Member> =
            members.iter().map(|member| (member.name.as_str(), member)).collect();
        self.devices().retain(|name, handle| {
            let mut watch = handle.lock();
            by_name.contains_key(name.as_str())
                || watch.endpoint.take().is_none()
                || watch.agent.is_some()
        });
        for Member { name, site, role, endpoint, .. } in members {
            let handle = self.handle(name, endpoint.kind());
            let mut watch = handle.lock();
            watch.device = Device {
                site: site.clone(),
                role: role.clone(),
                ..Device::new(name, endpoint.kind())
            };
            watch.endpoint = Some(endpoint.clone());
            if let Endpoint::Agent { exporter: Some(exporter), .. } = endpoint {
                watch.exporter = Some(exporter.clone());
            }
        }
    }

    /// Something of each device that fits, in order of name.
    pub(super) fn each<T>(
        &self,
        selection: &Selection,
        mut look: impl FnMut(&Watch) -> Option<T>,
    ) -> Vec<T> {
        let mut devices = self.devices();
        devices.retain(|_, handle| {
            let watch = handle.lock();
            watch.endpoint.is_some()
                || watch.agent.is_some()
                || watch.heard_at.elapsed() < FORGET_AFTER
        });
        let handles: Vec<Handle> = devices.values().cloned().collect();
        drop(devices);
        handles
            .iter()
            .map(Handle::lock)
            .filter(|watch| selection.matches(&watch.device))
            .filter_map(|watch| look(&watch))
            .collect()
    }

    pub(super) fn agents(&self) -> HashMap<String, AgentLink> {
        let agents = self.each(&Selection::default(), |watch| {
            Some((watch.device.name.clone(), watch.agent.clone()?))
        });
        agents.into_iter().collect()
    }

    pub(super) fn snapshot(&self, selection: &Selection) -> Snapshot {
        let mut silent = Vec::new();
        let readings = self.each(selection, |watch| {
            watch.latest.clone().map_err(|error| silent.push(watch.silence(error))).ok()
        });
        Snapshot { time: steady_now(), readings, silent }
    }

    pub(super) fn take(&self, handle: &Handle, result: Result<Reading, DeviceError>) {
        let entry = handle.lock().take(result);
        if let Some((history, entry)) = self.history.as_ref().zip(entry) {
            history.record(entry);
        }
    }

    fn devices(&self) -> MutexGuard<'_, BTreeMap<String, Handle>> {
        self.devices.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Handle {
    pub(super) fn lock(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watch {
    /// Gives what history should keep of it. A trouble is logged when it begins, and not at each poll.
    pub(super) fn take(&mut self, result: Result<Reading, DeviceError>) -> Option<Entry> {
        let (name, is_first) = (&self.device.name, self.totals.polls == 0);
        (self.totals.polls, self.heard_at) = (self.totals.polls + 1, Instant::now());
        match result {
            Err(DeviceError(error)) => {
                if is_first || self.latest.is_ok() {
                    log(&format!("warning: {name} was not read: {error}"));
                }
                (self.latest, self.rates) = (Err(error.clone()), None);
                self.totals.failures += 1;
                Some(Entry::Missed(self.silence(error), steady_now()))
            }
            // A stream that has sent nothing new since the last poll.
            Ok(reading) if self.latest.as_ref().is_ok_and(|last| last.time == reading.time) => None,
            Ok(reading) => {
                let known = self.latest.as_ref().map_or(&[][..], |last| &last.unavailable);
                if self.latest.is_err() && !is_first {
                    log(&format!("{name} answers again"));
                }
                let news = reading
                    .unavailable
                    .iter()
                    .filter(|_| reading.unavailable != known)
                    .filter(|trouble| !known.contains(trouble));
                news.take(10).for_each(|trouble| log(&format!("warning: {name}: {trouble}")));
                let rates = self.tracker.update(&reading);
                self.totals.resets += rates.resets as u64;
                self.totals.implausible += rates.implausible as u64;
                self.device.kind = reading.device.kind;
                (self.rates, self.last_sample, self.latest) =
                    (Some(rates), Some(reading.time), Ok(reading.clone()));
                Some(Entry::Read(reading))
            }
        }
    }

    fn silence(&self, error: String) -> Silent {
        Silent { name: self.device.name.clone(), kind: self.device.kind, error }
    }
}
