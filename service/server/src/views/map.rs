//! What the map draws. The layout is large and seldom changes, so it is sent only when it has.

use std::hash::{DefaultHasher, Hash, Hasher};

use weir_api::{
    Failure,
    lists::{Freshness, LinkFigures},
    views::{Map, MapLayout, MapParams},
};
use weir_model::{
    finding::Severity,
    input::unknown,
    topology::{Device, DeviceKind, Topology},
};
use weir_paging::Alarm;

use super::{
    fabric::Fabric,
    links::{Links, chosen_devices, fresh_rates},
};
use crate::state::ServerState;

type Figure = fn(LinkFigures) -> Option<f32>;

const FIGURES: [(&str, Figure); 5] = [
    ("paused", |it| it.paused),
    ("load", |it| it.load),
    ("pause_frames", |it| it.pause_frames),
    ("marks", |it| it.marks),
    ("errors", |it| it.errors),
];

pub(crate) fn get(server: &ServerState, params: MapParams) -> Result<Map, Failure> {
    let name = params.figure.as_deref().unwrap_or(FIGURES[0].0);
    let found = FIGURES.iter().find(|(known, _)| *known == name);
    let (_, figure) =
        found.ok_or_else(|| unknown("figure", name, FIGURES.map(|(name, _)| name)))?;
    let (fabric, rates) = (Fabric::new(server), fresh_rates(server));
    let (topology, links) = (&fabric.topology, Links::new(server, &fabric, &rates));
    let (mut values, mut down) = (Vec::new(), Vec::new());
    for (place, (port, _)) in topology.links().enumerate() {
        let row = links.row(topology.name_of(port), Some(port));
        values.push(figure(row.figures).and_then(|value| format!("{value:.1e}").parse().ok()));
        down.extend((row.state == "down").then_some(place));
    }
    let unread = fabric.devices.values().filter(|device| device.reading >= Freshness::Old);
    // A storm's victims would hide its cause. The members of a group are the places to mend.
    let groups =
        Vec::from_iter(fabric.alarms.iter().map(|it| &it.finding).filter(|it| it.is_group));
    let is_cause = |alarm: &&Alarm| {
        alarm
            .finding
            .caused_by
            .as_ref()
            .is_none_or(|cause| groups.iter().any(|group| group.key == *cause))
    };
    let badge = |Alarm { finding, .. }: &Alarm| {
        // A link's two ports are numbered side by side.
        let link = fabric.port_of(finding).map(|port| port.index() / 2);
        Some((
            topology.find_device(&finding.device)?.0,
            link,
            finding.severity == Severity::Critical,
        ))
    };
    let chosen = chosen_devices(server, params.device.as_ref(), params.job.as_ref());
    let (layout, mut hasher) = (layout(topology), DefaultHasher::new());
    layout.hash(&mut hasher);
    let layout_id = format!("{:x}", hasher.finish());
    Ok(Map {
        layout: (params.layout.as_ref() != Some(&layout_id)).then_some(layout),
        layout_id,
        values,
        down,
        unread: unread.filter_map(|device| Some(topology.find_device(&device.name)?.0)).collect(),
        chosen: chosen
            .iter()
            .flatten()
            .filter_map(|name| Some(topology.find_device(name)?.0))
            .collect(),
        alarms: fabric.troubles().filter(is_cause).filter_map(badge).collect(),
    })
}

fn layout(topology: &Topology) -> MapLayout {
    let node = |((_, device), tier): ((_, &Device), Option<u32>)| {
        // With no host in sight, a role is all that says what is above what.
        let is_spine = device.kind == DeviceKind::Switch && device.role.as_deref() == Some("spine");
        (device.name.clone(), device.site.clone(), tier.unwrap_or(if is_spine { 2 } else { 1 }))
    };
    let ends = topology.links().map(|(port, _)| [port, port.peer()]);
    MapLayout {
        devices: topology.devices().zip(topology.tiers()).map(node).collect(),
        links: ends
            .map(|ends| ends.map(|end| (topology[end].device.0, topology[end].name.clone())))
            .collect(),
    }
}
