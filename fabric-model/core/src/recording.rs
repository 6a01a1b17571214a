//! Snapshots as lines of JSON. Unknown keys are passed over, and what is unknown is left out.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    counters::{Behaviours, Columns, Counter, Key},
    ecn::EcnLimits,
    reading::{Description, EcnProfile, PortInfo, Reading, Silent, Snapshot, Timestamp},
    topology::DeviceKind,
    workload::PRIORITIES,
};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line {
    version: Option<u32>,
    time: Timestamp,
    devices: Vec<DeviceRecord>,
}

#[derive(Serialize, Deserialize)]
struct DeviceRecord {
    name: String,
    kind: DeviceKind,
    #[serde(flatten)]
    state: DeviceState,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DeviceState {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    ports: Vec<PortRecord>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ecn_profiles: BTreeMap<String, EcnProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ecn_limits: Option<EcnLimits>,
    #[serde(skip_serializing_if = "Behaviours::is_empty")]
    behaviour: Behaviours,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unavailable: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct PortRecord {
    #[serde(flatten)]
    info: PortInfo,
    #[serde(default)]
    counters: Map<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    priorities: BTreeMap<String, Map<String, Value>>,
}

impl Serialize for Snapshot {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let silent = self.silent.iter().map(|Silent { name, kind, error }| DeviceRecord {
            name: name.clone(),
            kind: *kind,
            state: DeviceState { error: Some(error.clone()), ..DeviceState::default() },
        });
        let devices = self.readings.iter().map(DeviceRecord::from).chain(silent).collect();
        Line { version: Some(VERSION), time: self.time, devices }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let Line { version, time, devices } = Line::deserialize(deserializer)?;
        if let Some(version) = version.filter(|&version| version != VERSION) {
            return Err(Error::custom(format!("this Weir reads version {VERSION}, not {version}")));
        }
        let mut snapshot = Self { time, readings: Vec::new(), silent: Vec::new() };
        for mut record in devices {
            match record.state.error.take() {
                Some(error) => {
                    snapshot.silent.push(Silent { name: record.name, kind: record.kind, error })
                }
                None => snapshot.readings.push(record.into_reading(time).map_err(Error::custom)?),
            }
        }
        Ok(snapshot)
    }
}

impl From<&Reading> for DeviceRecord {
    fn from(reading: &Reading) -> Self {
        let Description { name, kind, site, role, ports, ecn_profiles, ecn_limits, behaviours } =
            Description::clone(&reading.device);
        let ports = ports.into_iter().enumerate().map(|(row, info)| {
            let mut port = PortRecord { info, counters: Map::new(), priorities: BTreeMap::new() };
            for (key, value) in reading.counters.of_port(row) {
                let group = match key.priority {
                    Some(priority) => port.priorities.entry(priority.to_string()).or_default(),
                    None => &mut port.counters,
                };
                group.insert(key.counter.name().to_owned(), value.into());
            }
            port
        });
        let state = DeviceState {
            error: None,
            time: Some(reading.time),
            epoch: reading.epoch.clone(),
            site,
            role,
            ports: ports.collect(),
            ecn_profiles,
            ecn_limits,
            behaviour: behaviours,
            unavailable: reading.unavailable.clone(),
        };
        Self { name, kind, state }
    }
}

impl DeviceRecord {
    fn into_reading(self, snapshot_time: Timestamp) -> Result<Reading, String> {
        let Self { name, kind, state } = self;
        let mut counters = Columns::default();
        for (row, port) in state.ports.iter().enumerate() {
            port.read_counters(row, &mut counters)
                .map_err(|why| format!("{name}:{}: {why}", port.info.name))?;
        }
        let device = Description {
            name,
            kind,
            site: state.site,
            role: state.role,
            ports: state.ports.into_iter().map(|port| port.info).collect(),
            ecn_profiles: state.ecn_profiles,
            ecn_limits: state.ecn_limits,
            behaviours: state.behaviour,
        };
        Ok(Reading {
            device: Arc::new(device),
            time: state.time.unwrap_or(snapshot_time),
            epoch: state.epoch,
            counters,
            unavailable: state.unavailable,
        })
    }
}

impl PortRecord {
    fn read_counters(&self, row: usize, columns: &mut Columns<u64>) -> Result<(), String> {
        let mut groups = vec![(None, &self.counters)];
        for (text, group) in &self.priorities {
            let priority =
                text.parse().ok().filter(|&priority: &u8| usize::from(priority) < PRIORITIES);
            groups.push((Some(priority.ok_or(format!("there is no priority `{text}`"))?), group));
        }
        for (priority, group) in groups {
            for (name, value) in group.iter().filter(|(_, value)| !value.is_null()) {
                let Some(counter) = Counter::named(name) else { continue };
                // JSON_IETF and JavaScript both write large integers as strings.
                let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
                let number =
                    number.ok_or_else(|| format!("{name} is {value}, which is not a count"))?;
                columns.set(Key { priority, counter }, row, number);
            }
        }
        Ok(())
    }
}
