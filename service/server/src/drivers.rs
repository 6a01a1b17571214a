//! The real devices, each behind its driver.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{sync::OnceCell, time::timeout};
use weir_inventory::slurm::Slurm;
use weir_local::{
    host::{Host, Options, SavedOutput},
    lease::Settings,
    linux::LinuxSwitch,
    sonic::{Redis, RedisLogin, Sonic},
};
use weir_model::{
    fleet::{DeviceError, Effect, Fleet, NO_LEASES, OtherSites},
    input::{InputError, Source},
    plan::{Change, Part, Setting, Target, Value},
    reading::{Algorithm, Reading, Silent, Snapshot, steady_now},
};
use weir_remote::{
    Profiles,
    gnmi::{Client, Login, SonicTables, openconfig::OpenConfig},
    packets::{Listener, Tally, read_capture},
    snmp::{Network, SavedWalk, Secrets, Snmp},
    tls::Security,
    writers::{self, CurveWriter, Curves},
};

use crate::{
    Endpoint,
    endpoint::Dialect,
    labeller::{Labeller, Labels},
    peers::Peers,
    serve::AgentLink,
};

/// Devices that are read at once.
pub(crate) const CONCURRENCY: usize = 256;
const READING_TIMEOUT: Duration = Duration::from_secs(60);

/// A device that is expected to answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub site: Option<String>,
    pub role: Option<String>,
    pub endpoint: Endpoint,
    pub login: Option<Login>,
    pub snmp: Option<Secrets>,
    pub redis: Option<RedisLogin>,
    /// What its NICs are declared to run.
    pub algorithm: Option<Algorithm>,
    /// The API that has its curves, if its driver does not.
    pub writer: Option<writers::Access>,
}

/// How the drivers will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pace {
    pub interval: Duration,
    /// For how long names and settings may stand before they are read again.
    pub describe_every: Duration,
}

pub struct Drivers {
    devices: Vec<Device>,
    by_name: HashMap<String, usize>,
    agents: HashMap<String, AgentLink>,
    slurm: Option<Slurm>,
    peers: Peers,
}

pub(crate) struct Device {
    pub(crate) member: Member,
    driver: Driver,
    writer: Option<CurveWriter>,
    /// What the writer last read, and until when that stands.
    curves: tokio::sync::Mutex<Option<(Result<Curves, DeviceError>, Instant)>>,
    describe_every: Duration,
    labeller: Mutex<Labeller>,
}

enum Driver {
    Host(Host),
    Tc(LinuxSwitch),
    Redis(Sonic<Redis>),
    Gnmi(Gnmi),
    Snmp(Snmp<Network>),
    SavedWalk(Snmp<SavedWalk>),
    SavedOutput(SavedOutput),
    Capture(Tally),
    Listener(Listener),
    Agent,
}

struct Gnmi {
    client: Arc<Client>,
    is_openconfig: OnceCell<bool>,
    sonic: Sonic<SonicTables>,
    openconfig: OpenConfig,
}

/// Each agent and each switch takes one, and the usual soft limit is 1024.
pub(crate) fn allow_many_sockets() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}

impl Member {
    /// By a password, or by a client certificate.
    pub(crate) fn has_login(&self) -> bool {
        self.login.is_some()
            || self.redis.is_some()
            || matches!(&self.endpoint, Endpoint::Gnmi { security: Security::Tls(tls), .. } if tls.identity.is_some())
    }
}

impl Pace {
    pub(crate) fn of_server(interval: Duration) -> Self {
        Self { interval, describe_every: Duration::from_secs(30) }
    }

    pub const ONCE: Self =
        Self { interval: Duration::from_secs(1), describe_every: Duration::ZERO };
}

impl Drivers {
    /// Reads saved walks and captures now, and connects to nothing until it is used.
    pub fn new(members: Vec<Member>, profiles: &Profiles, pace: Pace) -> Result<Self, InputError> {
        let (mut devices, mut by_name) = (Vec::new(), HashMap::new());
        for member in members {
            if !by_name.contains_key(&member.name) {
                by_name.insert(member.name.clone(), devices.len());
                devices.push(Device::new(member, profiles, pace)?);
            }
        }
        Ok(Self { devices, by_name, agents: HashMap::new(), slurm: None, peers: Peers::default() })
    }

    pub(crate) fn set_agents(&mut self, agents: HashMap<String, AgentLink>) {
        self.agents = agents;
    }

    pub(crate) fn with_others(self, slurm: Option<Slurm>, peers: Peers) -> Self {
        Self { slurm, peers, ..self }
    }

