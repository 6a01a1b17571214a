//! Finds things by a name, an address or an id.

use std::{collections::HashSet, net::IpAddr};

use weir_api::{
    Failure,
    lists::{ListParams, Listing, SearchRow},
};
use weir_model::{addresses::Addresses, hostlist::natural_order, selection::Selection};

use super::{alarms, fabric::Fabric, listing::page, plans, reports};
use crate::state::ServerState;

/// The rows so far, each with whether it fits exactly.
struct Matches {
    text: String,
    rows: Vec<(bool, SearchRow)>,
}

pub(crate) fn get(server: &ServerState, params: ListParams) -> Result<Listing<SearchRow>, Failure> {
    let mut matches = Matches { text: params.text.trim().to_lowercase(), rows: Vec::new() };
    if !matches.text.is_empty() {
        let fabric = Fabric::new(server);
        matches.devices(&fabric);
        matches.ports(server, &fabric);
        matches.records(server, &fabric);
    }
    matches
        .rows
        .sort_by_cached_key(|(is_exact, row)| (!is_exact, row.kind, natural_order(&row.id)));
    Ok(page(matches.rows.into_iter().map(|(_, row)| row).collect(), &params))
}

impl Matches {
    /// Adds the row if any of `names` holds the text.
    fn offer(&mut self, names: &[&str], row: impl FnOnce() -> SearchRow) {
        let fitting =
            names.iter().map(|name| name.to_lowercase()).filter(|name| name.contains(&self.text));
        self.rows
            .extend(fitting.map(|name| name == self.text).max().map(|is_exact| (is_exact, row())));
    }

    fn devices(&mut self, fabric: &Fabric) {
        for device in fabric.devices.values() {
            let planned = fabric.topology.find_device(&device.name).map(|id| &fabric.topology[id]);
            let address = planned.and_then(|it| it.address.as_deref()).unwrap_or_default();
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
            let rack = device.rack.as_deref().unwrap_or_default();
            self.offer(&[&device.name, address, host, rack], || {
                let role = device.role.clone().unwrap_or_else(|| device.kind.to_string());
                let rack =
                    device.rack.as_ref().map(|rack| format!("rack {rack}")).unwrap_or_default();
                let mut parts = vec![role, rack, address.to_owned()];
                parts.retain(|part| !part.is_empty());
                row("device", &device.name, parts.join(", "))
            });
        }
    }

    /// A device's name alone would bring all of its ports, so a port is found by DEVICE:PORT, its cable or its addresses.
    fn ports(&mut self, server: &ServerState, fabric: &Fabric) {
        let topology = &fabric.topology;
        let read = server
            .devices
            .each(&Selection::default(), |it| Some(it.latest.as_ref().ok()?.device.clone()));
        let addresses = Addresses::new(topology, read.iter().map(|device| &**device));
        let (has_port, address) = (self.text.contains(':'), self.text.parse::<IpAddr>().ok());
        let found = |device: &str, port: &str, detail| SearchRow {
            port: Some(port.to_owned()),
            ..row("port", device, detail)
        };
        for port in topology.ports() {
            let (device, name) = (&topology.device_of(port).name, &topology[port].name);
            let whole = if has_port { format!("{device}:{name}") } else { String::new() };
            let cable = topology.cable_of(port).filter(|it| it.to_lowercase() == self.text);
            let own = address
                .filter(|address| addresses.of(port).contains(address))
                .map(|_| self.text.clone());
            self.offer(
                &[&whole, cable.unwrap_or_default(), own.as_deref().unwrap_or_default()],
                || found(device, name, format!("cabled to {}", topology.name_of(port.peer()))),
            );
        }
        for device in read.iter().filter(|_| has_port) {
            for port in &device.ports {
                let is_listed = topology.locate(&device.name, &port.name).is_some();
                let whole = if is_listed {
                    String::new()
                } else {
                    format!("{}:{}", device.name, port.name)
                };
                let mac = port.mac.as_deref().filter(|mac| mac.eq_ignore_ascii_case(&self.text));
                self.offer(&[&whole, mac.unwrap_or_default()], || {
                    found(&device.name, &port.name, port.mac.clone().unwrap_or_default())
                });
            }
        }
    }

    /// What cannot be read from the disk is left out, so that a device can still be found.
    fn records(&mut self, server: &ServerState, fabric: &Fabric) {
        let mut seen = HashSet::new();
        for run in
            server.jobs.list().roster.runs.iter().rev().filter(|run| seen.insert(run.id.clone()))
        {
            self.offer(&[&run.id, &run.name], || row("job", &run.id, run.name.clone()));
        }
        let resolved = alarms::resolved(server).unwrap_or_default();
        let open = fabric.alarms.iter().map(|alarm| (alarm, alarm.finding.key.as_str(), ""));
        for (alarm, key, state) in
            open.chain(resolved.iter().map(|(alarm, _)| (alarm, "", "resolved: ")))
        {
            self.offer(&[&alarm.id, key], || {
                row(
                    "alarm",
                    &alarm.id,
                    format!("{state}{} at {}", alarm.finding.check, alarm.place()),
                )
            });
        }
        for plan in plans::rows(server).unwrap_or_default() {
            self.offer(&[&plan.id], || {
                row("plan", &plan.id, format!("{}: {}", plan.status, plan.what))
            });
        }
        for report in reports::rows(server) {
            self.offer(&[&report.id], || row("report", &report.id, report.headline.clone()));
        }
    }
}

fn row(kind: &'static str, id: &str, detail: String) -> SearchRow {
    SearchRow { kind, id: id.to_owned(), port: None, detail }
}
