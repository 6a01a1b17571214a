//! One poll of a SONiC switch.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use weir_model::{
    counters::{Behaviours, Columns, Counter, Key},
    ecn::EcnLimits,
    fleet::DeviceError,
    hostlist::natural_order,
    reading::{Description, PortInfo, Reading, steady_now},
    topology::{DeviceKind, PortName},
    units::{BitRate, Nanos},
    workload::PRIORITIES,
};

use super::{
    Database::{Application, Config, Counters},
    Fields, Sonic, Table, Tables,
    qos::Qos,
    wred,
};
use crate::profile::{self, Mapping};

const PRIORITY: &str = "{priority}";

impl<T: Tables> Sonic<T> {
    /// Only the first request must succeed. Any other table that fails is noted and passed over.
    /// Object ids change with a restart or a breakout, so the name maps are read every time.
    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let port_ids = self.tables.entry(Counters, "COUNTERS_PORT_NAME_MAP", None).await?;
        let time = steady_now();
        let mut unavailable = Vec::new();
        let [hashes, states, neighbours, configs, port_qos, queue_maps, queues, profiles] = self
            .tables_or_empty(
                &mut unavailable,
                [
                    (Counters, "COUNTERS"),
                    (Application, "PORT_TABLE"),
                    (Application, "LLDP_ENTRY_TABLE"),
                    (Config, "PORT"),
                    (Config, "PORT_QOS_MAP"),
                    (Config, "MAP_PFC_PRIORITY_TO_QUEUE"),
                    (Config, "QUEUE"),
                    (Config, wred::TABLE),
                ],
            )
            .await;
        let queue_ids = or_empty(
            self.tables.entry(Counters, "COUNTERS_QUEUE_NAME_MAP", None).await,
            "the queue map",
            &mut unavailable,
        );
        let qos = Qos::new(port_qos, queue_maps, &queues);

        // PORT_TABLE also holds the markers `PortConfigDone` and `PortInitDone`.
        let stated = states.keys().filter(|key| !key.ends_with("Done"));
        let names: BTreeSet<&String> =
            port_ids.keys().chain(configs.keys()).chain(stated).chain(qos.bound_ports()).collect();
        let mut names: Vec<&String> = names.into_iter().collect();
        names.sort_by_cached_key(|name| natural_order(name));
        if names.is_empty() && profiles.is_empty() {
            let why = unavailable.pop().unwrap_or("it has none of SONiC's port tables".to_owned());
            return Err(DeviceError(why));
        }

        let mut device = Description::new(name, DeviceKind::Switch);
        let mut tally =
            Tally { groups: self.groups(&mut unavailable).await, unavailable, ..Tally::default() };
        for (row, name) in names.into_iter().enumerate() {
            let port = PortInfo {
                name: name.clone(),
                id: port_ids.get(name).cloned(),
                pfc_priorities: qos.pfc_priorities(name),
                neighbor: neighbours.get(name).and_then(neighbour),
                ecn_bindings: qos.ecn_bindings(name),
                ..link_state(states.get(name), configs.get(name))
            };
            let hash = |id: Option<&String>| id.and_then(|id| hashes.get(id));
            let queue_hash =
                |priority| hash(queue_ids.get(&format!("{name}:{}", qos.queue_of(name, priority))));
            tally.add_port(&self.profile, row, &port, hash(port.id.as_ref()), queue_hash);
            if let Some(downs) = link_downs(states.get(name)) {
                tally.counters.set(Counter::LinkDowns.of_port(), row, downs);
            }
            device.ports.push(port);
        }
        for (name, fields) in profiles {
            match wred::profile(&fields) {
                Ok(profile) => drop(device.ecn_profiles.insert(name, profile)),
                Err(why) => tally.unavailable.push(format!("profile {name}: {why}")),
            }
        }
        device.ecn_limits = Some(self.ecn_limits());
        device.behaviours = tally.behaviours;
        Ok(Reading {
            device: device.into(),
            time,
            epoch: None,
            counters: tally.counters,
            unavailable: tally.unavailable,
        })
    }

    pub(super) fn ecn_limits(&self) -> EcnLimits {
        let ranges = &self.profile.ecn;
        EcnLimits {
            max_threshold: ranges.max_threshold.0,
            threshold_step: ranges.threshold_step.0,
            pmax_step: ranges.pmax_step.0,
        }
    }

    async fn tables_or_empty<const N: usize>(
        &self,
        unavailable: &mut Vec<String>,
        wanted: [(super::Database, &str); N],
    ) -> [Table; N] {
        let mut replies =
            join_all(wanted.map(|(database, name)| self.tables.table(database, name)))
                .await
                .into_iter();
        wanted.map(|(_, name)| {
            replies.next().map(|reply| or_empty(reply, name, unavailable)).unwrap_or_default()
        })
    }

    async fn groups(&self, unavailable: &mut Vec<String>) -> BTreeMap<String, Polling> {
        let entries =
            join_all(self.profile.groups.values().map(|group| {
                self.tables.entry(Config, table_of(&group.entry), key_of(&group.entry))
            }))
            .await;
        let mut groups = BTreeMap::new();
        for ((name, group), entry) in self.profile.groups.iter().zip(entries) {
            let entry = or_empty(entry, &group.entry, unavailable);
            let interval = entry
                .get("POLL_INTERVAL")
                .and_then(|millis| millis.parse().ok())
                .map(Nanos::millis);
            let mut polling =
                Polling::Every(interval.or(group.interval.map(|interval| interval.0)));
            if entry.get("FLEX_COUNTER_STATUS").is_some_and(|status| status == "disable") {
                unavailable
                    .push(format!("counters frozen: polling is switched off in {}", group.entry));
                polling = Polling::Off;
            }
            groups.insert(name.clone(), polling);
        }
        groups
    }
}