    /// Nothing, unless the target is the scheduler's.
    async fn ask_slurm<T: Send + 'static>(
        &self,
        target: &Target,
        ask: impl FnOnce(&Slurm, &Target) -> Result<T, String> + Send + 'static,
    ) -> Option<Result<T, DeviceError>> {
        let (slurm, target) = (
            self.slurm.clone(),
            matches!(target.part, Part::Node(_) | Part::Job(_)).then(|| target.clone())?,
        );
        let work = tokio::task::spawn_blocking(move || {
            ask(&slurm.ok_or("the configuration has no `jobs.slurm`")?, &target)
        });
        Some(work.await.unwrap_or_else(|error| Err(error.to_string())).map_err(DeviceError))
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        Some(&self.devices[*self.by_name.get(name)?].member)
    }

    fn device(&self, name: &str) -> Result<&Device, DeviceError> {
        let absent = || {
            DeviceError(
                "the configuration has no such device, and no agent has its name".to_owned(),
            )
        };
        Ok(&self.devices[*self.by_name.get(name).ok_or_else(absent)?])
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
        if let Some(answer) =
            self.ask_slurm(target, move |slurm, target| slurm.get(target, setting)).await
        {
            return answer.map(Some);
        } else if let Some(agent) = self.agents.get(&target.device) {
            return agent.order(&target.part, setting, None).await?.into_value();
        }
        let device = self.device(&target.device)?;
        match &device.driver {
            _ if let Some(writer) = &device.writer => writer.get(&target.part, setting).await,
            Driver::Tc(switch) => switch.get(&target.part, setting).await,
            Driver::Host(host) => host.get(&target.part, setting).await,
            Driver::Redis(switch) => switch.get(&target.part, setting).await,
            Driver::Gnmi(switch) => switch.sonic.get(&target.part, setting).await,
            other => Err(other.cannot()),
        }
    }

    async fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        if let Some(answer) =
            self.ask_slurm(target, move |slurm, target| slurm.set(target, setting, value)).await
        {
            return answer.map(|()| Effect::Applied);
        } else if let Some(agent) = self.agents.get(&target.device) {
            return agent.order(&target.part, setting, Some(value)).await?.into_effect();
        }
        let device = self.device(&target.device)?;
        match &device.driver {
            _ if let Some(writer) = &device.writer => {
                writer.set(&target.part, setting, value).await
            }
            Driver::Tc(switch) => switch.set(&target.part, setting, value).await,
            Driver::Host(host) => host.set(&target.part, setting, value).await,
            Driver::Redis(switch) => switch.set(&target.part, setting, value).await,
            Driver::Gnmi(switch) => switch.sonic.set(&target.part, setting, value).await,
            other => Err(other.cannot()),
        }
    }

    async fn lease(
        &self,
        device: &str,
        changes: &[&Change],
        lasts: Duration,
    ) -> Result<(), DeviceError> {
        if let Some(agent) = self.agents.get(device) {
            return agent.lease(changes, Some(lasts), false).await;
        }
        let writer = self.device(device)?.writer.as_ref();
        writer.ok_or_else(|| DeviceError(NO_LEASES.to_owned()))?.lease(changes, lasts).await
    }

    async fn other_sites(&self) -> OtherSites {
        self.peers.turns().await
    }

    async fn end_lease(&self, device: &str, keep: bool) -> Result<(), DeviceError> {
        if let Some(agent) = self.agents.get(device) {
            return agent.lease(&[], None, keep).await;
        }
        match self.device(device)? {
            Device { writer: Some(writer), .. } => writer.end_lease(keep).await,
            Device { driver: driver @ Driver::Agent, .. } => Err(driver.cannot()),
            _ => Ok(()),
        }
    }
}

impl Device {
    pub(crate) fn new(member: Member, profiles: &Profiles, pace: Pace) -> Result<Self, InputError> {
        Ok(Self {
            driver: Driver::new(&member, profiles, pace)?,
            writer: member.writer.clone().map(CurveWriter::new),
            curves: None.into(),
            describe_every: pace.describe_every,
            member,
            labeller: Mutex::default(),
        })
    }

    pub(crate) async fn read(&self) -> Result<Reading, DeviceError> {
        let Member { name, site, role, algorithm, .. } = &self.member;
        let late = |_| DeviceError(format!("it was still answering after {READING_TIMEOUT:?}"));
        let mut reading =
            timeout(READING_TIMEOUT, self.driver.read(name)).await.map_err(late)??;
        self.add_curves(&mut reading).await;
        let labels = Labels { site: site.clone(), role: role.clone(), algorithm: *algorithm };
        Ok(self.labeller.lock().unwrap_or_else(PoisonError::into_inner).label(reading, labels))
    }

