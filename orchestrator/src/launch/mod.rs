//! What can be chosen as a job starts, on any equipment: the order of its hosts, its queue pairs, and when it begins.

mod choice;
mod files;
mod offsets;

use serde::Serialize;
use weir_model::{
    hostlist::natural_order,
    topology::PortId,
    units::{Bytes, Nanos},
    workload::{Collective, Group, Job, Workload},
};

use crate::{Demand, Hashing, Network, bound::lower_bounds};

pub use self::choice::{Choice, choose};

const QUEUE_PAIRS: [u32; 5] = [1, 2, 4, 8, 16];
/// More queue pairs cost the NIC's cache, so the fewest are taken that come this near the best.
const NEAR_ENOUGH: f64 = 1.1;
/// More are not weighed.
const MAX_FLOWS: usize = 100_000;

#[derive(Clone, Debug, Serialize)]
pub struct Launch {
    pub name: String,
    /// In the order of their ranks.
    pub hosts: Vec<String>,
    pub is_reordered: bool,
    pub ranks_on_a_host: usize,
    /// What its step puts on links between switches, and on long-haul links: as given, and in this order.
    pub fabric_bytes: [Bytes; 2],
    pub long_haul_bytes: [Bytes; 2],
    /// For a job with a pipeline at several sites: the dimension that crosses between them.
    pub crossing: Option<&'static str>,
    /// For plain hashing.
    pub queue_pairs: u32,
    #[serde(rename = "start_offset_ns")]
    pub offset: Nanos,
}

/// Advises on each job's launch, and gives the workload as it would then be.
pub fn advise(network: &Network, workload: &Workload, seed: u64) -> (Vec<Launch>, Workload) {
    let (mut launches, mut jobs): (Vec<_>, Vec<_>) =
        workload.jobs.iter().map(|job| advise_one(network, job, seed)).unzip();
    let offsets = offsets::stagger(network, &jobs);
    for ((launch, job), offset) in launches.iter_mut().zip(&mut jobs).zip(offsets) {
        (launch.offset, job.start) = (offset, Nanos(job.start.0 + offset.0));
    }
    (launches, Workload { flows: workload.flows.clone(), jobs })
}

/// The job with its hosts in the order that asks least of the long links, and then of the fabric.
pub fn reordered(network: &Network, job: &Job) -> (Job, Option<&'static str>) {
    if job.phases.iter().any(|phase| phase.collective == Collective::Checkpoint) {
        return (job.clone(), None);
    }
    let (nearby, sites) = by_place(network, &job.hosts);
    let spans = job.stages > 1 && sites.len() > 1;
    let by_data = (spans && nearby.len().is_multiple_of(job.stages))
        .then(|| with_whole_pipelines(&nearby, &sites, job.stages));
    let orders = [
        (Some(job.hosts.clone()), None),
        (Some(nearby), Some("pipeline")),
        (by_data, Some("data")),
    ];
    let mut rivals: Vec<_> = orders
        .into_iter()
        .filter_map(|(hosts, crossing)| Some((job.on(hosts?), crossing.filter(|_| spans))))
        .collect();
    rivals.retain(|(job, _)| {
        demands(job).iter().all(|demand| network.connects(demand.from, demand.to))
    });
    let scored = rivals.into_iter().map(|(job, crossing)| (traffic(network, &job), crossing, job));
    let scored: Vec<_> = scored.collect();
    let least = scored.iter().map(|(traffic, ..)| *traffic).min();
    let mut best = scored.into_iter().filter(|(traffic, ..)| Some(*traffic) == least);
    let first = best.next().map_or((job.clone(), None), |(_, crossing, job)| (job, crossing));
    (first.0, first.1.or(best.next().and_then(|(_, crossing, _)| crossing)))
}

