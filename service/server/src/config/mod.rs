//! `weir.yaml`: which devices there are, how to reach them, and what may be written.

mod alarms;
mod credentials;
mod expected;
mod group;
mod jobs;
mod loops;
mod members;
mod receivers;
mod rules;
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
use weir_inspection::report::Waivers;
use weir_model::{
    history::Retention,
    input::{InputError, Source},
    intent::Intent,
    reading::Algorithm,
    routes::Routes,
    topology::{Device, Topology},
    workload::Workload,
    yaml::{self, Located, Text, Version},
};
use weir_paging::Receiver;
use weir_remote::Profiles;
use weir_rollout::Policy;

use self::{
    alarms::Alarming,
    credentials::Credentials,
    group::Group,
    jobs::Scheduler,
    members::{Listed, Single},
    serving::{Keeping, Serve},
    write::Write,
};
pub(crate) use self::{alarms::Schedule, serving::Serving};
pub use self::{expected::Intended, members::Access, rules::Rules};
use crate::{Exit, Failure};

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
    /// With its file.
    intent: Option<(Intent, Source)>,
    waivers: Option<Located<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    topology: Option<Located<PathBuf>>,
    device_table: Option<PathBuf>,
    port_table: Option<PathBuf>,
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
            port_table: file.port_table.map(|table| folder.join(table)),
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
            let file = Source::read(&folder.join(value)).map_err(|error| blame(line, error))?;
            Intent::parse(&file).map(|intent| (intent, file))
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
            intent: intent.transpose()?,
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
        config.tuning.tested = config.profiles.local.tested_ranges().clone();
        if let Some(((intent, _), topology)) = config.intent.as_ref().zip(config.topology.as_ref())
        {
            intent.check(topology)?;
        }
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

    /// The file that lists the tokens.
    pub fn tokens_file(&self) -> Option<&Path> {
        self.serving.tokens.as_deref()
    }

    pub fn file(&self) -> &str {
        self.source.name()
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
}