    async fn add_curves(&self, reading: &mut Reading) {
        let Some(writer) = &self.writer else { return };
        let mut known = self.curves.lock().await;
        let current = match known.take().filter(|(_, until)| Instant::now() < *until) {
            Some(current) => current,
            None => (writer.curves().await, Instant::now() + self.describe_every),
        };
        match &known.insert(current).0 {
            Ok(curves) => writer.describe(curves, Arc::make_mut(&mut reading.device)),
            Err(why) => reading.unavailable.push(format!("ECN settings: {why}")),
        }
    }
}

impl Driver {
    fn new(
        member: &Member,
        profiles: &Profiles,
        Pace { interval, describe_every }: Pace,
    ) -> Result<Self, InputError> {
        let host =
            |options| Self::Host(Host::new(Options { describe_every, ..options }, &profiles.local));
        Ok(match member.endpoint.clone() {
            Endpoint::Sysfs(root) => host(Options::tree(root)),
            Endpoint::ThisHost => host(Options::this_machine()),
            Endpoint::Tc => Self::Tc(LinuxSwitch::default()),
            Endpoint::Redis { host, port, global } => {
                let tables = Redis::new(&host, port, member.redis.clone(), global);
                Self::Redis(Sonic::new(tables, &profiles.local, describe_every))
            }
            Endpoint::Gnmi { host, port, security, dialect, save_config } => {
                let client = Arc::new(Client::new(&host, port, security, member.login.clone()));
                Self::Gnmi(Gnmi {
                    is_openconfig: OnceCell::new_with(
                        dialect.map(|dialect| dialect == Dialect::OpenConfig),
                    ),
                    sonic: Sonic::new(
                        SonicTables::new(client.clone(), save_config),
                        &profiles.local,
                        describe_every,
                    ),
                    openconfig: OpenConfig::new(client.clone(), profiles, interval),
                    client,
                })
            }
            Endpoint::Snmp { host, port } => {
                let message = "SNMP needs a community or a user: give `credentials`, or set WEIR_SNMP_COMMUNITY".to_owned();
                let secrets = member.snmp.clone().ok_or(InputError {
                    file: member.name.clone(),
                    line: None,
                    message,
                })?;
                Self::Snmp(Snmp::new(Network::new(host, port, secrets), profiles))
            }
            Endpoint::SavedWalk(file) => {
                Self::SavedWalk(Snmp::new(SavedWalk::parse(&Source::read_lossy(&file)?)?, profiles))
            }
            Endpoint::SavedOutput(tool, file) => Self::SavedOutput(SavedOutput::parse(
                tool,
                &Source::read_lossy(&file)?,
                &profiles.local,
            )?),
            Endpoint::Capture(file) => {
                let tally = File::open(&file)
                    .map_err(|error| format!("cannot be read: {error}"))
                    .and_then(read_capture);
                Self::Capture(tally.map_err(|message| InputError {
                    file: file.display().to_string(),
                    line: None,
                    message,
                })?)
            }
            Endpoint::Tap(tap) => Self::Listener(Listener::new(tap)),
            Endpoint::Agent { .. } => Self::Agent,
        })
    }

    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        match self {
            Self::Host(host) => host.read(name).await,
            Self::Tc(switch) => switch.read(name).await,
            Self::Redis(switch) => switch.read(name).await,
            Self::Gnmi(switch)
                if *switch
                    .is_openconfig
                    .get_or_try_init(|| switch.client.prefers_openconfig())
                    .await? =>
            {
                switch.openconfig.read(name).await
            }
            Self::Gnmi(switch) => switch.sonic.read(name).await,
            Self::Snmp(switch) => switch.read(name).await,
            Self::SavedWalk(switch) => switch.read(name).await,
            Self::SavedOutput(output) => Ok(output.read(name)),
            Self::Capture(tally) => Ok(tally.reading(name, steady_now())),
            Self::Listener(listener) => listener.read(name),
            Self::Agent => Err(self.cannot()),
        }
    }

    fn cannot(&self) -> DeviceError {
        let why = if matches!(self, Self::Agent) {
            "it is reached through its agent, which must be connected to a server: use --server"
        } else {
            "its driver only reads"
        };
        DeviceError(why.to_owned())
    }
}
