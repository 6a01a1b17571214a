//! `weir.yaml`: which devices there are, how to reach them, and what may be written.

mod alarms;
mod credentials;
mod expected;
mod group;
mod jobs;
mod loops;
mod receivers;
mod serving;
mod sites;
mod workers;
mod write;
mod writer;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use weir_control::Mode;
use weir_inspection::report::Waivers;
use weir_model::{
    history::Retention,
    input::{InputError, Source, unknown},
    intent::Intent,
    plan::Plan,
    reading::Algorithm,
    routes::Routes,
    selection::Selection,
    topology::{Device, DeviceState, Topology},
    workload::Workload,
    yaml::{self, Located, Text, Version},
};
use weir_paging::Receiver;
use weir_remote::{Profiles, writers};
use weir_rollout::Policy;

use self::jobs::Scheduler;
use self::{
    alarms::Alarming,
    credentials::Credentials,
    group::Group,
    serving::{Keeping, Serve},
    write::Write,
};
pub(crate) use self::{alarms::Schedule, serving::Serving};
use crate::{Drivers, Endpoint, Exit, Failure, Member, Pace, labeller::Labels};

pub struct Config {
    pub topology: Option<Topology>,
    pub state_dir: PathBuf,
    pub profiles: Profiles,
    /// Absent if history is switched off.
    pub retention: Option<Retention>,
    pub(crate) serving: Serving,
    pub(crate) alarming: Alarming,
    pub(crate) tuning: weir_control::tuning::Settings,
    pub(crate) balance: weir_control::balancing::Settings,
    pub(crate) brake: weir_control::brake::Settings,
    pub(crate) repair: weir_control::repair::Settings,
    pub(crate) scheduler: Scheduler,
    /// What runs on the fabric, for the loops that have no flow samples.
    pub(crate) workload: Option<Workload>,
    pub(crate) has_own_profiles: bool,
    pub(crate) sites: sites::Sites,
    workers: Option<Located<workers::Section>>,
    source: Source,
    /// Relative paths are taken from here.
    folder: PathBuf,
    devices: Vec<Listed>,
    /// Those of each group, and then of each target: for its driver, and for its writer.
    credentials: Vec<[Option<Located<Credentials>>; 2]>,
    /// What hosts' NICs are declared to run.
    algorithms: HashMap<String, Algorithm>,
    write: Option<Write>,
    /// Absent without `write`.
    pub policy: Option<Policy>,
    intent: Intent,
    waivers: Option<Located<PathBuf>>,
}

/// Which credentials to use. Commands that only read never open the secret for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

struct Listed {
    device: Device,
    endpoint: Endpoint,
    /// A place in `Config::credentials`.
    credentials: usize,
    writer: Option<writers::Access>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    topology: Option<Located<PathBuf>>,
    device_table: Option<PathBuf>,
    #[serde(default)]
    columns: Vec<Text<weir_inventory::Renaming>>,
    state_dir: Option<PathBuf>,
    serve: Option<Located<Serve>>,
    alarms: Option<Located<alarms::Section>>,
    #[serde(default)]
    schedules: Vec<Located<alarms::GivenSchedule>>,
    history: Option<Located<Keeping>>,
    profiles: Option<Located<PathBuf>>,
    intent: Option<Located<PathBuf>>,
    waivers: Option<Located<PathBuf>>,
    #[serde(default)]
    groups: Vec<Located<Group>>,
    #[serde(default)]
    targets: Vec<Located<Single>>,
    write: Option<Write>,
    tuning: Option<Located<loops::Tuning>>,
    balance: Option<Located<loops::Balance>>,
    brake: Option<Located<loops::Brake>>,
    repair: Option<Located<loops::Repair>>,
    jobs: Option<Located<jobs::Section>>,
    workload: Option<Located<PathBuf>>,
    sites: Option<Located<sites::Section>>,
    workers: Option<Located<workers::Section>>,
}

/// A device that is given its own target, in place of a group's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Single {
    name: Option<String>,
    target: Text<Endpoint>,
    credentials: Option<Located<Credentials>>,
    algorithm: Option<Algorithm>,
}

