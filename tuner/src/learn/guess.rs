//! The jobs that a cohort might be running, written as a workload file would have them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use weir_formats::yaml::scalar;
use weir_model::{
    topology::{DeviceId, PortId, Topology},
    units::{Bytes, Nanos},
};

use super::{
    Cohort, Measure, Window,
    agreement::evenness,
    cohorts::{is_well_sampled, leaf, rail},
};

/// Traffic is simulated whole up to so many NICs and bits a second. Beyond, each cohort keeps its share of them.
const MAX_NICS: usize = 128;
const MAX_TRAFFIC: f64 = 3e12;
const MAX_COHORTS: usize = 6;
/// A full frame over its payload.
const FRAMING: f64 = 1.015;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Guess {
    pub(super) cohort: Cohort,
    pub(super) shape: Shape,
    /// What each NIC sends in a step.
    pub(super) burst: Bytes,
    /// How long its step would keep the busiest NIC busy.
    pub(super) burst_time: Nanos,
    pub(super) compute: Nanos,
    /// The bounds on the share of its time that it was seen to be idle.
    pub(super) idle: RangeInclusive<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Ring { queue_pairs: u32 },
    AllToAll,
    HalvingDoubling,
    Gather { queue_pairs: u32 },
}

/// The most congested cohorts, each cut down to whole leaves, since those keep the load on their uplinks.
pub(super) fn sample(
    topology: &Topology,
    window: &Window,
    mut cohorts: Vec<Cohort>,
) -> Vec<Cohort> {
    let congestion = |nics: &mut dyn Iterator<Item = PortId>| -> u64 {
        let signs = [Measure::Cnps, Measure::Marks, Measure::PauseFrames];
        let ends = nics.flat_map(|nic| [nic, nic.peer()]);
        ends.flat_map(|end| signs.map(|sign| window.mean(end, sign).unwrap_or(0.0))).sum::<f64>()
            as u64
    };
    cohorts.sort_by_cached_key(|cohort| std::cmp::Reverse(congestion(&mut cohort.nics())));
    cohorts.truncate(MAX_COHORTS);
    let first_leaf = |nics: &[PortId]| leaf(topology, nics[0]);
    let of_leaf = |leaf: DeviceId| congestion(&mut topology.ports_of(leaf).iter().copied());
    let nics: usize = cohorts.iter().map(|cohort| cohort.senders().count()).sum();
    let traffic: f64 = cohorts.iter().map(Cohort::total_bps).sum();
    let share = (MAX_NICS as f64 / nics as f64).min(MAX_TRAFFIC / traffic);
    for cohort in cohorts.iter_mut().filter(|_| share < 1.0) {
        let wanted = (share * cohort.senders().count() as f64) as usize;
        cohort.hosts.iter_mut().for_each(|nics| nics.truncate(1));
        let mut leaves: Vec<_> = by_leaf(topology, &cohort.hosts).into_values().collect();
        leaves.sort_by_cached_key(|hosts| std::cmp::Reverse(of_leaf(first_leaf(&hosts[0]))));
        let (all, kept) = (cohort.hosts.len(), (wanted / leaves[0].len()).max(2));
        cohort.hosts = leaves.into_iter().take(kept).flatten().collect();
        cohort.storage.truncate((cohort.storage.len() * cohort.hosts.len()).div_ceil(all));
    }
    cohorts
}

fn by_leaf(topology: &Topology, hosts: &[Vec<PortId>]) -> BTreeMap<DeviceId, Vec<Vec<PortId>>> {
    let mut leaves: BTreeMap<_, Vec<_>> = BTreeMap::new();
    hosts
        .iter()
        .for_each(|nics| leaves.entry(leaf(topology, nics[0])).or_default().push(nics.clone()));
    leaves
}

