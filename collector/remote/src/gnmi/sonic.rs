//! SONiC's tables as its gNMI server shows them (github.com/sonic-net/sonic-gnmi).
//!
//! To read, the prefix's target names the database, and the path is the table and key. To write,
//! the origin is `sonic-db` and the path begins with the database and the ASIC's namespace.

use serde_json::{Map, Value};
use weir_local::sonic::{Database, Fields, Table, Tables};
use weir_model::fleet::DeviceError;

use super::{
    Client,
    messages::{Encoding, GetRequest, Path, SetRequest, Update},
};

impl Tables for Client {
    async fn table(&self, database: Database, name: &str) -> Result<Table, DeviceError> {
        let entries = self.object(database, Path::of([name])).await?.into_iter();
        Ok(entries
            .filter_map(|(key, entry)| {
                if let Value::Object(entry) = entry { Some((key, fields(entry))) } else { None }
            })
            .collect())
    }

    async fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        self.object(database, Path::of([table].into_iter().chain(key))).await.map(fields)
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
    async fn object(
        &self,
        database: Database,
        path: Path,
    ) -> Result<Map<String, Value>, DeviceError> {
        let prefix = Path { target: database.name().into(), ..Path::default() };
        let request = GetRequest {
            prefix: Some(prefix),
            path: vec![path],
            encoding: Encoding::JsonIetf.into(),
        };
        let notifications = self.get(request).await?.unwrap_or_default().notification;
        let mut object = Map::new();
        for update in notifications.iter().flat_map(|notification| &notification.update) {
            let Value::Object(members) = update.json().map_err(DeviceError)? else {
                return Err(DeviceError(format!(
                    "{} answered with something that is not a table",
                    database.name()
                )));
            };
            object.extend(members);
        }
        Ok(object)
    }
}

/// The same counter may come as a string in one reply and a number in the next.
fn fields(object: Map<String, Value>) -> Fields {
    let text = |value| if let Value::String(text) = value { text } else { value.to_string() };
    object.into_iter().map(|(name, value)| (name, text(value))).collect()
}
