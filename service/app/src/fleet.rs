//! Opens the drivers and the peers that a configuration describes.

use std::collections::BTreeSet;

use weir_api::{
    Client, Exit, Failure,
    fabric::DeviceFilter,
    peers::{Peer, Peers},
};
use weir_config::{Access, Config, PeerConfig};
use weir_control::Mode;
use weir_drivers::{DeviceConfig, Drivers, Endpoint, Intervals};
use weir_model::{
    hostlist::compress, input::InputError, plan::Plan, selection::Selection, topology::Topology,
};
use weir_remote::gnmi::SAVES_EVERYTHING;
use weir_rollout::Policy;

/// Opens the devices that pass a filter, which must name only what there is.
pub(crate) fn for_reading(
    config: &Config,
    filter: &DeviceFilter,
    intervals: Intervals,
) -> Result<Drivers, Failure> {
    let selection = filter.selection()?;
    selection.check(config.topology.as_deref().unwrap_or(&Topology::default()))?;
    selection.names.iter().try_for_each(|name| config.require_device(name))?;
    let devices = config.devices.select(&selection, Access::Read)?;
    if devices.is_empty() {
        let why = if filter.is_given() {
            "no device fits --site, --role and --devices"
        } else {
            "there are no devices: add `groups` or `targets`"
        };
        return Err(Failure::usage(format!("{}:1: {why}", config.file())));
    }
    Ok(Drivers::new(devices, &config.profiles, intervals)?)
}

/// Opens the devices of a plan. One that was given on the command line is named by its target.
pub fn for_plan(config: &Config, plan: &Plan, access: Access) -> Result<Drivers, InputError> {
    let names = plan.changes().map(|change| change.target.device.clone()).collect();
    let selection = Selection { names, ..Selection::default() };
    let mut devices = config.devices.select(&selection, access)?;
    for endpoint in selection.names.iter().filter_map(|name| name.parse().ok()) {
        devices.push(config.devices.unlisted(endpoint, access)?);
    }
    for_writing(config, devices)
}

/// Opens what the loops write through, besides agents: curves for tuning, and ports for repair. Only `auto` reads the secret.
pub fn for_loops(config: &Config) -> Result<Drivers, InputError> {
    let is_written = |device: &DeviceConfig| match device.writer {
        Some(_) => config.loops.tuning.mode == Mode::Auto,
        None => device.endpoint.driver.shuts_ports && config.loops.repair.mode() == Mode::Auto,
    };
    let names =
        config.devices.names().filter(|name| config.devices.get(name).is_some_and(is_written));
    let selection = Selection { names: names.map(str::to_owned).collect(), ..Selection::default() };
    // An empty selection is of every device.
    let devices = if selection.is_everything() {
        Vec::new()
    } else {
        config.devices.select(&selection, Access::Write)?
    };
    for_writing(config, devices)
}

fn for_writing(config: &Config, devices: Vec<DeviceConfig>) -> Result<Drivers, InputError> {
    let (mut drivers, peers) =
        (Drivers::new(devices, &config.profiles, Intervals::ONCE)?, peers(config));
    drivers.scheduler = config.jobs.scheduler.clone();
    drivers.other_sites = Some(Box::new(move || {
        let peers = peers.clone();
        Box::pin(async move { peers.activity().await })
    }));
    Ok(drivers)
}

pub fn peers(config: &Config) -> Peers {
    let connect = |peer: &PeerConfig| {
        Client::for_peer(peer.url.clone(), &peer.read_token()?, peer.ca.as_deref())
            .map_err(|failure| peer.error(failure))
    };
    let peers = config.sites.peers.iter();
    Peers(peers.map(|peer| Peer { sites: peer.sites.clone(), client: connect(peer) }).collect())
}

/// Refuses, without `write`.
pub(crate) fn write_policy(config: &Config) -> Result<&Policy, Failure> {
    let why = format!(
        "{} has no `write`, so Weir only reads: add `write: {{allow: [ecn, dcqcn]}}` for a tuning plan, or allow `ports` to shut one",
        config.file()
    );
    config.policy.as_ref().ok_or_else(|| Failure::new(Exit::Refused, why))
}

/// The endpoint that a plan's device is written through, unless that is a `writer` or an agent that just came.
pub(crate) fn written_endpoint(config: Option<&Config>, name: &str) -> Option<Endpoint> {
    match config.and_then(|config| config.devices.get(name)) {
        Some(device) => device.writer.is_none().then(|| device.endpoint.clone()),
        None => name.parse().ok(),
    }
}

/// Refuses, before anything is written, a plan that would save other people's changes with its own.
pub(crate) fn check_saving(config: &Config, plan: &Plan) -> Result<(), Failure> {
    let mut names = BTreeSet::from_iter(plan.changes().map(|change| change.target.device.as_str()));
    names.retain(|name| {
        written_endpoint(Some(config), name)
            .is_some_and(|it| it.driver.saves_configuration && !it.location.save_config)
    });
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::new(
        Exit::Refused,
        format!("{}: {SAVES_EVERYTHING}", compress(&Vec::from_iter(names))),
    ))
}
