//! The least time for which the busiest link can be busy. Each flow must cross one link of a cut,
//! whole: 17 equal flows on 16 links put two on one.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
};

use weir_model::topology::PortId;

use crate::{Demand, Network, network::Switch};

/// A flow between two leaves, and its bytes.
type Crossing = (Switch, Switch, f64);

/// Lower bounds on the busiest link's time, in nanoseconds: over all links, and over those between switches.
pub(crate) fn lower_bounds(network: &Network, demands: &[Demand]) -> (f64, f64) {
    let mut at_nics = vec![0.0; network.topology().ports().len()];
    for (demand, port) in
        demands.iter().flat_map(|demand| [(demand, demand.from), (demand, demand.to.peer())])
    {
        let is_counted = port != demand.from && demand.from == demand.to.peer();
        at_nics[port.index()] +=
            if is_counted { 0.0 } else { demand.size.0 as f64 * network.nanos_a_byte(port) };
    }
    let crossing = |demand: &Demand| {
        network.leaves(demand.from, demand.to).map(|(from, to)| (from, to, demand.size.0 as f64))
    };
    let mut flows: Vec<Crossing> =
        demands.iter().filter_map(crossing).filter(|(from, to, _)| from != to).collect();
    flows.sort_unstable_by(|a, b| b.2.total_cmp(&a.2));
    let of_regions =
        regions(network).into_iter().map(|regions| at_borders(network, &flows, &regions));
    let of_fabric = of_regions.fold(between_leaves(network, &flows), f64::max);
    (at_nics.into_iter().fold(of_fabric, f64::max), of_fabric)
}

/// Ways to divide the switches: into leaves, into pods and so on up the tiers, and into halls.
fn regions(network: &Network) -> Vec<Vec<usize>> {
    let (topology, switches) = (network.topology(), network.switches());
    let tiers: BTreeSet<u32> = (0..switches.len()).map(|switch| network.tier(switch)).collect();
    let up_to = |tier: u32| {
        let is_within = |port: PortId| {
            network.is_fabric(port)
                && network.tier(network.at(port)).max(network.tier(network.beyond(port))) <= tier
        };
        topology.parts(|port| is_within(port) && !topology.link_of(port).long_haul)
    };
    let alone = (0..topology.devices().len()).collect();
    let by_device = [alone].into_iter().chain(tiers.into_iter().take(8).map(up_to));
    let mut regions: Vec<Vec<usize>> = by_device
        .map(|parts: Vec<usize>| switches.iter().map(|switch| parts[switch.0 as usize]).collect())
        .collect();
    regions.dedup();
    regions
}

fn at_borders(network: &Network, flows: &[Crossing], regions: &[usize]) -> f64 {
    // For each region: its links to others, and the flows that leave and that enter it.
    let mut borders =
        vec![(Vec::new(), [Vec::new(), Vec::new()]); network.topology().devices().len()];
    for (switch, &region) in regions.iter().enumerate() {
        borders[region].0.extend(
            network.exits(switch).iter().filter(|&&port| regions[network.beyond(port)] != region),
        );
    }
    for &(from, to, bytes) in flows.iter().filter(|&&(from, to, _)| regions[from] != regions[to]) {
        borders[regions[from]].1[0].push(bytes);
        borders[regions[to]].1[1].push(bytes);
    }
    borders
        .iter()
        .flat_map(|(links, ways)| ways.iter().map(|sizes| across(network, links, sizes)))
        .fold(0.0, f64::max)
}

/// Where links are down, two leaves have fewer ways to each other than either has uplinks.
fn between_leaves(network: &Network, flows: &[Crossing]) -> f64 {
    let mut narrow: BTreeMap<(Switch, &[PortId], bool), Vec<f64>> = BTreeMap::new();
    for &(from, to, bytes) in flows {
        for (near, far, is_leaving) in [(from, to, true), (to, from, false)] {
            let links = network.toward(far).all(near);
            if links.len() < network.exits(near).len() {
                narrow.entry((near, links, is_leaving)).or_default().push(bytes);
            }
        }
    }
    narrow.iter().map(|(&(_, links, _), sizes)| across(network, links, sizes)).fold(0.0, f64::max)
}

/// `sizes` come largest first. However the first k are placed, some link has at least the share of
/// them that an even spread gives its fullest, and those are no smaller than the smallest of the k.
fn across(network: &Network, links: &[PortId], sizes: &[f64]) -> f64 {
    let costs: Vec<f64> = links.iter().map(|&port| network.nanos_a_byte(port)).collect();
    let (slowest, mut sums) = (costs.iter().copied().fold(0.0, f64::max), vec![0.0]);
    // Positive floats are in the order of their bits.
    let mut slots: BinaryHeap<_> = costs
        .iter()
        .enumerate()
        .map(|(link, cost)| Reverse((cost.to_bits(), link, 1u32)))
        .collect();
    let mut bound: f64 = 0.0;
    for (before, size) in sizes.iter().enumerate() {
        sums.push(sums[before] + size);
        let Some(Reverse((fullness, link, count))) = slots.pop() else { return 0.0 };
        slots.push(Reverse(((costs[link] * f64::from(count + 1)).to_bits(), link, count + 1)));
        let fullness = f64::from_bits(fullness);
        let fewest = ((fullness / slowest - 1e-9).ceil() as usize).clamp(1, before + 1);
        bound =
            bound.max(fullness * (sums[before + 1] - sums[before + 1 - fewest]) / fewest as f64);
    }
    let capacity: f64 = costs.iter().map(|cost| 1.0 / cost).sum();
    if sizes.is_empty() { 0.0 } else { bound.max(sums[sizes.len()] / capacity) }
}
