//! Making and listing plans.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use weir_api::{
    Failure,
    plans::{
        ChangeProgress, Persistence, PlanProgress, PlanRequest, Planned, PlannedChange, Plans,
        RoutesRequest,
    },
};
use weir_config::{Access, Config};
use weir_formats::{parse_params, tested::built_in_ranges};
use weir_model::{
    finding::Coverage,
    input::Source,
    params::Params,
    plan::{Change, Plan},
    reading::{KNOBS_NOT_READ, Reading, Silent, Snapshot},
    routes::Routes,
    topology::PortName,
};
use weir_orchestrator::{
    Network,
    pins::{Pinning, Pins},
};
use weir_rollout::{
    AllowedRanges, Approval, Bounds, Entry, Journal, PlanOrigin, Proposal, Request,
    look_into_doubts, propose,
};

use crate::{app::App, expected, fleet};

/// Makes a plan. With a configuration, the plan is saved.
pub fn plan(
    config: Option<&Config>,
    snapshot: &Snapshot,
    request: &PlanRequest,
    actor: &str,
) -> Result<Planned, Failure> {
    let (params, lines) = parse_params(&Source::new(&request.file, &request.params))?;
    let snapshot = &*without_unread_nics(snapshot, &params);
    let topology = config.and_then(|config| config.topology.as_deref());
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
        tested: config.map_or(built_in_ranges(), |config| config.profiles.local.tested_ranges()),
        topology,
        snapshot,
    };
    warnings.extend(ranges.check(&plan)?);
    save(config, snapshot, (plan, warnings), PlanOrigin::of(&params), actor)
}

/// A host counts as silent if a knob that is wanted could not be read. It must not pass for one that has none.
fn without_unread_nics<'a>(snapshot: &'a Snapshot, params: &Params) -> Cow<'a, Snapshot> {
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
    if snapshot.readings.iter().all(|reading| unread(reading).is_none()) {
        return Cow::Borrowed(snapshot);
    }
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
    Cow::Owned(snapshot)
}

/// Host routes that keep flows on these paths.
pub(crate) fn plan_routes(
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
    let mut routes = Routes::new(topology);
    routes.follow(snapshot);
    let (network, max_wave) =
        (Network::new(routes), config.policy.as_ref().and_then(|policy| policy.max_wave));
    let pinning = Pins::new(&network, snapshot, &expected::now(config)?.applied).plan(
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
    let elsewhere = config.into_iter().flat_map(|config| config.sites.others());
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
    let changes =
        numbered(&plan).map(|(change, wave)| PlannedChange { change: change.clone(), wave });
    Ok(Planned {
        id,
        changes: changes.collect(),
        warnings,
        coverage: Coverage::of(snapshot),
        persistence: persistence(&plan, config),
        needs_approval: policy.is_some_and(|policy| policy.approval != Approval::None),
        no_timed_rollback: Vec::from_iter(BTreeSet::from_iter(
            untimed.map(|device| device.name.clone()),
        )),
        origin,
    })
}

/// SONiC's gNMI server saves its whole configuration, and some writers save what they are given. All else holds it in memory.
fn persistence(plan: &Plan, config: Option<&Config>) -> Vec<Persistence> {
    let saves = |name: &String| match config.and_then(|it| it.devices.get(name)?.writer.as_ref()) {
        Some(writer) => [writer.api.saves(), false],
        None => {
            [fleet::written_endpoint(config, name).is_some_and(|it| it.driver.saves_configuration);
                2]
        }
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

/// One plan, or all. The devices are asked about whatever a dead writer left in doubt.
pub(crate) async fn list(app: &App, id: Option<&str>) -> Result<Plans, Failure> {
    let config = &app.config;
    let journal = Journal::open(&config.state_dir)?;
    let ids = id.map_or_else(
        || journal.statuses().map(|all| all.into_iter().map(|(id, _)| id).collect()),
        |id| Ok(vec![id.to_owned()]),
    )?;
    let mut plans = Vec::new();
    for id in ids {
        let mut entry = journal.entry(&id)?;
        if entry.status.is_abandoned() {
            let mut drivers = fleet::for_plan(config, &entry.plan, Access::Read)?;
            drivers.agents = app.agents();
            look_into_doubts(&mut entry, &drivers).await;
        }
        plans.push(progress(entry, &journal)?);
    }
    Ok(Plans { plans, frozen: journal.frozen()? })
}

pub(crate) fn progress(entry: Entry, journal: &Journal) -> Result<PlanProgress, Failure> {
    let steps = numbered(&entry.plan).zip(&entry.steps);
    let changes = steps.map(|((change, wave), step)| ChangeProgress {
        change: change.clone(),
        step: step.clone(),
        wave,
    });
    Ok(PlanProgress {
        changes: changes.collect(),
        origin: journal.origin(&entry.id)?,
        measurements: journal.measurements(&entry.id)?,
        id: entry.id,
        status: entry.status,
        time: entry.time,
        actor: entry.actor,
    })
}
