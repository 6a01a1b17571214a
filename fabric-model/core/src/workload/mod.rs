//! The traffic to simulate: flows, and jobs that run collectives.

mod arrivals;
mod collective;
mod flow_list;
mod jobs;
mod parallelism;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::collective::{Algorithm, Collective, Group, Phase, Transfer};
use crate::{
    hostlist::Hostlist,
    input::{InputError, Source},
    reading::Timestamp,
    routes::Routes,
    topology::PortId,
    units::{Bytes, Nanos},
    yaml::{self, Located, Version, Words},
};

/// Ethernet has eight priorities.
pub const PRIORITIES: usize = 8;
/// The priority that RoCE usually runs in.
pub const ROCE_PRIORITY: u8 = 3;

/// The most flows, or queue pairs of all jobs together, in one workload.
const MAX_CONNECTIONS: usize = 4_000_000;
const MAX_SIZE: Bytes = Bytes(1 << 40);
const MAX_START: Nanos = Nanos::seconds(86_400);

/// Traffic between the NICs of one topology. Every pair in it has a route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub flows: Vec<Flow>,
    pub jobs: Vec<Job>,
}

/// One message on a queue pair of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub from: PortId,
    pub to: PortId,
    pub priority: u8,
    pub destination_port: u16,
    pub size: Bytes,
    pub start: Nanos,
}

/// Steps of computing and then communicating. Each phase and step begins when the last has wholly ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub phases: Vec<Phase>,
    pub steps: u32,
    pub compute: Nanos,
    pub priority: u8,
    pub start: Nanos,
    /// In the order of their ranks, which fill one stage of the pipeline after another.
    #[serde(default)]
    pub hosts: Group,
    #[serde(default)]
    pub stages: usize,
}

/// A step that a running job says it has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct StepReport {
    pub job: String,
    pub hosts: Vec<String>,
    pub ended: Timestamp,
    pub took: Nanos,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    #[serde(default)]
    jobs: Vec<Located<jobs::Entry>>,
    #[serde(default)]
    arrivals: Vec<Located<arrivals::Entry>>,
}

impl Workload {
    /// Reads an HPCC flow list or our YAML, whichever `source` holds.
    pub fn parse(source: &Source, routes: &Routes) -> Result<Self, InputError> {
        if source.starts_with_number() {
            return Ok(Self { flows: flow_list::parse(source, routes)?, jobs: Vec::new() });
        }
        let file: File =
            yaml::parse(source, "`jobs:` or `arrivals:`, or a count and a list of flows")?;
        if file.jobs.is_empty() && file.arrivals.is_empty() {
            return Err(source.error(1, "the workload has no jobs"));
        }
        let (mut workload, mut names, mut room) =
            (Self::default(), HashSet::new(), MAX_CONNECTIONS);
        for Located { line, value: entry } in file.jobs {
            let name = entry.name.clone();
            let here = |why: String| source.error(line, format!("job {name}: {why}"));
            if !names.insert(name.clone()) {
                return Err(here("another job has this name".into()));
            }
            let job = entry.into_job(routes).map_err(here)?;
            for phase in &job.phases {
                let too_many =
                    || here(format!("the jobs need more than {MAX_CONNECTIONS} queue pairs"));
                room = room.checked_sub(phase.connection_count()).ok_or_else(too_many)?;
                for transfer in phase.transfers() {
                    check_route(routes, transfer.from, transfer.to).map_err(here)?;
                }
            }
            workload.jobs.push(job);
        }
        for (Located { line, value: entry }, seed) in file.arrivals.into_iter().zip(1..) {
            let flows = entry.draw(routes, seed, room - workload.flows.len());
            workload.flows.extend(flows.map_err(|why| source.error(line, why))?);
        }
        Ok(workload)
    }
}

impl Job {
    /// The same job, with its own hosts in another order.
    pub fn on(&self, hosts: Group) -> Self {
        let successors: HashMap<PortId, PortId> =
            self.hosts.concat().into_iter().zip(hosts.concat()).collect();
        let mut moved = Self { hosts, ..self.clone() };
        for nic in moved.phases.iter_mut().flat_map(|phase| &mut phase.groups).flatten().flatten() {
            *nic = successors.get(nic).copied().unwrap_or(*nic);
        }
        moved
    }
}

impl Flow {
    /// In the RoCE priority, from time zero.
    pub fn new(from: PortId, to: PortId, size: Bytes) -> Self {
        Self { from, to, priority: ROCE_PRIORITY, destination_port: 4791, size, start: Nanos(0) }
    }
}

/// What flows and jobs must both satisfy.
fn check_traffic(size: Bytes, priority: u8, start: Nanos) -> Result<(), String> {
    if size.0 == 0 || size > MAX_SIZE {
        Err(format!("a size of {size} is outside 1B to {MAX_SIZE}"))
    } else if usize::from(priority) >= PRIORITIES {
        Err(format!("there is no priority {priority}: use 0 to 7"))
    } else if start > MAX_START {
        Err(format!("a start at {start} is later than the limit of {MAX_START}"))
    } else {
        Ok(())
    }
}

fn check_route(routes: &Routes, from: PortId, to: PortId) -> Result<(), String> {
    if routes.connects(from, to) {
        return Ok(());
    }
    let [from, to] = [from, to].map(|nic| routes.topology().name_of(nic));
    Err(format!("{to} is unreachable from {from}: no chain of switches joins them in the topology"))
}

/// The ports of a host that traffic can use.
fn nics_of<'a>(routes: &'a Routes, name: &str) -> Result<&'a [PortId], String> {
    let topology = routes.topology();
    match topology.ports_of(topology.require_device(name)?) {
        [] => Err(format!("host {name} is unreachable: it has no link in the topology")),
        [port, ..] if !topology.is_nic(*port) => Err(format!("{name} is a switch, not a host")),
        nics => Ok(nics),
    }
}

/// Each host's NICs on these rails, by rail. There is at least one of each.
fn hosts_named(routes: &Routes, hostlists: &Words, rails: Option<&[u16]>) -> Result<Group, String> {
    let Hostlist(names) = hostlists.0.join(",").parse()?;
    let rail = |nic: &PortId| routes.topology().nic(*nic).map_or(0, |nic| nic.rail);
    let mut seen = HashSet::new();
    let host = |name: &String| {
        if !seen.insert(name.clone()) {
            return Err(format!("host {name} is listed twice"));
        }
        let mut nics = nics_of(routes, name)?.to_vec();
        nics.retain(|nic| rails.is_none_or(|rails| rails.contains(&rail(nic))));
        nics.sort_by_key(rail);
        if nics.is_empty() {
            Err(format!("host {name} has no NIC on the rails given"))
        } else {
            Ok(nics)
        }
    };
    if names.is_empty() {
        Err("no host is named".to_owned())
    } else {
        names.iter().map(host).collect()
    }
}
