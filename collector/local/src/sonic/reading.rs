//! One poll of one ASIC.

use std::{collections::BTreeMap, sync::Arc};

use weir_model::{
    columns::Column,
    counters::{Behaviours, Counter, Key},
    fleet::DeviceError,
    reading::Reading,
    units::PRIORITIES,
};

use super::{
    Asic,
    Database::{Application, Counters},
    Fields, Tables,
    layout::{Layout, Polling},
    or_empty,
};
use crate::{clock::steady_now, profile::Rule};

impl<T: Tables> Asic<T> {
    /// Reads the switch. Only the first request must succeed. Object ids change with a restart or a breakout, so the
    /// ports' are read every time.
    pub(super) async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let port_ids = self.tables.entry(Counters, "COUNTERS_PORT_NAME_MAP", None).await?;
        let mut unavailable = Vec::new();
        let states = self.tables.table(Application, "PORT_TABLE").await;
        let states = or_empty(states, "PORT_TABLE", &mut unavailable);

        let mut slot = self.layout.lock().await;
        let stands = |old: &Layout| {
            old.read_at.elapsed() < self.describe_every
                && old.port_ids == port_ids
                && old.states == states
        };
        let layout = match slot.take().filter(stands) {
            Some(layout) => slot.insert(layout),
            None => slot.insert(self.layout(name, port_ids, states).await?),
        };
        unavailable.extend(layout.unavailable.iter().cloned());

        let ports = &layout.device.ports;
        let ids = ports.iter().map(|port| &port.id).chain(layout.queue_ids.iter().flatten());
        let ids: Vec<&str> = ids.filter_map(Option::as_deref).collect();
        let time = steady_now();
        let hashes = or_empty(self.tables.counters(&ids).await, "COUNTERS", &mut unavailable);

        let mut tally = Tally {
            layout,
            columns: BTreeMap::new(),
            behaviours: Behaviours::default(),
            unavailable,
        };
        let hash = |id: &Option<String>| hashes.get(id.as_ref()?);
        tally.add(
            &self.profile.port_counters.0,
            None,
            ports.iter().map(|port| hash(&port.id)).collect(),
        );
        tally.add(
            &self.profile.optics.0,
            None,
            ports.iter().map(|port| layout.optics.get(&port.name)).collect(),
        );
        for priority in 0..PRIORITIES {
            tally.add(
                &self.profile.queue_counters.0,
                Some(priority as u8),
                layout.queue_ids.iter().map(|ids| hash(&ids[priority])).collect(),
            );
        }
        let Tally { mut columns, behaviours, unavailable, .. } = tally;
        columns.insert(
            Counter::LinkDowns.of_port(),
            ports.iter().map(|port| link_downs(layout.states.get(&port.name)?)).collect(),
        );
        if layout.device.behaviours != behaviours {
            Arc::make_mut(&mut layout.device).behaviours = behaviours;
        }
        Ok(Reading {
            unavailable,
            ..Reading::new(layout.device.clone(), time, columns.into_iter().collect())
        })
    }
}

/// The counters of a switch, as they are gathered.
struct Tally<'a> {
    layout: &'a Layout,
    columns: BTreeMap<Key, Column<u64>>,
    behaviours: Behaviours,
    unavailable: Vec<String>,
}

impl Tally<'_> {
    /// `hashes` has one for each port: its own, or that of the queue of `priority`.
    fn add(&mut self, rules: &[Rule], priority: Option<u8>, hashes: Vec<Option<&Fields>>) {
        for rule in rules {
            let polling =
                rule.group.as_ref().and_then(|group| self.layout.groups.get(group).copied());
            let Polling::Every(refresh) = polling.unwrap_or(Polling::Every(None)) else { continue };
            let key = priority.map_or(rule.key, |priority| rule.key.counter.at(priority));
            let (column, mut is_used) = (self.columns.entry(key).or_default(), false);
            for (row, (hash, port)) in hashes.iter().zip(&self.layout.device.ports).enumerate() {
                let Some(hash) = hash.filter(|_| column.get(row).is_none()) else { continue };
                match rule.read(port.speed, |name| Ok(hash.get(name).filter(|text| *text != "N/A")))
                {
                    Ok(Some(value)) => {
                        column.set(row, value);
                        is_used = true;
                    }
                    Ok(None) => {}
                    Err(why) => self.unavailable.push(format!("{}: {why}", port.name)),
                }
            }
            if is_used {
                self.behaviours.declare(key, rule.behaviour(refresh));
            }
        }
    }
}

/// `flap_count` counts every change of state, from down at the start.
fn link_downs(state: &Fields) -> Option<u64> {
    state.get("flap_count")?.parse().ok().map(|changes: u64| changes / 2)
}
