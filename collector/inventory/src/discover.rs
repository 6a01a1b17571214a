//! A topology from what the devices say of their neighbours.

use std::collections::HashMap;

use weir_model::{
    input::InputError,
    port_names::Directory,
    reading::{Description, PortInfo, Snapshot},
    spelling::{plain_port, short_device},
    topology::{Device, DeviceKind, Link, PortName, Reach},
};

use crate::{Imported, draft::Draft};

const MANAGEMENT_PORTS: [&str; 6] = ["management", "meth", "m-gigabit", "fxp", "em0", "re0:"];

/// `known` gives what is already known of a device that was read, such as its name and address.
pub fn discover(
    snapshot: &Snapshot,
    known: impl Fn(&Description) -> Device,
) -> Result<Imported, InputError> {
    let devices: Vec<&Description> =
        snapshot.readings.iter().map(|reading| &*reading.device).collect();
    let (directory, mut draft) = (Directory::new(devices.iter().copied()), Draft::new("LLDP"));
    let names: Vec<String> = devices
        .iter()
        .map(|description| {
            let device = known(description);
            let node = draft.node(&device.name, 0);
            (node.kind, node.device) = (Some(description.kind), device);
            node.device.name.clone()
        })
        .collect();
    let (mut cabled, mut unseen, mut managing) = (HashMap::<PortName, PortName>::new(), 0, 0);
    for (device, name) in devices.iter().zip(&names) {
        for port in &device.ports {
            let Some(neighbour) = &port.neighbor else {
                unseen += usize::from(
                    device.kind == DeviceKind::Switch
                        && port.up == Some(true)
                        && !is_management(device, port),
                );
                continue;
            };
            let read =
                directory.port(neighbour).map(|(place, row)| (place, &devices[place].ports[row]));
            if is_management(device, port)
                || read.is_some_and(|(place, port)| is_management(devices[place], port))
            {
                managing += 1;
                continue;
            }
            let far = match (read, directory.device(&neighbour.device)) {
                (Some((place, port)), _) => PortName::new(&names[place], &port.name),
                (None, Some(place)) => PortName::new(&names[place], &neighbour.port),
                (None, None) => PortName::new(short_device(&neighbour.device), &neighbour.port),
            };
            let [near, far] = [PortName::new(name, &port.name), far]
                .map(|end| PortName::new(printable(&end.device), printable(&end.port)));
            match (cabled.get(&near), cabled.get(&far)) {
                (Some(known), _) if *known == far => {}
                (None, None) if near != far => {
                    cabled.extend([(near.clone(), far.clone()), (far.clone(), near.clone())]);
                    let speed = port.speed.or(read.and_then(|(_, port)| port.speed)).filter(|speed| (1_000_000..=12_800_000_000_000).contains(&speed.0));
                    let reach = port.cable_length.filter(|length| length.0 < 1 << 33).map(Reach::Length);
                    draft.link([near, far], Link { speed, reach, ..Link::default() }, 0);
                }
                _ => draft.notes.push(format!("{near} says that it is cabled to {far}, which contradicts another port: left out")),
            }
        }
    }
    let counts = [
        (unseen, "switch ports are up and show no neighbour; a host is found only if it runs LLDP"),
        (managing, "management links are left out"),
    ];
    draft.notes.extend(
        counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}")),
    );
    draft.finish()
}

pub fn is_management(device: &Description, port: &PortInfo) -> bool {
    let name = plain_port(&port.name);
    device.kind == DeviceKind::Switch
        && (port.name == "eth0" || MANAGEMENT_PORTS.iter().any(|stem| name.starts_with(stem)))
}

/// A neighbour chooses its own name, and one bad name must not sink the rest.
fn printable(name: &str) -> String {
    let is_fit = |c: char| c == ' ' || !(c.is_control() || c.is_whitespace() || ",[]".contains(c));
    let name: String = name.chars().take(60).map(|c| if is_fit(c) { c } else { '?' }).collect();
    if name.trim().is_empty() { "?" } else { name.trim() }.to_owned()
}
