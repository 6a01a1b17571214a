//! Every link's load as a shade, in a strip for each switch.

use std::cmp::Reverse;

use serde::Serialize;
use weir_model::{
    topology::{DeviceId, PortId},
    units::Bytes,
};

use crate::{Loads, Network};

/// The busiest so many switches are drawn, each with so many of its ports.
const MAX_SWITCHES: usize = 96;
const MAX_PORTS: usize = 128;
/// The time for which a link is busy over the lower bound, up to which it has each shade.
const SHADES: [f64; 5] = [0.0, 0.5, 1.02, 1.5, 2.5];

#[derive(Serialize)]
pub(super) struct Map {
    switches: Vec<Strip>,
    /// The most cells in a strip.
    width: usize,
    left_out: usize,
}

#[derive(Serialize)]
struct Strip {
    name: String,
    /// Under hashing, and under the plan.
    cells: [Vec<Cell>; 2],
}

#[derive(Serialize)]
struct Cell {
    shade: usize,
    title: String,
}

impl Map {
    pub(super) fn new(network: &Network, both: [&Loads; 2], bound: f64) -> Self {
        let topology = network.topology();
        // A host has no strip, so its switch stands for both directions of its link.
        let sender = |loads: &Loads, port: PortId| {
            let is_host_busier = loads.0[port.peer().index()] > loads.0[port.index()];
            if topology.is_nic(port.peer()) && is_host_busier { port.peer() } else { port }
        };
        let worst = |&port: &PortId| {
            both.map(|loads| loads.nanos(network, sender(loads, port)) as u64).into_iter().max()
        };
        let busiest = |&switch: &DeviceId| topology.ports_of(switch).iter().filter_map(worst).max();
        let mut switches = Vec::from_iter(network.switches().iter().copied().enumerate());
        switches.retain(|(_, switch)| busiest(switch) > Some(0));
        switches.sort_by_cached_key(|(_, switch)| Reverse(busiest(switch)));
        let left_out = switches.split_off(MAX_SWITCHES.min(switches.len())).len();
        switches.sort_by_key(|&(place, _)| (network.tier(place), place));
        let cell = |loads: &Loads, port: PortId| {
            let port = sender(loads, port);
            let ratio = loads.nanos(network, port) / bound;
            let [from, to] = [port, port.peer()].map(|end| topology.name_of(end));
            let bytes = Bytes(loads.0[port.index()] as u64);
            Cell {
                shade: SHADES.iter().filter(|&&top| ratio > top).count(),
                title: format!("{from} to {to}: {bytes:#}, {ratio:.2} times the bound"),
            }
        };
        let strip = |(_, switch): (usize, DeviceId)| {
            let mut ports = topology.ports_of(switch).to_vec();
            ports.sort_by_key(|port| Reverse(worst(port)));
            ports.truncate(MAX_PORTS);
            ports.sort_by_key(|&port| (network.is_fabric(port), port));
            Strip {
                name: topology[switch].name.clone(),
                cells: both.map(|loads| ports.iter().map(|&port| cell(loads, port)).collect()),
            }
        };
        let switches: Vec<Strip> = switches.into_iter().map(strip).collect();
        let width = switches.iter().map(|strip| strip.cells[0].len()).max().unwrap_or(1);
        Self { switches, width, left_out }
    }
}
