//! Planning and listing changes. The command line and the API both come here, and both
//! show what these return.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
pub use weir_model::finding::Coverage;
use weir_model::{
    input::Source,
    params::Params,
    plan::{Change, Plan},
    reading::{KNOBS_NOT_READ, Reading, Silent, Snapshot, Timestamp},
    routes::Routes,
    tested::TestedRanges,
    topology::PortName,
};
use weir_orchestrator::{
    Network,
    pins::{Pinning, Pins},
};
use weir_rollout::{
    AllowedRanges, Approval, Bounds, Deed, Entry, Journal, Measurement, PlanOrigin, Proposal,
    Request, State, Status, Step, look_into_doubts, propose,
};

use crate::{Access, Config, Drivers, Endpoint, Failure};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    /// The parameters file's name and text.
    pub file: String,
    pub params: String,
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoutesRequest {
    /// Each is the ports by which a flow leaves, from its NIC on. Weir's routes that none of them needs are removed.
    pub paths: Vec<Vec<PortName>>,
}

#[derive(Serialize, Deserialize)]
pub struct Planned {
    /// Absent if nothing was saved.
    pub id: Option<String>,
    pub changes: Vec<InWave>,
    pub warnings: Vec<String>,
    pub coverage: Coverage,
    #[serde(default)]
    pub persistence: Vec<Persistence>,
    #[serde(default)]
    pub needs_approval: bool,
    /// The devices that would not undo a trial by themselves, if Weir died during it.
    #[serde(default)]
    pub no_timed_rollback: Vec<String>,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
}

/// How long a write lasts on some of a plan's devices.
#[derive(Serialize, Deserialize)]
pub struct Persistence {
    pub devices: Vec<String>,
    pub survives_reboot: bool,
    /// The device saves all of its configuration, with whatever other people have left unsaved.
    pub saves_configuration: bool,
}

#[derive(Serialize, Deserialize)]
pub struct InWave {
    #[serde(flatten)]
    pub change: Change,
    pub wave: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Plans {
    pub plans: Vec<Progress>,
    #[serde(default)]
    pub frozen: Option<Deed>,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub id: String,
    pub status: Status,
    pub time: Timestamp,
    pub actor: String,
    pub changes: Vec<WithStep>,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
    /// Oldest first.
    #[serde(default)]
    pub measurements: Vec<Measurement>,
}

#[derive(Serialize, Deserialize)]
pub struct WithStep {
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub step: Step,
    #[serde(default)]
    pub wave: usize,
}

/// With a configuration, the plan is saved.
pub fn plan(
    config: Option<&Config>,
    snapshot: &Snapshot,
    request: &PlanRequest,
    actor: &str,
) -> Result<Planned, Failure> {
    let (params, lines) = Params::parse(&Source::new(&request.file, &request.params))?;
    let snapshot = &without_unread_nics(snapshot, &params);
    let topology = config.and_then(|config| config.topology.as_ref());
    let policy = config.and_then(|config| config.policy.as_ref());
    let Proposal { plan, mut warnings } = propose(&Request {
        params: &params,
        lines: &lines,
        snapshot,
        topology,
        force: request.force,
        max_wave: policy.and_then(|policy| policy.max_wave),
    })?;
    let unbounded = Bounds::default();
    let ranges = AllowedRanges {
        bounds: policy.map_or(&unbounded, |policy| &policy.bounds),
        tested: config
            .map_or(TestedRanges::built_in(), |config| config.profiles.local.tested_ranges()),
        topology,
        snapshot,
    };
    warnings.extend(ranges.check(&plan)?);
    save(config, snapshot, (plan, warnings), PlanOrigin::of(&params), actor)
}

/// A host counts as silent if a knob that is wanted could not be read. It must not pass for one that has none.
fn without_unread_nics(snapshot: &Snapshot, params: &Params) -> Snapshot {
    let unread = |reading: &Reading| {
        let mut lacking = reading.device.ports.iter().filter(|port| {
            let has =
                |knob| port.dcqcn.as_ref().is_some_and(|dcqcn| dcqcn.mlx5.0.contains_key(knob));
            port.vendor_knobs.is_empty()
                && (!params.mlx5.0.keys().all(has)
                    || (port.dcqcn.is_none() && !params.vendor_knobs.is_empty()))
        });
        lacking.find_map(|port| {
            let start = format!("{}: {KNOBS_NOT_READ}", port.name);
            reading.unavailable.iter().find(|why| why.starts_with(&start)).cloned()
        })
    };
    let mut snapshot = snapshot.clone();
    snapshot.readings.retain(|reading| {
        let Some(error) = unread(reading) else { return true };
        snapshot.silent.push(Silent {
            name: reading.device.name.clone(),
            kind: reading.device.kind,
            error,
        });
        false
    });
    snapshot
}

/// Host routes that keep flows on these paths.
pub fn plan_routes(
    config: &Config,
    snapshot: &Snapshot,
    request: &RoutesRequest,
    actor: &str,
) -> Result<Planned, Failure> {
    let topology = config
        .topology
        .clone()
        .ok_or_else(|| Failure::usage(format!("{} has no `topology`", config.file())))?;
    let find = |name: &PortName| {
        topology
            .find_port(&name.device, &name.port)
            .ok_or_else(|| Failure::usage(format!("the topology has no port {name}")))
    };
    let paths = request
        .paths
        .iter()
        .map(|path| path.iter().map(find).collect())
        .collect::<Result<Vec<Vec<_>>, _>>()?;
    let mut routes = Routes::new(topology.into());
    routes.follow(snapshot);
    let (network, max_wave) =
        (Network::new(routes), config.policy.as_ref().and_then(|policy| policy.max_wave));
    let pinning = Pins::new(&network, snapshot, &config.expected()?.applied).plan(
        &paths,
        "placed by `weir balance`",
        max_wave,
    );
    let Pinning { plan, warnings } = pinning.map_err(Failure::usage)?;
    save(Some(config), snapshot, (plan, warnings), None, actor)
}

fn save(
    config: Option<&Config>,
    snapshot: &Snapshot,
    (plan, mut warnings): (Plan, Vec<String>),
    origin: Option<PlanOrigin>,
    actor: &str,
) -> Result<Planned, Failure> {
    let policy = config.and_then(|config| config.policy.as_ref());
    let elsewhere = config.into_iter().flat_map(Config::other_sites);
    warnings.extend(
        elsewhere.map(|site| format!("site {site} is left out: its own server plans for it")),
    );
    // It is saved all the same, since it may be meant for export.
    warnings.extend(
        policy
            .and_then(|policy| policy.objection(&plan))
            .map(|why| format!("`apply` will refuse it: {why}")),
    );
    let store = |config: &Config| {
        let mut journal = Journal::open(&config.state_dir)?;
        let id = journal.propose(&plan, actor)?;
        origin.iter().try_for_each(|origin| journal.set_origin(&id, origin)).map(|()| id)
    };
    let id = config.filter(|_| !plan.is_empty()).map(store).transpose()?;
    let changed: BTreeSet<&String> = plan.changes().map(|change| &change.target.device).collect();
    let untimed = (snapshot.readings.iter().map(|reading| &reading.device))
        .filter(|device| !device.undoes_itself && changed.contains(&device.name));
    let changes = numbered(&plan).map(|(change, wave)| InWave { change: change.clone(), wave });
    Ok(Planned {
        id,
        changes: changes.collect(),
        warnings,
        coverage: Coverage::of(snapshot),
        persistence: persistence(&plan, config),
        needs_approval: policy.is_some_and(|policy| policy.approval != Approval::None),
        no_timed_rollback: untimed.map(|device| device.name.clone()).collect(),
        origin,
    })
}

/// SONiC's gNMI server saves its whole configuration, and some writers save what they are given. All else holds it in memory.
fn persistence(plan: &Plan, config: Option<&Config>) -> Vec<Persistence> {
    let listed = config.map(Config::saving_devices).unwrap_or_default();
    let saves = |name: &String| {
        let by_target = || [matches!(name.parse(), Ok(Endpoint::Gnmi { .. })); 2];
        listed.get(name.as_str()).copied().unwrap_or_else(by_target)
    };
    let names: BTreeSet<&String> = plan.changes().map(|change| &change.target.device).collect();
    let mut kinds: BTreeMap<[bool; 2], Vec<String>> = BTreeMap::new();
    names.into_iter().for_each(|name| kinds.entry(saves(name)).or_default().push(name.clone()));
    let kinds = kinds.into_iter().rev().map(|([survives_reboot, saves_configuration], devices)| {
        Persistence { devices, survives_reboot, saves_configuration }
    });
    kinds.collect()
}

/// Each change with its wave, from 1.
fn numbered(plan: &Plan) -> impl Iterator<Item = (&Change, usize)> {
    plan.waves()
        .iter()
        .zip(1..)
        .flat_map(|(changes, wave)| changes.iter().map(move |change| (change, wave)))
}

fn from_numbered<'a>(changes: impl Iterator<Item = (&'a Change, usize)>) -> Plan {
    let changes: Vec<_> = changes.collect();
    let waves = changes.chunk_by(|a, b| a.1 == b.1);
    Plan::new(waves.map(|wave| wave.iter().map(|placed| placed.0.clone()).collect()).collect())
}