/// The shapes that the window leaves open, the likeliest first. It also puts the hosts in the order of their ring.
pub(super) fn shapes(topology: &Topology, window: &Window, cohort: &mut Cohort) -> Vec<Shape> {
    let peers = |from: PortId| window.flows.range((from, PortId(0))..=(from, PortId(u32::MAX)));
    let is_sampled = is_well_sampled(topology, window);
    let most_pairs = cohort.senders().flat_map(peers).map(|(_, pairs)| pairs.len() as u32).max();
    let queue_pairs =
        most_pairs.filter(|_| is_sampled).map_or(vec![2, 1, 4], |seen| vec![seen.min(16)]);
    if !cohort.storage.is_empty() {
        return queue_pairs.into_iter().map(|queue_pairs| Shape::Gather { queue_pairs }).collect();
    }
    let rings = queue_pairs.into_iter().map(|queue_pairs| Shape::Ring { queue_pairs });
    let next = |nics: &Vec<PortId>| {
        let to = Some(peers(nics[0])).filter(|peers| peers.clone().count() == 1)?.next()?.0.1;
        cohort.hosts.iter().find(|nics| nics[0] == to).cloned()
    };
    let ring: Vec<_> = std::iter::successors(Some(cohort.hosts[0].clone()), next)
        .take(cohort.hosts.len())
        .collect();
    if is_sampled && BTreeSet::from_iter(&ring).len() == cohort.hosts.len() {
        (cohort.hosts, cohort.is_ordered) = (ring, true);
        return rings.collect();
    }
    let hosts = cohort.hosts.len();
    let halving = (hosts > 2 && hosts.is_power_of_two()).then_some(Shape::HalvingDoubling);
    if is_sampled && cohort.senders().all(|nic| peers(nic).count() > 4) {
        return [Shape::AllToAll].into_iter().chain(halving).collect();
    }
    cohort.hosts = in_ring_order(topology, window, &cohort.hosts);
    let is_even = evenness(cohort, window).is_some_and(|share| share > 0.3);
    let mut shapes: Vec<Shape> = rings.chain(halving).collect();
    shapes.insert(if is_even { 0 } else { shapes.len() }, Shape::AllToAll);
    shapes
}

/// A ring that leaves each leaf as often as the load on the uplinks says.
fn in_ring_order(topology: &Topology, window: &Window, hosts: &[Vec<PortId>]) -> Vec<Vec<PortId>> {
    let leaves = by_leaf(topology, hosts);
    let (mut from_hosts, mut upward) = (0.0, 0.0);
    for &port in leaves.keys().flat_map(|&leaf| topology.ports_of(leaf)) {
        let sent = |port| window.mean(port, Measure::Bits).unwrap_or(0.0);
        if topology.is_nic(port.peer()) {
            from_hosts += sent(port.peer())
        } else {
            upward += sent(port)
        }
    }
    let in_a_row = (from_hosts / upward.max(1.0)).round().max(1.0) as usize;
    let mut visits: Vec<_> =
        leaves.values().flat_map(|hosts| hosts.chunks(in_a_row).enumerate()).collect();
    visits.sort_by_key(|&(lap, _)| lap);
    visits.into_iter().flat_map(|(_, hosts)| hosts.to_vec()).collect()
}

impl Guess {
    /// The step time at which its NICs send what they were seen to.
    pub(super) fn period(&self) -> Nanos {
        Nanos((8e9 * FRAMING * self.burst.0 as f64 / self.cohort.bps) as u64)
    }

    /// How much of the period it sends for, as far as is known before a run.
    pub(super) fn sending(&self) -> Nanos {
        let idle = (self.idle.start() + self.idle.end().min(self.idle.start() + 0.5)) / 2.0;
        Nanos(((1.0 - idle) * self.period().0 as f64) as u64)
    }

    pub(super) fn has_unknown_order(&self) -> bool {
        matches!(self.shape, Shape::Ring { .. } | Shape::HalvingDoubling) && !self.cohort.is_ordered
    }

    /// The guess as a line of `jobs`.
    pub(super) fn to_yaml(&self, topology: &Topology, name: &str, steps: u64) -> String {
        let Cohort { hosts, storage, .. } = &self.cohort;
        let names = |hosts: &[Vec<PortId>]| {
            let names = hosts.iter().map(|nics| topology.device_of(nics[0]).name.as_str());
            scalar(&names.collect::<Vec<_>>().join(","))
        };
        let (count, rails) = (hosts.len() as u64, hosts[0].len() as u64);
        let (collective, size) = match self.shape {
            Shape::Ring { queue_pairs } => (
                format!("all-reduce, queue_pairs: {queue_pairs}"),
                self.burst.0 * rails * count / (2 * count - 2),
            ),
            Shape::HalvingDoubling => (
                "all-reduce, algorithm: halving-doubling".to_owned(),
                self.burst.0 * rails * count / (2 * count - 2),
            ),
            Shape::AllToAll => ("all-to-all".to_owned(), self.burst.0 * count / (count - 1)),
            Shape::Gather { queue_pairs } => (
                format!("checkpoint, storage: {}, queue_pairs: {queue_pairs}", names(storage)),
                self.burst.0 * rails * count,
            ),
        };
        let rails: Vec<u16> = hosts[0].iter().map(|&nic| rail(topology, nic)).collect();
        format!(
            "  - {{name: {name}, hosts: {}, rails: {rails:?}, collective: {collective}, size: {}KB, compute: {}us, steps: {steps}}}\n",
            names(hosts),
            size.div_ceil(1000),
            self.compute.0 / 1000,
        )
    }
}
