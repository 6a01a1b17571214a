//! Path plans on a fabric small enough that the best one is known.

#![allow(clippy::unwrap_used)]

use std::{collections::BTreeSet, sync::Arc};

use weir_model::{
    routes::Routes,
    topology::{PortId, generate::Blueprint},
    units::{BitRate, Bytes},
};
use weir_orchestrator::{Balance, Demand, Lever, Network, Path, Request, balance, shares};

/// The time in which 100 Gb/s carries one demand.
const ONE_FLOW_NS: f64 = 1e6;

/// Two leaves, each with four hosts and four uplinks. So many of the first leaf's are down.
fn network(down: usize) -> Network {
    let topology = Blueprint::leaf_spine(2, 4, 4, BitRate::gbps(100)).build().unwrap();
    let mut routes = Routes::new(Arc::new(topology));
    for port in &uplinks(&routes, "leaf01")[..down] {
        routes.set_link_up(*port, false);
    }
    Network::new(routes)
}

fn uplinks(routes: &Routes, leaf: &str) -> Vec<PortId> {
    let topology = routes.topology();
    let ports = topology.ports_of(topology.find_device(leaf).unwrap()).iter().copied();
    ports.filter(|port| !topology.is_nic(port.peer())).collect()
}

/// Each host of the first leaf sends to one of the second.
fn plan(network: &Network, lever: Lever, previous: &[Path], seed: u64) -> Result<Balance, String> {
    let nics: Vec<PortId> = network.topology().nics().collect();
    let demand =
        |n: usize| Demand { from: nics[n], to: nics[n + 4], size: Bytes(12_500_000), job: None };
    let demands = &[0, 1, 2, 3].map(demand);
    balance(Request { network, demands, lever, probes: None, previous, seed }).map_err(String::from)
}

#[test]
fn every_lever_gives_four_flows_an_uplink_each() {
    let network = network(0);
    for lever in [Lever::Flow, Lever::Destination, Lever::SourcePort] {
        for seed in 0..8 {
            let plan = plan(&network, lever, &[], seed).unwrap();
            assert_eq!(BTreeSet::from_iter(plan.paths.iter().map(|path| path[1])).len(), 4);
            assert_eq!([plan.peak.nanos.round(), plan.bound.round()], [ONE_FLOW_NS; 2]);
            assert_eq!(plan.objection(None), None);
        }
    }
}

#[test]
fn a_failed_uplink_moves_only_the_flow_that_crossed_it() {
    let before = plan(&network(0), Lever::Flow, &[], 1).unwrap();
    let damaged = network(1);
    let after = plan(&damaged, Lever::Flow, &before.paths, 2).unwrap();
    assert!(after.paths.iter().all(|path| damaged.allows(path)));
    assert_eq!((after.moved, after.peak.nanos.round()), (1, 2.0 * ONE_FLOW_NS));
}

#[test]
fn with_one_path_left_a_plan_is_no_better_than_hashing() {
    let objection = plan(&network(3), Lever::Flow, &[], 1).unwrap().objection(None).unwrap();
    assert!(objection.contains("does not lighten"), "{objection}");
}

#[test]
fn a_flow_with_no_path_is_named() {
    let error = plan(&network(4), Lever::Flow, &[], 1).err().unwrap();
    assert!(error.contains("gpu005:eth0 is unreachable from gpu001:eth0"), "{error}");
}

#[test]
fn a_link_can_be_spared_only_while_its_leaf_keeps_its_share_and_a_common_spine() {
    let network = network(0);
    let [first, second] = ["leaf01", "leaf02"].map(|leaf| uplinks(network.routes(), leaf));
    let can_spare = |link, out: &[PortId]| {
        let out = out.iter().flat_map(|port| [*port, port.peer()]).collect();
        shares::objection(&network, &out, link, 0.5).is_none()
    };
    assert!(can_spare(first[1], &[first[0]]));
    assert!(!can_spare(first[2], &[first[0], first[1]]));
    assert!(!can_spare(first[1], &[first[0], second[2], second[3]]));
}
