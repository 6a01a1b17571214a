//! The traffic to simulate: a list of flows, or jobs that run collectives.

mod collective;
mod flow_list;
mod jobs;

use serde::{Deserialize, Serialize};

pub use self::collective::{Collective, Transfer};
use crate::{
    input::{InputError, Source},
    routes::Routes,
    topology::PortId,
    units::{Bytes, Nanos},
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

/// Steps of computing and then a collective. A step begins when the last has wholly ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// Each host's ranks, by rail. The hosts are in ring order.
    pub hosts: Vec<Vec<PortId>>,
    pub collective: Collective,
    /// The quantity in the size column of nccl-tests.
    pub size: Bytes,
    pub steps: u32,
    pub compute: Nanos,
    /// How many queue pairs share the traffic between two ranks.
    pub queue_pairs: u32,
    pub priority: u8,
    pub start: Nanos,
}

impl Workload {
    /// Reads an HPCC flow list or our YAML, whichever `source` holds.
    pub fn parse(source: &Source, routes: &Routes) -> Result<Self, InputError> {
        Ok(if source.starts_with_number() {
            Self { flows: flow_list::parse(source, routes)?, jobs: Vec::new() }
        } else {
            Self { flows: Vec::new(), jobs: jobs::parse(source, routes)? }
        })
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