fn advise_one(network: &Network, given: &Job, seed: u64) -> (Launch, Job) {
    let (mut job, crossing) = reordered(network, given);
    let ([old_long, old_fabric], [long, fabric]) =
        (traffic(network, given), traffic(network, &job));
    let queue_pairs = fewest_queue_pairs(network, &job, seed);
    job.phases.iter_mut().for_each(|phase| phase.queue_pairs = queue_pairs);
    let launch = Launch {
        name: job.name.clone(),
        hosts: job
            .hosts
            .iter()
            .map(|nics| network.topology().device_of(nics[0]).name.clone())
            .collect(),
        is_reordered: job.hosts != given.hosts,
        ranks_on_a_host: job.hosts[0].len(),
        fabric_bytes: [old_fabric, fabric],
        long_haul_bytes: [old_long, long],
        crossing,
        queue_pairs,
        offset: Nanos(0),
    };
    (launch, job)
}

/// Site by site, pod by pod and leaf by leaf, so that a ring enters each once. Also gives how many each site has.
fn by_place(network: &Network, hosts: &Group) -> (Group, Vec<usize>) {
    let (place, mut hosts) = (places(network), hosts.clone());
    hosts.sort_by_cached_key(|nics| {
        (place(nics[0]), natural_order(&network.topology().device_of(nics[0]).name))
    });
    let sites = hosts.chunk_by(|a, b| place(a[0])[0] == place(b[0])[0]).map(<[_]>::len).collect();
    (hosts, sites)
}

/// Gives numbers for a NIC's site, pod and leaf.
fn places(network: &Network) -> impl Fn(PortId) -> [usize; 3] {
    let topology = network.topology();
    let is_low = |port: PortId| {
        network.is_fabric(port)
            && network.tier(network.at(port)).max(network.tier(network.beyond(port))) <= 2
    };
    let (halls, pods) = (
        topology.halls(),
        topology.parts(|port| is_low(port) && !topology.link_of(port).long_haul),
    );
    move |nic| {
        let leaf = topology[nic.peer()].device.0 as usize;
        [halls[leaf], pods[leaf], leaf]
    }
}

/// Each site takes a part of every stage, so that pipelines stay whole and the data-parallel rings cross.
fn with_whole_pipelines(nearby: &Group, sites: &[usize], stages: usize) -> Group {
    let in_a_stage = nearby.len() / stages;
    let mut places: Vec<usize> = (0..nearby.len()).collect();
    places.sort_by_key(|place| (place % in_a_stage, place / in_a_stage));
    let mut rest = &mut places[..];
    for &count in sites {
        let (of_site, later) = rest.split_at_mut(count);
        of_site.sort_unstable();
        rest = later;
    }
    let mut placed: Vec<_> = places.into_iter().zip(nearby.iter().cloned()).collect();
    placed.sort();
    placed.into_iter().map(|(_, host)| host).collect()
}

fn demands(job: &Job) -> Vec<Demand> {
    job.phases.iter().flat_map(|phase| Demand::of_phase(phase, 0)).collect()
}

/// Bytes on long-haul links, and on all links between switches. Shortest paths are alike in both.
fn traffic(network: &Network, job: &Job) -> [Bytes; 2] {
    let mut totals = [Bytes(0); 2];
    for Demand { from, to, size, .. } in demands(job) {
        for port in
            network.hashed_path(from, to, |_| 0).into_iter().filter(|&port| network.is_fabric(port))
        {
            let is_long = network.topology().link_of(port).long_haul;
            totals[usize::from(!is_long)..]
                .iter_mut()
                .for_each(|total| total.0 = total.0.saturating_add(size.0));
        }
    }
    totals
}

fn fewest_queue_pairs(network: &Network, job: &Job, seed: u64) -> u32 {
    let (given, flows) = (job.phases[0].queue_pairs, demands(job));
    let bound = lower_bounds(network, &flows).0;
    let mut peaks = Vec::new();
    for count in QUEUE_PAIRS
        .into_iter()
        .take_while(|&count| flows.len() * count as usize <= MAX_FLOWS * given as usize)
    {
        let mut split = job.clone();
        split.phases.iter_mut().for_each(|phase| phase.queue_pairs = count);
        let peak = Hashing::of(network, &demands(&split), seed).nanos;
        peaks.push((count, peak));
        if peak <= bound {
            break;
        }
    }
    let best = peaks.iter().map(|&(_, peak)| peak).fold(f64::INFINITY, f64::min);
    peaks
        .into_iter()
        .find(|&(_, peak)| peak <= NEAR_ENOUGH * best)
        .map_or(given, |(count, _)| count)
}
