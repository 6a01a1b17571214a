//! The devices' settings as they are now, for a plan. The server's own readings may have them from 30 s ago.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use weir_api::Failure;
use weir_config::{Access, Config};
use weir_drivers::{CONCURRENCY, Driver, Drivers, Intervals, Labeller};
use weir_model::{
    fleet::{DeviceError, Fleet},
    reading::{Reading, Silent, Snapshot},
    selection::Selection,
};

use crate::{agent_link::AgentLink, devices::DeviceTable};

/// Reads again the devices of a snapshot.
pub(crate) async fn read_again(
    config: &Config,
    table: &DeviceTable,
    stale: Snapshot,
) -> Result<Snapshot, Failure> {
    let agents = table.each(&Selection::default(), |state| {
        Some((state.device.name.clone(), state.agent.clone()?))
    });
    let agents = HashMap::from_iter(agents);
    let read = stale.readings.iter().map(|reading| reading.device.name.clone());
    let names = read.chain(stale.silent.iter().map(|device| device.name.clone())).collect();
    let mut devices =
        config.devices.select(&Selection { names, ..Selection::default() }, Access::Read)?;
    devices.retain(|device| device.endpoint.can_be_polled_again());
    let drivers = Drivers::new(devices, &config.profiles, Intervals::ONCE)?;
    let mut fresh = drivers.poll().await;
    fresh.silent.extend(stale.silent.into_iter().filter(|it| drivers.device(&it.name).is_none()));

    let others = stale.readings.into_iter().filter(|it| drivers.device(&it.device.name).is_none());
    let described = Vec::from_iter(others.map(|last| describe(last, &agents, config)));
    for result in stream::iter(described).buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match result {
            Ok(reading) => fresh.readings.push(reading),
            Err(silent) => fresh.silent.push(silent),
        }
    }
    fresh.readings.sort_by(|a, b| a.device.name.cmp(&b.device.name));
    Ok(fresh)
}

/// `last` stands for a device whose agent cannot be asked, or that has none.
async fn describe(
    last: Reading,
    agents: &HashMap<String, AgentLink>,
    config: &Config,
) -> Result<Reading, Silent> {
    let name = &last.device.name;
    let Some(agent) = agents.get(name).filter(|agent| agent.describes) else { return Ok(last) };
    match agent.read(name).await {
        Ok(reading) => Ok(Labeller::default().label(reading, config.devices.labels(name))),
        Err(DeviceError(error)) => {
            Err(Silent { name: name.clone(), kind: last.device.kind, error })
        }
    }
}
