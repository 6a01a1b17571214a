//! The links, each judged by both of its ends.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use weir_api::{
    Failure,
    lists::{Freshness, LinkFigures, LinkRow, ListParams, Listing, UnreadEnd},
    views::{EndView, LinkView},
};
use weir_model::{
    finding::{PausedPort, Severity},
    load::PortLoad,
    port_names::Directory,
    rates::Rates,
    reading::{Description, PortInfo},
    selection::Selection,
    topology::{PortId, PortName},
};
use weir_paging::Alarm;

use super::{
    devices::{labelled, no_such_device},
    fabric::{Fabric, freshness, mark},
    listing::page,
};
use crate::state::ServerState;

/// The fabric with the rates that are fresh.
pub(super) struct Links<'a> {
    fabric: &'a Fabric,
    rates: &'a [Rates],
    directory: Directory<'a>,
    /// The worst alarm at each cabled port.
    alarms: HashMap<PortId, &'a Alarm>,
    /// The share of time paused of each port in the tree of a storm or the like.
    held_up: HashMap<PortId, f64>,
}

pub(crate) fn list(server: &ServerState, params: ListParams) -> Result<Listing<LinkRow>, Failure> {
    let fabric = Fabric::new(server);
    let chosen = chosen_devices(server, params.device.as_ref(), params.job.as_ref());
    let (topology, rates) = (&fabric.topology, fresh_rates(server));
    let links = Links::new(server, &fabric, &rates);
    let ports: Vec<PortId> = match &chosen {
        Some(names) => {
            let devices = names.iter().filter_map(|name| topology.find_device(name));
            devices.flat_map(|device| topology.ports_of(device)).copied().collect()
        }
        None => topology.links().map(|(port, _)| port).collect(),
    };
    let mut rows =
        Vec::from_iter(ports.iter().map(|&port| links.row(topology.name_of(port), Some(port))));
    if let Some(read) = rates.iter().find(|it| Some(&it.device.name) == params.device.as_ref()) {
        let cabled = rows.iter().filter_map(|row| links.directory.port(&row.a));
        let cabled: HashSet<usize> = cabled.map(|(_, row)| row).collect();
        let others = read.device.ports.iter().enumerate().filter(|(row, _)| !cabled.contains(row));
        rows.extend(
            others.map(|(_, port)| links.row(PortName::new(&read.device.name, &port.name), None)),
        );
    }
    // A device's ports keep their order, which people know.
    if params.device.is_none() {
        rows.sort_by_cached_key(|row| {
            let LinkFigures { load, paused, pause_frames, errors, .. } = row.figures;
            // The bits of floats that are not negative sort as the floats do.
            let figures =
                [errors, paused, pause_frames, load].map(|it| it.unwrap_or(0.0).to_bits());
            Reverse((row.alarm.as_ref().map(|alarm| alarm.severity), row.state == "down", figures))
        });
    }
    Ok(page(rows, &params))
}

pub(crate) fn get(server: &ServerState, name: PortName) -> Result<LinkView, Failure> {
    let (fabric, rates) = (Fabric::new(server), fresh_rates(server));
    let (links, port) =
        (Links::new(server, &fabric, &rates), fabric.topology.locate(&name.device, &name.port));
    let device = fabric.devices.get(&name.device).ok_or_else(|| no_such_device(&name.device))?;
    if port.is_none() && device.reading == Freshness::Fresh && links.directory.port(&name).is_none()
    {
        return Err(Failure::usage(format!("{} has no port {:.200}", name.device, name.port)));
    }
    let row = links.row(port.map_or(name, |port| fabric.topology.name_of(port)), port);
    let end = |name: &PortName| {
        let read = links.directory.port(name).map(|(place, row)| (&rates[place], row));
        Some(EndView {
            device: fabric.devices.get(&name.device)?.clone(),
            port: name.port.clone(),
            rates: read.map(|(rates, row)| rates.load_of(row)),
            facts: read
                .map(|(it, row)| settings(&it.device, &it.device.ports[row]))
                .unwrap_or_default(),
        })
    };
    Ok(LinkView { ends: [&row.a].into_iter().chain(&row.b).filter_map(end).collect(), row })
}

/// The hosts of the job's last run, or else the device.
pub(super) fn chosen_devices(
    server: &ServerState,
    device: Option<&String>,
    job: Option<&String>,
) -> Option<Vec<String>> {
    let hosts = |id: &String| {
        let jobs = server.jobs.list();
        jobs.roster
            .runs
            .iter()
            .rfind(|run| run.id == *id)
            .map(|run| run.hosts.clone())
            .unwrap_or_default()
    };
    job.map(hosts).or(device.map(|name| vec![name.clone()]))
}

pub(super) fn fresh_rates(server: &ServerState) -> Vec<Rates> {
    let interval = server.loaded().config.serve.interval;
    server.devices.each(&Selection::default(), |state| {
        state.rates.clone().filter(|_| freshness(state, interval) == Freshness::Fresh)
    })
}

