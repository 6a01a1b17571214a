//! Finds the other switches from one, at the management addresses that LLDP gives.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
};

use futures_util::{StreamExt, stream};
use weir_api::Failure;
use weir_drivers::{AddressForm, Endpoint, Polling};
use weir_local::{clock::steady_now, messages::is_loopback};
use weir_model::{
    reading::{Description, PortInfo, Snapshot},
    spelling::short_device,
    topology::{Builder, Device, DeviceKind, Topology, guess_kind},
};
use weir_remote::{Profiles, tls::Security};

use super::{
    CONCURRENCY, Survey,
    probe::{Access, Prober},
};

/// Neighbours choose what they say, so there must be an end.
const MAX_SWITCHES: usize = 10_000;

pub(super) async fn from(
    first: &Endpoint,
    pattern: Option<&str>,
    access: &Access,
    profiles: &Profiles,
) -> Result<Survey, Failure> {
    let (AddressForm::Host { default_port }, false) =
        (first.driver.address, first.driver.polling == Polling::Exclusive)
    else {
        return Err(Failure::usage(
            "start from a cabling sheet, or from a switch such as gnmi://leaf01 or snmp://leaf01",
        ));
    };
    let (host, port) =
        (&first.location.host, Some(first.location.port).filter(|&port| port != default_port));
    let (mut access, is_local) = (access.clone(), is_loopback(host));
    match &first.location.security {
        Security::Plaintext => access.plaintext = true,
        Security::Tls(tls) if tls.pin.is_some() || tls.server_name.is_some() => {
            return Err(Failure::usage(
                "`pin` and `server_name` are of one switch: give --ca, or start with snmp://",
            ));
        }
        Security::Tls(tls) => access.ca = tls.ca.clone().or(access.ca),
    }
    access.port = port.or(access.port);
    let prober = Prober { access: &access, profiles };
    let switch = |name: &str, address: String| Device {
        address: Some(address),
        ..Device::new(name, DeviceKind::Switch)
    };
    let (mut next, mut tried) = (vec![switch(host, host.clone())], HashSet::from([host.clone()]));
    let (mut readings, mut ways, mut addresses) = (Vec::new(), Vec::new(), BTreeMap::new());
    let (mut without_address, mut notes) = (BTreeSet::new(), Vec::new());
    while !next.is_empty() {
        let only = readings.is_empty().then_some(first.driver.scheme);
        let tries = stream::iter(std::mem::take(&mut next))
            .map(async |it| (prober.find(&it, only).await, it));
        let mut neighbours = Vec::new();
        for (result, mut device) in tries.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            if let (true, Ok((_, reading))) = (readings.is_empty(), &result) {
                device.name = reading.device.hostname.as_deref().map_or(device.name, short_device);
            }
            addresses.insert(device.name.clone(), device.address);
            ways.push((device.name.clone(), result.clone().map(|(way, _)| way)));
            let Ok((_, mut reading)) = result else { continue };
            std::sync::Arc::make_mut(&mut reading.device).name = device.name;
            neighbours.extend(
                reading.device.ports.iter().filter_map(|port| neighbour(&reading.device, port)),
            );
            readings.push(reading);
        }
        for (name, given) in neighbours {
            let is_known = addresses.contains_key(&name) || next.iter().any(|it| it.name == name);
            // Another machine's loopback is not ours.
            let given = given.filter(|address| is_local || !address.is_loopback());
            match pattern
                .map(|it| it.replace("{name}", &name))
                .or(given.map(|address| address.to_string()))
            {
                _ if is_known => {}
                _ if tried.len() == MAX_SWITCHES => {
                    notes = vec![format!("it stopped at {MAX_SWITCHES} switches")]
                }
                Some(address) if tried.insert(address.clone()) => next.push(switch(&name, address)),
                _ => drop(without_address.insert(name)),
            }
        }
    }
    let snapshot = Snapshot { time: steady_now(), readings, silent: Vec::new() };
    let mut survey = if snapshot.readings.is_empty() {
        Survey::new(Topology::default(), notes)
    } else {
        let found = weir_inventory::discover(&snapshot, |it| Device::new(&it.name, it.kind))?;
        Survey::new(with_addresses(&found.topology, &addresses)?, [notes, found.notes].concat())
    };
    survey.without_address =
        without_address.into_iter().filter(|name| !addresses.contains_key(name)).collect();
    ways.into_iter().for_each(|(name, way)| survey.add(&name, way));
    Ok(survey)
}

/// A neighbour's name and address, if it is a switch of the fabric. No secret is offered to a host.
fn neighbour(device: &Description, port: &PortInfo) -> Option<(String, Option<IpAddr>)> {
    let far = port.neighbor.as_ref().filter(|_| !weir_inventory::is_management(device, port))?;
    let name = short_device(&far.device);
    let is_plain = !name.is_empty()
        && name.len() <= 60
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (is_plain && guess_kind(&name, [far.port.as_str()]) == DeviceKind::Switch)
        .then_some((name, port.neighbor_address))
}

fn with_addresses(
    topology: &Topology,
    addresses: &BTreeMap<String, Option<String>>,
) -> Result<Topology, Failure> {
    let mut builder = Builder::default();
    for (_, device) in topology.devices() {
        let address = addresses.get(&device.name).cloned().flatten();
        builder.add_device(Device { address, ..device.clone() }, 0)?;
    }
    for (port, link) in topology.links() {
        builder.add_link([port, port.peer()].map(|end| topology.name_of(end)), *link, 0)?;
    }
    Ok(builder.finish())
}