impl Config {
    /// Checks all but the secrets, which are read only when they are needed.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        let source = Source::read(path)?;
        let file: File = yaml::parse(&source, "`topology:` and `groups:`, or `targets:`")?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let policy = file.write.as_ref().map(|write| write.policy(&source)).transpose()?;
        let blame = |line, error: InputError| {
            if error.line.is_some() { error } else { source.error(line, error) }
        };
        let options = weir_inventory::Options {
            device_table: file.device_table.map(|table| folder.join(table)),
            columns: file.columns.into_iter().map(|Text(renaming)| renaming).collect(),
        };
        let topology = file.topology.map(|Located { line, value }| {
            let imported = weir_inventory::import(&folder.join(value), &options);
            imported.map(|imported| imported.topology).map_err(|error| blame(line, error))
        });
        if let Some(Located { line, value }) =
            file.profiles.as_ref().filter(|p| !folder.join(&p.value).is_dir())
        {
            return Err(source.error(*line, format!("{} is not a folder", value.display())));
        }
        let intent = file.intent.map(|Located { line, value }| {
            Intent::parse(&Source::read(&folder.join(value)).map_err(|error| blame(line, error))?)
        });
        let serving = Serve::settle(file.serve, &source, &folder)?;
        let scheduler = jobs::Section::settle(file.jobs, &source, &folder)?;
        let needs = loops::Needs {
            has_slurm: scheduler.slurm.is_some(),
            interval: serving.interval,
            has_topology: topology.is_some(),
            may_write: policy.is_some(),
        };
        let topology = topology.transpose()?;
        let mut config = Self {
            sites: sites::Sites::settle(
                file.sites,
                &source,
                topology.as_ref(),
                serving.tokens.is_some(),
            )?,
            workers: file.workers,
            tuning: loops::Tuning::settle(file.tuning, &source, needs)?,
            balance: loops::Balance::settle(file.balance, &source, needs)?,
            brake: loops::Brake::settle(file.brake, &source, needs)?,
            repair: loops::Repair::settle(file.repair, &source, needs)?,
            scheduler,
            workload: None,
            algorithms: HashMap::new(),
            topology,
            intent: intent.transpose()?.unwrap_or_default(),
            state_dir: folder.join(file.state_dir.unwrap_or_else(|| "state".into())),
            has_own_profiles: file.profiles.is_some(),
            retention: Keeping::settle(file.history, &source)?,
            alarming: Alarming::default(),
            serving,
            profiles: Profiles::load(file.profiles.map(|p| folder.join(p.value)).as_deref())?,
            source,
            folder,
            devices: Vec::new(),
            credentials: Vec::new(),
            policy,
            write: file.write,
            waivers: file.waivers,
        };
        config.topology.iter().try_for_each(|topology| config.intent.check(topology))?;
        if let Some(Located { line, value }) = file.workload {
            let topology = config
                .topology
                .clone()
                .ok_or_else(|| config.source.error(line, "a `workload` needs a `topology`"))?;
            let jobs = Source::read(&config.folder.join(value))
                .map_err(|error| config.source.error(line, error))?;
            config.workload = Some(Workload::parse(&jobs, &Routes::new(topology.into()))?);
        }
        config.add_groups(file.groups, &file.targets)?;
        config.add_targets(file.targets)?;
        config.devices.retain(|listed| config.sites.owns(&listed.device));
        config.alarming = Alarming::settle(
            file.alarms,
            file.schedules,
            &config.source,
            config.topology.as_ref(),
            config.sites.own.first(),
        )?;
        Ok(config)
    }

    /// Refuses, without `write`.
    pub(crate) fn write_policy(&self) -> Result<&Policy, Failure> {
        let why = format!(
            "{} has no `write`, so Weir only reads: add `write: {{allow: [ecn, dcqcn]}}`",
            self.file()
        );
        self.policy.as_ref().ok_or_else(|| Failure::new(Exit::Refused, why))
    }

    /// Whether each device saves its configuration as it is written.
    pub(crate) fn saving_devices(&self) -> HashMap<&str, bool> {
        let saves = |listed: &Listed| match &listed.writer {
            Some(writer) => writer.api == writers::Api::CumulusNvue,
            None => matches!(listed.endpoint, Endpoint::Gnmi { .. }),
        };
        self.devices.iter().map(|listed| (listed.device.name.as_str(), saves(listed))).collect()
    }

    pub(crate) fn labels(&self, name: &str) -> Labels {
        let (site, role) = self
            .device(name)
            .map(|device| (device.site.clone(), device.role.clone()))
            .unwrap_or_default();
        Labels { site, role, algorithm: self.algorithms.get(name).copied() }
    }

    /// What the loops write through, besides agents: curves for tuning, and ports for repair. Only `auto` opens the secret.
    pub(crate) fn loop_drivers(&self) -> Result<Drivers, InputError> {
        let is_written = |listed: &&Listed| match listed.endpoint {
            _ if listed.writer.is_some() => self.tuning.mode == Mode::Auto,
            Endpoint::Gnmi { .. } | Endpoint::Redis { .. } | Endpoint::Tc => {
                self.repair.mode() == Mode::Auto
            }
            _ => false,
        };
        let members =
            self.devices.iter().filter(is_written).map(|listed| self.member(listed, Access::Write));
        self.writers(members.collect::<Result<_, _>>()?)
    }

    fn writers(&self, members: Vec<Member>) -> Result<Drivers, InputError> {
        Ok(Drivers::new(members, &self.profiles, Pace::ONCE)?
            .with_others(self.scheduler.slurm.clone(), self.peers()))
    }

    /// The file that lists the tokens.
    pub fn tokens_file(&self) -> Option<&Path> {
        self.serving.tokens.as_deref()
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    pub fn members(
        &self,
        selection: &Selection,
        access: Access,
    ) -> Result<Vec<Member>, InputError> {
        let chosen = self.devices.iter().filter(|listed| selection.matches(&listed.device));
        chosen.map(|listed| self.member(listed, access)).collect()
    }

    fn member(&self, listed: &Listed, access: Access) -> Result<Member, InputError> {
        let (Device { name, site, role, .. }, [own, of_writer]) =
            (listed.device.clone(), &self.credentials[listed.credentials]);
        let (algorithm, mut writer) = (self.algorithms.get(&name).copied(), listed.writer.clone());
        let for_writing = self
            .write
            .as_ref()
            .and_then(|write| write.credentials.as_ref())
            .filter(|_| access == Access::Write);
        if let Some((writer, Located { line, value })) =
            writer.as_mut().zip(for_writing.or(of_writer.as_ref()).or(own.as_ref()))
        {
            writer.login = Some(
                value
                    .login(&self.folder)
                    .map_err(|why| self.source.error(*line, format!("for the `writer`, {why}")))?,
            );
        }
        let member = Member {
            name,
            site,
            role,
            endpoint: listed.endpoint.clone(),
            login: None,
            snmp: None,
            algorithm,
            writer,
        };
        self.admit(member, own.as_ref(), access)
    }

    /// Read afresh at each call. Without the key `waivers`, there are none.
    pub fn waivers(&self) -> Result<Waivers, InputError> {
        let Some(Located { line, value }) = &self.waivers else { return Ok(Waivers::default()) };
        let source = Source::read(&self.folder.join(value));
        Waivers::parse(&source.map_err(|error| self.source.error(*line, error))?)
    }

    /// Reads their secrets.
    pub(crate) fn receivers(&self) -> Result<Vec<Receiver>, InputError> {
        self.alarming.connect(&self.source, &self.folder)
    }

    pub fn history_dir(&self) -> PathBuf {
        self.state_dir.join("history")
    }

    /// What the topology says of a device, if it has it.
    pub fn device(&self, name: &str) -> Option<&Device> {
        self.topology.as_ref().and_then(|topology| Some(&topology[topology.find_device(name)?]))
    }

    pub fn require_device(&self, name: &str) -> Result<(), String> {
        self.require_own(name)?;
        let names = self.devices.iter().map(|listed| listed.device.name.as_str());
        if names.clone().any(|known| known == name) {
            Ok(())
        } else {
            Err(format!("{} has no driver for the {}", self.file(), unknown("device", name, names)))
        }
    }

    /// The devices of a plan. One that was given on the command line is named by its target.
    pub fn drivers_for(&self, plan: &Plan, access: Access) -> Result<Drivers, InputError> {
        let names = plan.changes().map(|change| change.target.device.clone()).collect();
        let selection = Selection { names, ..Selection::default() };
        let mut members = self.members(&selection, access)?;
        for endpoint in selection.names.iter().filter_map(|name| name.parse().ok()) {
            members.push(self.admit(Member::at(endpoint)?, None, access)?);
        }
        self.writers(members)
    }

    /// Gives a member its secrets, from `own` unless it is to be written. SNMP is never written.
    fn admit(
        &self,
        mut member: Member,
        own: Option<&Located<Credentials>>,
        access: Access,
    ) -> Result<Member, InputError> {
        let for_writing = self.write.as_ref().and_then(|write| write.credentials.as_ref());
        let is_written =
            access == Access::Write && matches!(member.endpoint, Endpoint::Gnmi { .. });
        if let Some(Located { line, value }) = for_writing.filter(|_| is_written).or(own) {
            value.admit(&mut member, &self.folder).map_err(|why| self.source.error(*line, why))?;
        }
        Ok(member)
    }

    /// The last group that matches a device wins. One that none matches is not polled.
    fn add_groups(
        &mut self,
        groups: Vec<Located<Group>>,
        singles: &[Located<Single>],
    ) -> Result<(), InputError> {
        let Some(first) = groups.first() else { return Ok(()) };
        let no_topology =
            || self.source.error(first.line, "groups choose from a topology: add `topology:`");
        let topology = self.topology.as_ref().ok_or_else(no_topology)?;
        let selections = groups.iter().map(|group| {
            group.value.selection(topology).map_err(|why| self.source.error(group.line, why))
        });
        let selections = selections.collect::<Result<Vec<_>, _>>()?;
        for (id, device) in topology.devices() {
            let is_single =
                singles.iter().any(|single| single.value.name.as_ref() == Some(&device.name));
            let winner = selections.iter().rposition(|selection| selection.matches(device));
            let Some(index) = winner.filter(|_| !is_single && device.state != DeviceState::Planned)
            else {
                continue;
            };
            let endpoint = groups[index].value.endpoint(device).map_err(|why| {
                topology.device_error(
                    id,
                    format!("{why} (for the group at {}:{})", self.file(), groups[index].line),
                )
            })?;
            let (Located { line, value: group }, endpoint) =
                (&groups[index], endpoint.anchored(&self.folder));
            let writer = group.writer.as_ref().map(|writer| writer.access(&endpoint, &self.folder));
            let writer = writer.transpose().map_err(|why| self.source.error(*line, why))?;
            self.algorithms
                .extend(group.algorithm.map(|algorithm| (device.name.clone(), algorithm)));
            self.devices.push(Listed {
                device: device.clone(),
                endpoint,
                credentials: index,
                writer,
            });
        }
        self.credentials.extend(groups.into_iter().map(|Located { value: group, .. }| {
            [group.credentials, group.writer.and_then(|writer| writer.credentials)]
        }));
        Ok(())
    }

    fn add_targets(&mut self, singles: Vec<Located<Single>>) -> Result<(), InputError> {
        for Located {
            line,
            value: Single { name, target: Text(endpoint), credentials, algorithm },
        } in singles
        {
            let name = name.unwrap_or_else(|| endpoint.name());
            if self.devices.iter().any(|listed| listed.device.name == name) {
                return Err(self
                    .source
                    .error(line, format!("`{name}` already has a target: remove one")));
            }
            let device =
                self.device(&name).cloned().unwrap_or_else(|| Device::new(&name, endpoint.kind()));
            if device.kind != endpoint.kind() {
                return Err(self.source.error(
                    line,
                    format!("`{name}` is a {}, and this target is not", device.kind),
                ));
            }
            self.devices.push(Listed {
                device,
                endpoint: endpoint.anchored(&self.folder),
                credentials: self.credentials.len(),
                writer: None,
            });
            self.credentials.push([credentials, None]);
            self.algorithms.extend(algorithm.map(|algorithm| (name, algorithm)));
        }
        Ok(())
    }
}

impl Member {
    /// A device that is given on the command line. Its secrets come from the environment.
    pub fn at(endpoint: Endpoint) -> Result<Self, InputError> {
        let mut member = Self {
            name: endpoint.name(),
            site: None,
            role: None,
            endpoint,
            login: None,
            snmp: None,
            algorithm: None,
            writer: None,
        };
        let admitted = Credentials::from_environment(&member.endpoint)
            .map_or(Ok(()), |given| given.admit(&mut member, Path::new("")));
        admitted
            .map_err(|message| InputError { file: member.name.clone(), line: None, message })
            .map(|()| member)
    }
}