#[derive(Clone, Copy)]
enum Polling {
    /// Its counters stand still, and would read as an idle port.
    Off,
    Every(Option<Nanos>),
}

/// The counters of a switch, as they are gathered.
#[derive(Default)]
struct Tally {
    groups: BTreeMap<String, Polling>,
    counters: Columns<u64>,
    behaviours: Behaviours,
    unavailable: Vec<String>,
}

impl Tally {
    fn add_port<'a>(
        &mut self,
        profile: &profile::Sonic,
        row: usize,
        port: &PortInfo,
        hash: Option<&Fields>,
        queue_hash: impl Fn(u8) -> Option<&'a Fields>,
    ) {
        let is_by_priority =
            |mapping: &&Mapping| mapping.from.0.iter().any(|field| field.contains(PRIORITY));
        for mapping in profile.port_counters.iter().filter(|mapping| !is_by_priority(mapping)) {
            self.add(mapping, None, row, port, hash);
        }
        for priority in 0..PRIORITIES as u8 {
            for mapping in profile.port_counters.iter().filter(is_by_priority) {
                self.add(mapping, Some(priority), row, port, hash);
            }
            let queue = queue_hash(priority);
            for mapping in &profile.queue_counters {
                self.add(mapping, Some(priority), row, port, queue);
            }
        }
    }

    fn add(
        &mut self,
        mapping: &Mapping,
        priority: Option<u8>,
        row: usize,
        port: &PortInfo,
        hash: Option<&Fields>,
    ) {
        let key = Key { priority, counter: mapping.counter.0 };
        let polling = mapping.group.as_ref().and_then(|group| self.groups.get(group).copied());
        let (Some(hash), Polling::Every(refresh)) = (hash, polling.unwrap_or(Polling::Every(None)))
        else {
            return;
        };
        if self.counters.get(key, row).is_some() {
            return;
        }
        let digit = priority.map(|priority| priority.to_string()).unwrap_or_default();
        let field = |name: &str| {
            Ok(hash.get(&name.replace(PRIORITY, &digit)).filter(|text| *text != "N/A"))
        };
        match mapping.read(port.speed, field) {
            Ok(Some(value)) => {
                self.counters.set(key, row, value);
                self.behaviours.declare(key, mapping.behaviour(refresh));
            }
            Ok(None) => {}
            Err(why) => {
                self.unavailable.push(format!("{}: {}", port.name, why.replace(PRIORITY, &digit)))
            }
        }
    }
}

/// What the port is doing comes before what it was told to do.
fn link_state(state: Option<&Fields>, config: Option<&Fields>) -> PortInfo {
    let field = |name| [state, config].into_iter().flatten().find_map(|fields| fields.get(name));
    PortInfo {
        up: field("oper_status").map(|status| status == "up"),
        speed: field("speed")
            .and_then(|mbps| mbps.parse().ok())
            .filter(|&mbps| mbps > 0)
            .map(BitRate::mbps),
        mtu: field("mtu").and_then(|mtu| mtu.parse().ok()),
        ..PortInfo::default()
    }
}

/// `flap_count` counts every change of state, from down at the start.
fn link_downs(state: Option<&Fields>) -> Option<u64> {
    state?.get("flap_count")?.parse().ok().map(|changes: u64| changes / 2)
}

/// A port id is a name only in some subtypes (IEEE 802.1AB, table 8-3). With a MAC address or a
/// bare number, lldpd and Junos both put the name in the description.
fn neighbour(entry: &Fields) -> Option<PortName> {
    let field = |name: &str| {
        entry
            .get(&format!("lldp_rem_{name}"))
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
    };
    let id = field("port_id");
    let is_opaque =
        field("port_id_subtype") == Some("3") || id.is_none_or(|id| id.parse::<u64>().is_ok());
    let described =
        field("port_desc").filter(|description| is_opaque && !description.contains(' '));
    Some(PortName::new(field("sys_name").or(field("chassis_id"))?, described.or(id)?))
}

fn or_empty<V: Default>(
    reply: Result<V, DeviceError>,
    what: &str,
    unavailable: &mut Vec<String>,
) -> V {
    reply.unwrap_or_else(|error| {
        unavailable.push(format!("{what}: {error}"));
        V::default()
    })
}

fn table_of(entry: &str) -> &str {
    entry.split_once('|').map_or(entry, |(table, _)| table)
}

fn key_of(entry: &str) -> Option<&str> {
    entry.split_once('|').map(|(_, key)| key)
}
