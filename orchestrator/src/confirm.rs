//! Whether the counters show the traffic where a plan put it.

use std::collections::HashMap;

use weir_model::{
    meter::{Measure, Window},
    topology::PortId,
};

use crate::{Demand, Network, Path};

/// Of what a link should carry.
const TOLERANCE: f64 = 0.15;
/// A NIC that sends less of its speed than this shows nothing.
const IDLE: f64 = 0.001;

/// For each demand: whether its NIC is sending, and each link of its path carries what the plan puts on
/// it. Counters show only sums, so two like flows that have swapped paths pass.
pub fn confirmed(
    network: &Network,
    demands: &[Demand],
    paths: &[Path],
    window: &Window,
) -> Vec<bool> {
    let mut sizes: HashMap<PortId, f64> = HashMap::new();
    demands
        .iter()
        .for_each(|demand| *sizes.entry(demand.from).or_default() += demand.size.0 as f64);
    let sent = |nic: PortId| {
        window.mean(nic, Measure::Bits).filter(|&bits| bits > IDLE * network.speed(nic))
    };
    let mut expected = vec![0.0; network.topology().ports().len()];
    for (demand, path) in demands.iter().zip(paths) {
        let rate = sent(demand.from).unwrap_or(0.0) * demand.size.0 as f64 / sizes[&demand.from];
        path.iter().for_each(|port| expected[port.index()] += rate);
    }
    let agrees = |&port: &PortId| {
        window.mean(port, Measure::Bits).is_some_and(|bits| {
            (bits - expected[port.index()]).abs() <= TOLERANCE * expected[port.index()]
        })
    };
    demands
        .iter()
        .zip(paths)
        .map(|(demand, path)| {
            sent(demand.from).is_some()
                && path.iter().filter(|&&port| network.is_fabric(port)).all(agrees)
        })
        .collect()
}
