//! A link is judged by both of its ends, so an inspection of some devices also reads their neighbours.

use std::collections::HashSet;

use weir_model::{
    hostlist::Hostlist, port_names::short_device, reading::Snapshot, selection::Selection,
    topology::Topology,
};
use weir_server::{Access, Drivers, Failure, Narrowing, Pace};

use crate::context::{Context, Readings};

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
pub(super) fn readings(
    context: &Context,
    chosen: &Snapshot,
    topology: Option<&Topology>,
    pace: Pace,
) -> Result<Readings, Failure> {
    let read = chosen.readings.iter().map(|reading| &reading.device);
    let own =
        read.clone().map(|device| &device.name).chain(chosen.silent.iter().map(|it| &it.name));
    let mut names = with_planned(&own.cloned().collect(), topology);
    let seen = read.flat_map(|device| &device.ports).filter_map(|port| port.neighbor.as_ref());
    names.extend(seen.flat_map(|far| [far.device.clone(), short_device(&far.device)]));
    if let Some(client) = context.client()? {
        // A neighbour may call itself anything.
        names.retain(|name| name.parse().is_ok_and(|Hostlist(one)| one == [name.clone()]));
        let devices = Some(weir_model::hostlist::compress(&Vec::from_iter(&names)));
        return Ok(Readings::Server(client, Narrowing { devices, ..Narrowing::default() }));
    }
    let config = context.required_config()?;
    let members = config.members(&Selection { names, ..Selection::default() }, Access::Read)?;
    Ok(Readings::Devices(Drivers::new(members, &config.profiles, pace)?))
}
