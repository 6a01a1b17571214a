//! SONiC's tables as its gNMI server shows them (github.com/sonic-net/sonic-gnmi).
//!
//! To read, the prefix's target names the database, and the path is the table and key. To write,
//! the origin is `sonic-db` and the path begins with the database and the ASIC's namespace.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use weir_local::sonic::{Database, Fields, Table, Tables};
use weir_model::fleet::DeviceError;

use super::{
    Client,
    messages::{Encoding, GetRequest, Path, SetRequest, Update},
};

impl Tables for Client {
    async fn table(&self, database: Database, name: &str) -> Result<Table, DeviceError> {
        self.object(database, Path::of([name]), entries).await
    }

    async fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        self.object(database, Path::of([table].into_iter().chain(key)), fields).await
    }

    /// SONiC's YANG models refuse an entry that has lost only some of its fields.
    async fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> Result<(), DeviceError> {
        // The server makes a JSON pointer of the path, in which a slash is `~1`.
        let mut path = Path {
            origin: "sonic-db".into(),
            ..Path::of([Database::Config.name(), "localhost", table, &key.replace('/', "~1")])
        };
        let mut request = SetRequest::default();
        match fields {
            // Nothing can be added to a table that is not there.
            Some(fields) if self.table(Database::Config, table).await?.is_empty() => {
                path.elem.pop();
                request.update.push(Update::json_ietf(path, &serde_json::json!({key: fields})));
            }
            Some(fields) => {
                request.update.push(Update::json_ietf(path, &serde_json::json!(fields)))
            }
            None => request.delete.push(path),
        }
        self.set(request).await.map(drop)
    }

    /// A field at a time within one Set: a value for the whole entry would replace it.
    async fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        let mut request = SetRequest::default();
        for (field, value) in fields {
            let path = Path {
                origin: "sonic-db".into(),
                ..Path::of([Database::Config.name(), "localhost", table, key, field])
            };
            match value {
                Some(value) => request.update.push(Update::json_ietf(path, &value.as_str().into())),
                None => request.delete.push(path),
            }
        }
        self.set(request).await.map(drop)
    }
}

impl Client {
    async fn object<T: DeserializeOwned>(
        &self,
        database: Database,
        path: Path,
        shapeless: fn(Map<String, Value>) -> BTreeMap<String, T>,
    ) -> Result<BTreeMap<String, T>, DeviceError> {
        let prefix = Path { target: database.name().into(), ..Path::default() };
        let request = GetRequest {
            prefix: Some(prefix),
            path: vec![path],
            encoding: Encoding::JsonIetf.into(),
        };
        let notifications = self.get(request).await?.unwrap_or_default().notification;
        let mut object = BTreeMap::new();
        for update in notifications.iter().flat_map(|notification| &notification.update) {
            // Nearly always it is text throughout, which is much quicker to read.
            let mut members =
                match update.json_bytes().and_then(|bytes| serde_json::from_slice(bytes).ok()) {
                    Some(members) => members,
                    None => match update.json().map_err(DeviceError)? {
                        Value::Object(members) => shapeless(members),
                        _ => {
                            return Err(DeviceError(format!(
                                "{} answered with something that is not a table",
                                database.name()
                            )));
                        }
                    },
                };
            object.append(&mut members);
        }
        Ok(object)
    }
}

fn entries(object: Map<String, Value>) -> Table {
    let entry = |(key, entry)| {
        if let Value::Object(entry) = entry { Some((key, fields(entry))) } else { None }
    };
    object.into_iter().filter_map(entry).collect()
}

/// The same counter may come as a string in one reply and a number in the next.
fn fields(object: Map<String, Value>) -> Fields {
    let text = |value| if let Value::String(text) = value { text } else { value.to_string() };
    object.into_iter().map(|(name, value)| (name, text(value))).collect()
}
