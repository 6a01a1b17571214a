//! SONiC's tables as its gNMI server shows them (`sonic_data_client` in sonic-net/sonic-gnmi).
//!
//! To read, the prefix's target names the database and the namespace, and the path is the table
//! and key. To write, the origin is `sonic-db`, and the server hands a JSON patch to SONiC's
//! generic configuration updater.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tonic::{Code, Status};
use weir_local::sonic::{Database, Fields, Table, Tables};
use weir_model::fleet::DeviceError;

use super::{
    Client,
    messages::{Encoding, GetRequest, Path, SetRequest, Update},
};

pub const SAVES_EVERYTHING: &str = "SONiC's gNMI server saves the whole running configuration with each write, \
    other people's unsaved changes too, and cannot show whether there are any. Write through \
    `weir-agent --sonic`, which saves nothing; or if nobody leaves changes unsaved, add \
    `save_config: true` to the switch's group, or `save_config` to its target's options";
const UPDATER_LIMITS: &str = "up to 202505, SONiC's updater only replaces green thresholds and \
    probabilities that are already set, on the ASICs that it lists; and up to 202411, only those \
    of AZURE_LOSSLESS. `weir-agent --sonic` has no such limit";

const MAX_ASICS: usize = 64;
/// A port's counters take about 10 KB, and the server sends at most 4 MiB.
const OBJECTS_IN_A_GET: usize = 128;
const ASK_FOR_ABSENT_EVERY: Duration = Duration::from_secs(300);

pub struct SonicTables {
    client: Arc<Client>,
    /// Absent for the default one.
    namespace: Option<String>,
    may_save: bool,
    /// Set once all of `COUNTERS` has proved too large for one reply.
    absent: Mutex<Option<Absent>>,
}

/// Objects that have no counters. One of them fails a whole Get.
struct Absent {
    ids: HashSet<String>,
    since: Instant,
}

impl Tables for SonicTables {
    /// The default namespace of a switch with several ASICs has no ports. One with a single ASIC
    /// passes over the namespace in a target, so each must give its own name.
    async fn namespaces(&self) -> Result<Vec<(String, Self)>, DeviceError> {
        let mut found = Vec::new();
        if self.has_ports().await? {
            return Ok(found);
        }
        for name in (0..MAX_ASICS).map(|number| format!("asic{number}")) {
            let asic = Self {
                namespace: Some(name.clone()),
                ..Self::new(self.client.clone(), self.may_save)
            };
            let path = Path::of(["DEVICE_METADATA", "localhost"]);
            let own: Fields = match asic.get(Database::Config, vec![path]).await? {
                Ok(updates) => object(&updates, fields)?,
                Err(status) if is_absence(&status) => break,
                Err(status) if status.message().contains("Invalid target") => break,
                Err(status) => return Err(self.client.explain(&status)),
            };
            if !own.get("asic_name").is_some_and(|own| own.eq_ignore_ascii_case(&name)) {
                break;
            }
            found.push((name, asic));
        }
        Ok(if found.len() > 1 { found } else { Vec::new() })
    }

    async fn table(&self, database: Database, name: &str) -> Result<Table, DeviceError> {
        let reply = self.get(database, vec![Path::of([name])]).await?;
        object(&self.or_absent(reply)?, entries)
    }

    async fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        let reply = self.get(database, vec![Path::of([table].into_iter().chain(key))]).await?;
        object(&self.or_absent(reply)?, fields)
    }

    async fn counters(&self, ids: &[&str]) -> Result<Table, DeviceError> {
        let mut absent = self.absent.lock().await;
        if absent.is_none() {
            match self.get(Database::Counters, vec![Path::of(["COUNTERS"])]).await? {
                Err(status) if status.code() == Code::ResourceExhausted => {}
                reply => return object(&self.or_absent(reply)?, entries),
            }
        }
        let known = absent.take().filter(|known| known.since.elapsed() < ASK_FOR_ABSENT_EVERY);
        let absent = absent
            .insert(known.unwrap_or_else(|| Absent { ids: HashSet::new(), since: Instant::now() }));
        let ids: Vec<&str> = ids.iter().copied().filter(|id| !absent.ids.contains(*id)).collect();
        let mut table = Table::new();
        for ids in ids.chunks(OBJECTS_IN_A_GET) {
            table.append(&mut self.some_counters(ids).await?);
        }
        let missing = ids.into_iter().filter(|id| table.get(*id).is_none_or(Fields::is_empty));
        absent.ids.extend(missing.map(str::to_owned));
        Ok(table)
    }

    /// The updater adds nothing to a table that is not there, and leaves no table empty. So the
    /// first and the last entry go with their table, which the server must just have shown to
    /// hold nothing else.
    async fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> Result<(), DeviceError> {
        let root = self.root_for_writing().await?;
        let present = self.table(Database::Config, table).await?;
        let mut request = SetRequest::default();
        match fields {
            Some(fields) if present.is_empty() => request
                .update
                .push(Update::json_ietf(below(&root, &[table]), &json!({key: fields}))),
            Some(fields) => {
                request.update.push(Update::json_ietf(below(&root, &[table, key]), &json!(fields)))
            }
            None if present.keys().eq([key]) => request.delete.push(below(&root, &[table])),
            None => request.delete.push(below(&root, &[table, key])),
        }
        self.client.set(request).await.map(drop)
    }

    /// A field at a time within one Set: a value for the whole entry would replace it.
    async fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        let (root, mut request) = (self.root_for_writing().await?, SetRequest::default());
        for (field, value) in fields {
            let path = below(&root, &[table, key, field]);
            match value {
                Some(value) => request.update.push(Update::json_ietf(path, &value.as_str().into())),
                None => request.delete.push(path),
            }
        }
        self.client.set(request).await.map(drop).map_err(|DeviceError(why)| {
            let is_limited = why.contains("WRED_PROFILE table is illegal");
            DeviceError(if is_limited { format!("{why}; {UPDATER_LIMITS}") } else { why })
        })
    }
}

