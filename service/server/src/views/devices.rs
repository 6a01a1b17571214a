//! The devices, and what cannot be checked on them.

use std::cmp::Reverse;

use weir_api::{
    Failure,
    lists::{DeviceRow, ListParams, Listing, UncheckedRow},
    views::{DeviceParams, DeviceView},
};
use weir_inspection::report::fold_names;
use weir_model::{
    gather,
    hostlist::natural_order,
    reading::Reading,
    selection::Selection,
    topology::{DeviceKind, DeviceState},
};

use super::{
    fabric::Fabric,
    listing::{page, shortened},
};
use crate::state::ServerState;

const MAX_UNAVAILABLE: usize = 100;

pub(crate) fn list(
    server: &ServerState,
    params: ListParams,
) -> Result<Listing<DeviceRow>, Failure> {
    let mut rows = Vec::from_iter(Fabric::new(server).devices.into_values());
    rows.sort_by_cached_key(|row| {
        let trouble = (row.alarm.as_ref().map(|alarm| alarm.severity), row.reading);
        (Reverse(trouble), row.kind == DeviceKind::Host, natural_order(&row.name))
    });
    Ok(page(rows, &params))
}

pub(crate) fn get(
    server: &ServerState,
    DeviceParams { device }: DeviceParams,
) -> Result<DeviceView, Failure> {
    let Fabric { topology, mut devices, .. } = Fabric::new(server);
    let row = devices.remove(&device).ok_or_else(|| no_such_device(&device))?;
    let (planned, reading) =
        (topology.find_device(&device).map(|id| &topology[id]), latest(server, &device));
    let read = reading.as_ref().map(|reading| &reading.device);
    let state = planned.map(|it| it.state).filter(|&state| state != DeviceState::Active);
    let mut facts = labelled([
        ("Status", state.map(|state| format!("{state:?}").to_lowercase())),
        ("Address", planned.and_then(|it| it.address.clone())),
        ("Calls itself", read.and_then(|it| it.hostname.clone()).filter(|name| *name != device)),
        ("Profile", read.and_then(|it| it.vendor.clone())),
        ("Firmware", read.and_then(|it| it.firmware.clone())),
        ("Buffer", planned.and_then(|it| it.buffer).map(|size| size.to_string())),
    ]);
    let labels = planned.into_iter().flat_map(|it| &it.labels);
    facts.extend(labels.map(|(label, value)| [label.clone(), value.clone()]));
    let unavailable =
        reading.iter().flat_map(|it| &it.unavailable).take(MAX_UNAVAILABLE).cloned().collect();
    Ok(DeviceView { row, facts, unavailable, unchecked: unchecked_rows(server, Some(&device)) })
}

pub(crate) fn unchecked(
    server: &ServerState,
    params: ListParams,
) -> Result<Listing<UncheckedRow>, Failure> {
    Ok(page(unchecked_rows(server, None), &params))
}

pub(super) fn latest(server: &ServerState, name: &str) -> Option<Reading> {
    let only = Selection { names: [name.to_owned()].into(), ..Selection::default() };
    server.devices.each(&only, |state| state.latest.clone().ok()).pop()
}

/// Those that have a value.
pub(super) fn labelled<const N: usize>(facts: [(&str, Option<String>); N]) -> Vec<[String; 2]> {
    facts.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?])).collect()
}

pub(super) fn no_such_device(name: &str) -> Failure {
    Failure::usage(format!("there is no device {name:.200}"))
}

fn unchecked_rows(server: &ServerState, device: Option<&String>) -> Vec<UncheckedRow> {
    let state = server.fabric.latest();
    let unchecked = state.iter().flat_map(|state| &state.inspection.unchecked);
    let unchecked = unchecked.filter(|it| device.is_none_or(|name| it.devices.contains(name)));
    let alike = gather(unchecked.map(|it| ((&it.why, &it.devices), it.check.name())));
    let row = |((why, devices), checks): ((&String, &Vec<String>), Vec<&str>)| UncheckedRow {
        checks: checks.join(", "),
        why: why.clone(),
        devices: shortened(fold_names(devices)),
    };
    alike.into_iter().map(row).collect()
}
