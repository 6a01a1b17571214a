//! The real devices, each behind its driver.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};
use weir_local::{
    Profiles, Sysfs,
    sonic::{Redis, Sonic},
};
use weir_model::{
    fleet::{DeviceError, Effect, Fleet},
    plan::{Setting, Target, Value},
    reading::{Description, Reading, Silent, Snapshot, steady_now},
};
use weir_remote::gnmi::{Client, Login};

use crate::Endpoint;

/// Devices that are read at once.
const CONCURRENCY: usize = 64;
const READING_TIMEOUT: Duration = Duration::from_secs(30);
const SYSFS_TIMEOUT: Duration = Duration::from_secs(10);

/// A device that is expected to answer.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub site: Option<String>,
    pub role: Option<String>,
    pub endpoint: Endpoint,
    pub login: Option<Login>,
}

pub struct Drivers {
    devices: Vec<Device>,
    by_name: HashMap<String, usize>,
}

struct Device {
    member: Member,
    driver: Driver,
    last_description: Mutex<Option<Arc<Description>>>,
}

enum Driver {
    Sysfs(Blocking),
    Redis(Sonic<Redis>),
    Gnmi(Sonic<Client>),
}

/// A timeout cannot cancel a system call, so a hung NIC keeps its thread. It gets only the one.
struct Blocking {
    sysfs: Sysfs,
    turn: Arc<Semaphore>,
}

impl Member {
    pub fn at(endpoint: Endpoint, login: Option<Login>) -> Self {
        Self { name: endpoint.name(), site: None, role: None, endpoint, login }
    }
}

impl Drivers {
    /// Connects to nothing until it is used.
    pub fn new(members: Vec<Member>, profiles: &Profiles) -> Self {
        let (mut devices, mut by_name) = (Vec::new(), HashMap::new());
        for member in members {
            by_name.entry(member.name.clone()).or_insert_with(|| {
                let driver = Driver::new(&member, profiles);
                devices.push(Device { member, driver, last_description: Mutex::default() });
                devices.len() - 1
            });
        }
        Self { devices, by_name }
    }

    fn driver(&self, target: &Target) -> Result<&Driver, DeviceError> {
        let absent = || DeviceError("the configuration has no such device".to_owned());
        Ok(&self.devices[*self.by_name.get(&target.device).ok_or_else(absent)?].driver)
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
        for ((_, result), Device { member, .. }) in results.into_iter().zip(&self.devices) {
            match result {
                Ok(reading) => snapshot.readings.push(reading),
                Err(DeviceError(error)) => snapshot.silent.push(Silent {
                    name: member.name.clone(),
                    kind: member.endpoint.kind(),
                    error,
                }),
            }
        }
        snapshot
    }

    async fn get(&self, target: &Target, setting: Setting) -> Result<Option<Value>, DeviceError> {
        let part = target.part.clone();
        match self.driver(target)? {
            Driver::Sysfs(host) => host.call(move |sysfs| sysfs.get(&part, setting)).await,
            Driver::Redis(switch) => switch.get(&part, setting).await,
            Driver::Gnmi(switch) => switch.get(&part, setting).await,
        }
    }

    async fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let part = target.part.clone();
        match self.driver(target)? {
            Driver::Sysfs(host) => host.call(move |sysfs| sysfs.set(&part, setting, value)).await,
            Driver::Redis(switch) => switch.set(&part, setting, value).await,
            Driver::Gnmi(switch) => switch.set(&part, setting, value).await,
        }
    }
}

impl Device {
    async fn read(&self) -> Result<Reading, DeviceError> {
        let name = self.member.name.clone();
        let read = async {
            match &self.driver {
                Driver::Sysfs(host) => host.call(move |sysfs| sysfs.read(&name)).await,
                Driver::Redis(switch) => switch.read(&name).await,
                Driver::Gnmi(switch) => switch.read(&name).await,
            }
        };
        let late = |_| DeviceError(format!("it was still answering after {READING_TIMEOUT:?}"));
        let mut reading = timeout(READING_TIMEOUT, read).await.map_err(late)??;
        let description = Arc::make_mut(&mut reading.device);
        (description.site, description.role) = (self.member.site.clone(), self.member.role.clone());
        if let Ok(mut last) = self.last_description.lock() {
            let unchanged = last.take().filter(|last| *last == reading.device);
            reading.device = last.insert(unchanged.unwrap_or(reading.device)).clone();
        }
        Ok(reading)
    }
}

impl Driver {
    fn new(member: &Member, profiles: &Profiles) -> Self {
        let sysfs = |root| {
            Self::Sysfs(Blocking {
                sysfs: Sysfs::new(root, profiles),
                turn: Semaphore::new(1).into(),
            })
        };
        match member.endpoint.clone() {
            Endpoint::Sysfs(root) => sysfs(root),
            Endpoint::ThisHost => sysfs("/sys".into()),
            Endpoint::Redis { host, port } => {
                Self::Redis(Sonic::new(Redis::new(host, port), profiles))
            }
            Endpoint::Gnmi { host, port, security } => Self::Gnmi(Sonic::new(
                Client::new(&host, port, security, member.login.clone()),
                profiles,
            )),
        }
    }
}

impl Blocking {
    /// On a thread of its own, which unlike tokio's does not keep the process from ending.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Sysfs) -> Result<T, DeviceError> + Send + 'static,
    ) -> Result<T, DeviceError> {
        let hung =
            || DeviceError(format!("a call to its driver has not returned in {SYSFS_TIMEOUT:?}"));
        let turn = self.turn.clone().try_acquire_owned().map_err(|_| hung())?;
        let (sysfs, (sender, receiver)) = (self.sysfs.clone(), oneshot::channel());
        let thread = std::thread::Builder::new().spawn(move || {
            let result = work(&sysfs);
            drop(turn);
            let _ = sender.send(result);
        });
        thread.map_err(|error| DeviceError::caused("no thread to read it with", &error))?;
        timeout(SYSFS_TIMEOUT, receiver).await.ok().and_then(Result::ok).ok_or_else(hung)?
    }
}
