//! The devices' settings as they are now, for a plan. The server's own readings may have them from 30 s ago.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use weir_local::messages::{Packed, Packer};
use weir_model::{
    fleet::{DeviceError, Fleet},
    reading::{Reading, Silent, Snapshot},
    selection::Selection,
};

use super::Shared;
use crate::{
    Access, Config, Drivers, Endpoint, Failure, Pace, drivers::CONCURRENCY, labeller::Labeller,
};

/// Reads again the devices of a snapshot.
pub(super) async fn read_again(shared: &Shared, stale: Snapshot) -> Result<Snapshot, Failure> {
    let (config, agents) = (&shared.settings().config, shared.fabric.agents());
    let read = stale.readings.iter().map(|reading| reading.device.name.clone());
    let names = read.chain(stale.silent.iter().map(|device| device.name.clone())).collect();
    let mut members = config.members(&Selection { names, ..Selection::default() }, Access::Read)?;
    members.retain(|member| !matches!(member.endpoint, Endpoint::Agent { .. } | Endpoint::Tap(_)));
    let drivers = Drivers::new(members, &config.profiles, Pace::ONCE)?;
    let mut fresh = drivers.poll().await;
    fresh.silent.extend(stale.silent.into_iter().filter(|it| drivers.member(&it.name).is_none()));

    let others = stale.readings.into_iter().filter(|it| drivers.member(&it.device.name).is_none());
    let described = stream::iter(others).map(async |last| describe(last, &agents, config).await);
    for result in described.buffered(CONCURRENCY).collect::<Vec<_>>().await {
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
    agents: &HashMap<String, super::AgentLink>,
    config: &Config,
) -> Result<Reading, Silent> {
    let name = &last.device.name;
    let Some(agent) = agents.get(name).filter(|agent| agent.describes) else { return Ok(last) };
    let unpack = |packed: Packed| {
        Packer::default().unpack(packed, |device| device.name.clone_from(name)).map_err(DeviceError)
    };
    match agent.describe().await.and_then(unpack) {
        Ok(reading) => Ok(Labeller::default().label(reading, config.labels(name))),
        Err(DeviceError(error)) => {
            Err(Silent { name: name.clone(), kind: last.device.kind, error })
        }
    }
}
