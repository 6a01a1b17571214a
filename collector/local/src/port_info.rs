//! The operator's own labels for a port, as an info series that joins with its counters.

use std::collections::BTreeMap;

use weir_model::{
    reading::{Description, PortInfo},
    topology::Topology,
};

/// Gives `None` for a port that the topology does not cable.
pub(crate) fn labels(
    topology: &Topology,
    device: &Description,
    port: &PortInfo,
) -> Option<Vec<(String, String)>> {
    let id = topology
        .find_described(&device.name, port)
        .or_else(|| topology.locate(&device.name, &port.name))?;
    let (own, far) = (topology.device_of(id), topology.name_of(id.peer()));
    let rail = topology.nic(id).or(topology.nic(id.peer())).map(|nic| nic.rail.to_string());
    let fixed = [
        ("site", device.site.clone()),
        ("device", Some(device.name.clone())),
        ("port", Some(port.name.clone())),
        ("role", own.role.clone()),
        ("rack", own.rack.clone()),
        ("rail", rail),
        ("cable", topology.cable_of(id).map(str::to_owned)),
        ("neighbor_device", Some(far.device)),
        ("neighbor_port", Some(far.port)),
    ];
    // Two keys may come to one name, and a label must not be repeated.
    let chosen: BTreeMap<String, String> = (own.labels.iter())
        .map(|(key, value)| {
            (
                format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")),
                value.clone(),
            )
        })
        .collect();
    Some(
        fixed
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .chain(chosen)
            .collect(),
    )
}
