//! The real devices and the scheduler, as one `Fleet`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::BoxFuture, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weir_jobs::{Scheduler, SchedulerError};
use weir_local::clock::steady_now;
use weir_model::{
    fleet::{DeviceError, Effect, Fleet, OtherSites},
    input::InputError,
    plan::{Change, Part, Setting, Target, Value},
    reading::{Silent, Snapshot},
};
use weir_remote::Profiles;

use crate::{
    device::{DeviceConfig, OpenDevice},
    driver::{Driver, Intervals},
};

/// Devices that are read at once.
pub const CONCURRENCY: usize = 256;

/// The agents that are connected, by name.
pub type Agents = HashMap<String, Arc<dyn Driver>>;
type AskOtherSites = dyn Fn() -> BoxFuture<'static, OtherSites> + Send + Sync;

#[derive(Default)]
pub struct Drivers {
    devices: Vec<OpenDevice>,
    by_name: HashMap<String, usize>,
    /// These are written through in place of the devices' own drivers.
    pub agents: Agents,
    /// It has the nodes and the jobs.
    pub scheduler: Option<Arc<dyn Scheduler>>,
    pub other_sites: Option<Box<AskOtherSites>>,
}

/// Each agent and each switch takes a socket, and the default soft limit is 1024.
pub fn raise_open_file_limit() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}

impl Drivers {
    pub fn new(
        devices: Vec<DeviceConfig>,
        profiles: &Profiles,
        intervals: Intervals,
    ) -> Result<Self, InputError> {
        let mut drivers = Self::default();
        for device in devices {
            if !drivers.by_name.contains_key(&device.name) {
                drivers.by_name.insert(device.name.clone(), drivers.devices.len());
                drivers.devices.push(OpenDevice::new(device, profiles, intervals)?);
            }
        }
        Ok(drivers)
    }

    pub fn device(&self, name: &str) -> Option<&DeviceConfig> {
        Some(&self.devices[*self.by_name.get(name)?].config)
    }

    fn driver(&self, name: &str) -> Result<&dyn Driver, DeviceError> {
        let own = || Some(&*self.devices[*self.by_name.get(name)?].driver);
        let absent = "the configuration has no such device, and no agent has its name";
        let driver = self.agents.get(name).map(|agent| &**agent).or_else(own);
        driver.ok_or_else(|| DeviceError(absent.to_owned()))
    }

    async fn ask_scheduler<T: Send + 'static>(
        &self,
        target: &Target,
        ask: impl FnOnce(&dyn Scheduler, &Target) -> Result<T, SchedulerError> + Send + 'static,
    ) -> Result<T, DeviceError> {
        let (scheduler, target) = (self.scheduler.clone(), target.clone());
        let work = move || ask(&*scheduler.ok_or(SchedulerError::CannotRepair)?, &target);
        let answer = tokio::task::spawn_blocking(work).await;
        answer
            .map_err(|panic| DeviceError(panic.to_string()))?
            .map_err(|error| DeviceError(error.to_string()))
    }
}

impl Fleet for Drivers {
    async fn poll(&self) -> Snapshot {
        let mut snapshot =
            Snapshot { time: steady_now(), readings: Vec::new(), silent: Vec::new() };
        // Unordered, so that a silent device holds up one slot and not the queue.
        let reads = stream::iter(0..self.devices.len())
            .map(async |index| (index, self.devices[index].read().await));
        let mut results: Vec<_> = reads.buffer_unordered(CONCURRENCY).collect().await;
        results.sort_by_key(|&(index, _)| index);
        for ((_, result), OpenDevice { config, .. }) in results.into_iter().zip(&self.devices) {
            match result {
                Ok(reading) => snapshot.readings.push(reading),
                Err(DeviceError(error)) => {
                    let (name, kind) = (config.name.clone(), config.endpoint.kind);
                    snapshot.silent.push(Silent { name, kind, error })
                }
            }
        }
        snapshot
    }

    async fn get(&self, target: &Target, setting: Setting) -> Result<Option<Value>, DeviceError> {
        if matches!(target.part, Part::Node(_) | Part::Job(_)) {
            return self
                .ask_scheduler(target, move |it, target| it.get(target, setting))
                .await
                .map(Some);
        }
        self.driver(&target.device)?.get(&target.part, setting).await
    }

    async fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        if matches!(target.part, Part::Node(_) | Part::Job(_)) {
            self.ask_scheduler(target, move |it, target| it.set(target, setting, value)).await?;
            return Ok(Effect::Applied);
        }
        self.driver(&target.device)?.set(&target.part, setting, value).await
    }

    async fn lease(
        &self,
        device: &str,
        changes: &[&Change],
        lasts: Duration,
    ) -> Result<(), DeviceError> {
        self.driver(device)?.lease(changes, lasts).await
    }

    async fn end_lease(&self, device: &str, keep: bool) -> Result<(), DeviceError> {
        self.driver(device)?.end_lease(keep).await
    }

    async fn other_sites(&self) -> OtherSites {
        match &self.other_sites {
            Some(ask) => ask().await,
            None => OtherSites::default(),
        }
    }
}
