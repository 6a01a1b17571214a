//! `database_global.json`, which names the Redis of each ASIC (`dockers/docker-database` in sonic-buildimage).

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, de::DeserializeOwned};
use weir_model::fleet::DeviceError;

use super::Database;

pub(super) const DEFAULT_FILE: &str = "/var/run/redis/sonic-db/database_global.json";

/// Where one database is.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) number: u8,
}

#[derive(Deserialize)]
struct Global {
    #[serde(rename = "INCLUDES")]
    includes: Vec<Include>,
}

/// The host's has no namespace, and neither has that of a SmartSwitch's DPU.
#[derive(Deserialize)]
struct Include {
    namespace: Option<String>,
    include: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Config {
    instances: BTreeMap<String, Instance>,
    databases: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Instance {
    hostname: String,
    port: u16,
}

#[derive(Deserialize)]
struct Entry {
    id: u8,
    instance: String,
}

/// Each namespace, with the places of [`Database::ALL`].
pub(super) fn read(file: &Path) -> Result<Vec<(String, Vec<Place>)>, DeviceError> {
    let mut namespaces = Vec::new();
    for Include { namespace, include } in parse::<Global>(file)?.includes {
        let Some(name) = namespace.filter(|name| !name.is_empty()) else { continue };
        let own = file.parent().unwrap_or(Path::new("")).join(include);
        let Config { instances, databases } = parse(&own)?;
        let place = |database: &Database| {
            let found = databases.get(database.name()).and_then(|Entry { id, instance }| {
                let Instance { hostname, port } = instances.get(instance)?;
                Some(Place { host: hostname.clone(), port: *port, number: *id })
            });
            found.ok_or_else(|| {
                DeviceError(format!("{} does not say where {} is", own.display(), database.name()))
            })
        };
        namespaces.push((name, Database::ALL.iter().map(place).collect::<Result<_, _>>()?));
    }
    Ok(namespaces)
}

fn parse<T: DeserializeOwned>(file: &Path) -> Result<T, DeviceError> {
    let bytes = fs::read(file).map_err(|error| DeviceError::caused(file.display(), &error))?;
    serde_json::from_slice(&bytes).map_err(|error| DeviceError::caused(file.display(), &error))
}