impl<'a> Links<'a> {
    pub(super) fn new(server: &ServerState, fabric: &'a Fabric, rates: &'a [Rates]) -> Self {
        let mut alarms = HashMap::new();
        for (port, alarm) in
            fabric.troubles().filter_map(|it| Some((fabric.port_of(&it.finding)?, it)))
        {
            for end in [port, port.peer()] {
                alarms.entry(end).or_insert(alarm);
            }
        }
        let state = server.fabric.latest();
        let faults =
            state.iter().flat_map(|it| &it.findings).filter(|it| it.severity > Severity::Info);
        let held_up = faults.flat_map(|finding| &finding.tree).filter_map(
            |PausedPort { port, paused, .. }| {
                Some((fabric.topology.locate(&port.device, &port.port)?, paused.min(1.0)))
            },
        );
        Self {
            fabric,
            rates,
            directory: Directory::new(rates.iter().map(|it| &*it.device)),
            alarms,
            held_up: held_up.collect(),
        }
    }

    /// `port` is absent if the topology does not have `a`.
    pub(super) fn row(&self, a: PortName, port: Option<PortId>) -> LinkRow {
        let topology = &self.fabric.topology;
        let b = port.map(|port| topology.name_of(port.peer()));
        let ends = || [&a].into_iter().chain(&b);
        let load =
            |end| self.directory.port(end).map(|(place, row)| self.rates[place].load_of(row));
        let both = [load(&a), b.as_ref().and_then(load)];
        let held_up = [port, port.map(PortId::peer)].map(|end| self.held_up.get(&end?).copied());
        let paused = paused(&both, held_up).map(|share| share as f32);
        let loads = Vec::from_iter(both.into_iter().flatten());
        let worse = |of: fn(&PortLoad) -> [Option<f64>; 2]| {
            loads.iter().flat_map(of).flatten().reduce(f64::max).map(|value| value as f32)
        };
        let unread = ends().filter_map(|end| self.fabric.devices.get(&end.device));
        let unread =
            unread.filter(|device| device.reading >= Freshness::Old).max_by_key(|it| it.age_ns);
        let alarm = match port {
            Some(port) => self.alarms.get(&port).copied(),
            None => self
                .fabric
                .troubles()
                .find(|it| self.fabric.is_at(&it.finding, &a.device, Some(&a.port))),
        };
        LinkRow {
            cable: port.and_then(|port| topology.cable_of(port)).map(str::to_owned),
            speed_bps: loads
                .iter()
                .find_map(|end| end.speed_bps)
                .or(port.and_then(|it| topology.link_of(it).speed)),
            state: match loads.iter().filter_map(|end| end.up).min() {
                Some(true) => "up",
                Some(false) => "down",
                None => "unknown",
            },
            figures: LinkFigures {
                load: worse(|end| [end.load, None]),
                paused,
                pause_frames: worse(|end| [end.rx_pause_frames, end.tx_pause_frames]),
                marks: worse(|end| [end.marks, None]),
                errors: worse(|end| [end.errors, end.drops]),
            },
            unread: unread.map(|it| UnreadEnd { device: it.name.clone(), age_ns: it.age_ns }),
            alarm: alarm.map(mark),
            a,
            b,
        }
    }
}

/// An end that does not count its time paused has that of the inspection's tree, if it is in one. If it is in none
/// and is being sent pauses, the link's figure is not known, however little the other end is paused.
fn paused(ends: &[Option<PortLoad>; 2], held_up: [Option<f64>; 2]) -> Option<f64> {
    let shares = [0, 1].map(|end| ends[end].as_ref().and_then(|it| it.paused).or(held_up[end]));
    let is_hidden = |end: usize| {
        let sent = ends[1 - end].as_ref().and_then(|far| far.tx_pause_frames);
        shares[end].is_none() && sent > Some(0.0) && held_up[1 - end].is_none()
    };
    shares.into_iter().flatten().reduce(f64::max).filter(|_| !is_hidden(0) && !is_hidden(1))
}

fn settings(device: &Description, port: &PortInfo) -> Vec<[String; 2]> {
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let priorities = port.pfc_priorities.as_ref().map(|on| on.iter().map(u8::to_string).collect());
    let curves = port.ecn_bindings.iter().filter_map(|binding| {
        let profile = device.ecn_profiles.get(&binding.profile)?;
        let curve = if profile.marking { profile.curve.to_string() } else { "off".to_owned() };
        Some(format!("queue {} ({curve})", binding.priority))
    });
    let addresses =
        port.addresses.iter().copied().chain(port.routable_gids().map(|gid| gid.address));
    let addresses = std::collections::BTreeSet::from_iter(addresses);
    labelled([
        ("Shut down", (port.enabled == Some(false)).then(|| "yes".to_owned())),
        ("MTU", port.mtu.map(|mtu| mtu.to_string())),
        ("FEC", port.fec.clone()),
        ("PFC priorities", priorities.map(|on| list(on).unwrap_or("none".to_owned()))),
        ("ECN", list(curves.collect())),
        ("RDMA port", port.rdma_port.clone()),
        ("Addresses", list(addresses.iter().map(|it| it.to_string()).collect())),
        ("Firmware", port.firmware.clone()),
        ("Sees by LLDP", port.neighbor.as_ref().map(PortName::to_string)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nic_that_is_sent_pauses_and_counts_no_time_is_not_called_unpaused() {
        let switch = |sent: f64| {
            let load = serde_json::json!({"device": "", "port": "", "paused": 0.0, "tx_pause_frames": sent});
            [serde_json::from_value(load).ok(), None]
        };
        assert_eq!(paused(&switch(0.0), [None, None]), Some(0.0));
        assert_eq!(paused(&switch(6000.0), [None, None]), None);
        assert_eq!(paused(&switch(6000.0), [None, Some(0.98)]), Some(0.98));
    }
}
