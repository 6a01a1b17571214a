//! Compares the tables that matter to RoCE with what `config save` last wrote.

use std::collections::BTreeSet;

use serde_json::Value;
use weir_formats::read_bytes;
use weir_model::fleet::DeviceError;

use super::{Asic, Database::Config, Fields, Table, Tables, qos::referent};

const TABLES: [&str; 15] = [
    "PORT",
    "CABLE_LENGTH",
    "PORT_QOS_MAP",
    "DSCP_TO_TC_MAP",
    "TC_TO_QUEUE_MAP",
    "TC_TO_PRIORITY_GROUP_MAP",
    "MAP_PFC_PRIORITY_TO_QUEUE",
    "QUEUE",
    "SCHEDULER",
    "WRED_PROFILE",
    "PFC_WD",
    "BUFFER_POOL",
    "BUFFER_PROFILE",
    "BUFFER_PG",
    "BUFFER_QUEUE",
];
/// A port gets defaults for its other fields as the switch starts.
const PORT_FIELDS: [&str; 5] = ["admin_status", "speed", "mtu", "fec", "pfc_asym"];

impl<T: Tables> Asic<T> {
    /// The entries that differ, as `TABLE|KEY`. Gives `None` where the saved file is out of reach.
    pub(super) async fn unsaved(&self) -> Result<Option<Vec<String>>, DeviceError> {
        let Some(file) = self.tables.saved_config() else { return Ok(None) };
        let bytes = read_bytes(file).map_err(|error| DeviceError(error.to_string()))?;
        let saved: Value = serde_json::from_slice(&bytes)
            .map_err(|error| DeviceError(format!("{}: {error}", file.display())))?;
        let starts_watchdog = saved["DEVICE_METADATA"]["localhost"]["default_pfc_wd_status"]
            == "enable"
            && saved["PFC_WD"].is_null();
        let mut unsaved = Vec::new();
        for name in TABLES.into_iter().filter(|&name| !(name == "PFC_WD" && starts_watchdog)) {
            let (running, saved) =
                (self.tables.table(Config, name).await?, as_in_redis(&saved[name]));
            let keys = BTreeSet::from_iter(running.keys().chain(saved.keys())).into_iter();
            let differing = keys.filter(|&key| {
                let [running, saved] = [&running, &saved].map(|table| table.get(key));
                !is_generated(key, running, saved)
                    && running.map(|it| plain(name, it)) != saved.map(|it| plain(name, it))
            });
            unsaved.extend(differing.map(|key| format!("{name}|{key}")));
        }
        Ok(Some(unsaved))
    }
}

/// buffermgrd makes these from the cables' lengths at each start.
fn is_generated(key: &str, running: Option<&Fields>, saved: Option<&Fields>) -> bool {
    let profile = running.and_then(|entry| entry.get("profile")).map_or(key, |name| referent(name));
    saved.is_none() && profile.starts_with("pg_lossless_")
}

fn as_in_redis(table: &Value) -> Table {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let field = |(name, value): (&String, &Value)| match value {
        Value::Array(items) => {
            (format!("{name}@"), Vec::from_iter(items.iter().map(text)).join(","))
        }
        value => (name.clone(), text(value)),
    };
    let entries = table.as_object().into_iter().flatten();
    entries
        .map(|(key, entry)| {
            (key.clone(), entry.as_object().into_iter().flatten().map(field).collect())
        })
        .collect()
}

fn plain<'a>(table: &str, entry: &'a Fields) -> Vec<(&'a str, &'a str)> {
    let fields = entry.iter().map(|(name, value)| (name.as_str(), referent(value)));
    let counts = |field: &(&str, &str)| match (table, *field) {
        // An empty entry has this one field in Redis.
        (_, ("NULL", _))
        | ("PORT", ("mtu", "9100") | ("admin_status", "down") | ("pfc_asym", "off")) => false,
        ("PORT", (name, _)) => PORT_FIELDS.contains(&name),
        _ => true,
    };
    fields.filter(counts).collect()
}