impl SonicTables {
    /// Those of the default namespace. Without `may_save` they only read.
    pub fn new(client: Arc<Client>, may_save: bool) -> Self {
        Self { client, namespace: None, may_save, absent: Mutex::default() }
    }

    /// Whether the target is a SONiC switch at all.
    pub(super) async fn exist(&self) -> Result<bool, DeviceError> {
        Ok(self.has_ports().await? || !self.namespaces().await?.is_empty())
    }

    async fn has_ports(&self) -> Result<bool, DeviceError> {
        let ports = self.entry(Database::Counters, "COUNTERS_PORT_NAME_MAP", None).await?;
        Ok(ports.values().any(|id| id.starts_with("oid:")))
    }

    async fn some_counters(&self, ids: &[&str]) -> Result<Table, DeviceError> {
        let paths = ids.iter().map(|id| Path::of(["COUNTERS", id])).collect();
        match self.get(Database::Counters, paths).await? {
            Err(status) if is_absence(&status) => {
                let one = async |id: &str| {
                    let fields = self.entry(Database::Counters, "COUNTERS", Some(id)).await?;
                    Ok((id.to_owned(), fields))
                };
                let all: Vec<_> = ids.iter().map(|id| one(id)).collect();
                try_join_all(all).await.map(Table::from_iter)
            }
            // The updates come in any order.
            reply => self
                .or_absent(reply)?
                .chunks(1)
                .filter_map(|update| {
                    let id = update[0].path.as_ref()?.elem.last()?.name.clone();
                    Some(object(update, fields).map(|fields| (id, fields)))
                })
                .collect(),
        }
    }

    /// From 202405 the database is followed by a namespace, and before that by the table. Only
    /// the older servers find anything at the path that is tried here.
    async fn root_for_writing(&self) -> Result<Path, DeviceError> {
        if !self.may_save {
            return Err(DeviceError(SAVES_EVERYTHING.to_owned()));
        }
        let database = Path { origin: "sonic-db".into(), ..Path::of([Database::Config.name()]) };
        if let Some(namespace) = &self.namespace {
            return Ok(below(&database, &[namespace]));
        }
        let path = below(&database, &["DEVICE_METADATA", "localhost"]);
        let updates = self.get_at(None, vec![path]).await?.unwrap_or_default();
        let is_old = object(&updates, fields).is_ok_and(|own| !own.is_empty());
        Ok(if is_old { database } else { below(&database, &["localhost"]) })
    }

    async fn get(
        &self,
        database: Database,
        paths: Vec<Path>,
    ) -> Result<Result<Vec<Update>, Status>, DeviceError> {
        let target = match &self.namespace {
            Some(namespace) => format!("{}/{namespace}", database.name()),
            None => database.name().to_owned(),
        };
        self.get_at(Some(Path { target, ..Path::default() }), paths).await
    }

    async fn get_at(
        &self,
        prefix: Option<Path>,
        path: Vec<Path>,
    ) -> Result<Result<Vec<Update>, Status>, DeviceError> {
        let request = GetRequest { prefix, path, encoding: Encoding::JsonIetf.into() };
        let reply = self.client.get_or_status(request).await?;
        Ok(reply.map(|reply| reply.notification.into_iter().flat_map(|one| one.update).collect()))
    }

    fn or_absent(&self, reply: Result<Vec<Update>, Status>) -> Result<Vec<Update>, DeviceError> {
        match reply {
            Err(status) if is_absence(&status) => Ok(Vec::new()),
            reply => reply.map_err(|status| self.client.explain(&status)),
        }
    }
}

/// The server answers NotFound for every failure of a Get, a Redis that is down too. Only its
/// message tells that Redis was asked, and had nothing.
fn is_absence(status: &Status) -> bool {
    let message = status.message();
    status.code() == Code::NotFound
        && (message == "redis: nil"
            || message.starts_with("No valid entry found")
            || (message.starts_with("Failed to find") && message.ends_with("<nil> []")))
}

/// The server makes a JSON pointer of the path, in which a slash is `~1`.
fn below(root: &Path, names: &[&str]) -> Path {
    let names: Vec<String> = names.iter().map(|name| name.replace('/', "~1")).collect();
    let mut path = root.clone();
    path.elem.extend(Path::of(names.iter().map(String::as_str)).elem);
    path
}

fn object<T: DeserializeOwned>(
    updates: &[Update],
    shapeless: fn(Map<String, Value>) -> BTreeMap<String, T>,
) -> Result<BTreeMap<String, T>, DeviceError> {
    let mut object = BTreeMap::new();
    for update in updates {
        // Nearly always it is text throughout, which is much quicker to read.
        let mut members =
            match update.json_bytes().and_then(|bytes| serde_json::from_slice(bytes).ok()) {
                Some(members) => members,
                None => match update.json()? {
                    Value::Object(members) => shapeless(members),
                    _ => return Err(DeviceError("its answer is not a table".to_owned())),
                },
            };
        object.append(&mut members);
    }
    Ok(object)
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