/// One plan, or all. The devices are asked about whatever a dead writer left in doubt.
pub async fn list(
    config: &Config,
    connect: impl Fn(Drivers) -> Drivers,
    id: Option<&str>,
) -> Result<Plans, Failure> {
    let journal = Journal::open(&config.state_dir)?;
    let ids = id.map_or_else(
        || journal.statuses().map(|all| all.into_iter().map(|(id, _)| id).collect()),
        |id| Ok(vec![id.to_owned()]),
    )?;
    let mut plans = Vec::new();
    for id in ids {
        let mut entry = journal.entry(&id)?;
        if entry.status.is_abandoned() {
            let drivers = connect(config.drivers_for(&entry.plan, Access::Read)?);
            look_into_doubts(&mut entry, &drivers).await;
        }
        plans.push(Progress::new(entry, &journal)?);
    }
    Ok(Plans { plans, frozen: journal.frozen()? })
}

impl Planned {
    pub fn plan(&self) -> Plan {
        from_numbered(self.changes.iter().map(|placed| (&placed.change, placed.wave)))
    }
}

impl Progress {
    pub(crate) fn new(entry: Entry, journal: &Journal) -> Result<Self, Failure> {
        let steps = numbered(&entry.plan).zip(&entry.steps);
        let changes = steps.map(|((change, wave), step)| WithStep {
            change: change.clone(),
            step: step.clone(),
            wave,
        });
        Ok(Self {
            changes: changes.collect(),
            origin: journal.origin(&entry.id)?,
            measurements: journal.measurements(&entry.id)?,
            id: entry.id,
            status: entry.status,
            time: entry.time,
            actor: entry.actor,
        })
    }

    pub fn plan(&self) -> Plan {
        from_numbered(self.changes.iter().map(|placed| (&placed.change, placed.wave)))
    }

    pub fn count(&self, state: State) -> usize {
        self.changes.iter().filter(|change| change.step.state == state).count()
    }
}
