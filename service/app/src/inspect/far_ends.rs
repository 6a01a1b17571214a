//! A link is judged by both of its ends, so an inspection of some devices also reads their neighbours.

use std::collections::HashSet;

use weir_api::Failure;
use weir_drivers::Intervals;
use weir_model::{
    reading::Snapshot, selection::Selection, spelling::short_device, topology::Topology,
};

use crate::service::{Readings, Service};

/// These devices, and those that the topology cables to them.
pub(super) fn with_planned(
    devices: &HashSet<String>,
    topology: Option<&Topology>,
) -> HashSet<String> {
    let far_ends = topology.into_iter().flat_map(|topology| {
        let ids = devices.iter().filter_map(|name| topology.find_device(name));
        ids.flat_map(|id| topology.ports_of(id)).map(|port| &topology.device_of(port.peer()).name)
    });
    far_ends.chain(devices).cloned().collect()
}

/// Readings of the devices of `chosen`, and of their neighbours by the topology and by LLDP.
pub(super) fn readings<'a>(
    service: &'a Service,
    chosen: &Snapshot,
    topology: Option<&Topology>,
    pace: Intervals,
) -> Result<Readings<'a>, Failure> {
    let read = chosen.readings.iter().map(|reading| &reading.device);
    let own =
        read.clone().map(|device| &device.name).chain(chosen.silent.iter().map(|it| &it.name));
    let mut names = with_planned(&own.cloned().collect(), topology);
    let seen = read.flat_map(|device| &device.ports).filter_map(|port| port.neighbor.as_ref());
    names.extend(seen.flat_map(|far| [far.device.clone(), short_device(&far.device)]));
    service.readings_of(Selection { names, ..Selection::default() }, pace)
}
