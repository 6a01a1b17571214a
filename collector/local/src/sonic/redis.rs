//! SONiC's tables, straight from Redis. That listens only on the switch itself.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisError,
    Value, aio::MultiplexedConnection,
};
use tokio::sync::Mutex;
use weir_model::fleet::DeviceError;

use super::{
    Database, Fields, Table, Tables,
    namespaces::{self, Place},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ENTRIES: usize = 200_000;
const SAVED_CONFIG: &str = "/etc/sonic/config_db.json";

pub struct Redis {
    /// For each of [`Database::ALL`]. A connection is made when first needed, and dropped on any error.
    databases: Vec<(Place, Mutex<Option<MultiplexedConnection>>)>,
    login: Option<RedisLogin>,
    global: Option<PathBuf>,
    saved_config: Option<PathBuf>,
    /// Whether it is the Redis of the switch that this process runs on.
    is_local: bool,
}

/// The login for a Redis with ACLs or `requirepass`.
#[derive(Clone, PartialEq, Eq)]
pub struct RedisLogin {
    pub username: Option<String>,
    pub password: String,
}

impl Redis {
    pub const DEFAULT_PORT: u16 = 6379;

    /// `global` is the `database_global.json` of a switch with several ASICs. For the usual port of
    /// this machine, it is looked for in its usual place.
    pub fn new(host: &str, port: u16, login: Option<RedisLogin>, global: Option<PathBuf>) -> Self {
        let is_here = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let place =
            |database: Database| Place { host: host.into(), port, number: database.number() };
        let is_local = is_here && port == Self::DEFAULT_PORT;
        Self {
            global,
            is_local,
            saved_config: Some(PathBuf::from(SAVED_CONFIG))
                .filter(|file| is_local && file.exists()),
            ..Self::at(Database::ALL.map(place).into(), login)
        }
    }

    /// For a `config_db.json` that is not in its usual place.
    pub fn with_saved_config(self, file: Option<PathBuf>) -> Self {
        Self { saved_config: file.or(self.saved_config), ..self }
    }

    fn at(places: Vec<Place>, login: Option<RedisLogin>) -> Self {
        let databases = places.into_iter().map(|place| (place, Mutex::new(None))).collect();
        Self { databases, login, global: None, saved_config: None, is_local: false }
    }

    async fn run<T: redis::FromRedisValue>(
        &self,
        database: Database,
        add: impl FnOnce(&mut Pipeline),
    ) -> Result<T, DeviceError> {
        let ((place, slot), mut pipeline) = (&self.databases[database as usize], redis::pipe());
        add(&mut pipeline);
        let result =
            async { pipeline.query_async(&mut self.connect(place, slot).await?).await }.await;
        if result.is_err() {
            slot.lock().await.take();
        }
        result.map_err(|error| {
            DeviceError::caused(format_args!("Redis at {}:{}", place.host, place.port), &error)
        })
    }

    async fn connect(
        &self,
        place: &Place,
        slot: &Mutex<Option<MultiplexedConnection>>,
    ) -> Result<MultiplexedConnection, RedisError> {
        let mut slot = slot.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let mut settings = RedisConnectionInfo::default().set_db(place.number.into());
        if let Some(RedisLogin { username, password }) = &self.login {
            settings = settings.set_password(password);
            if let Some(username) = username {
                settings = settings.set_username(username);
            }
        }
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let server = (place.host.as_str(), place.port).into_connection_info()?;
        let client = Client::open(server.set_redis_settings(settings))?;
        Ok(slot
            .insert(client.get_multiplexed_async_connection_with_config(&timeouts).await?)
            .clone())
    }

    /// A key that holds something else than a hash reads as empty, and spoils no other.
    async fn hashes(
        &self,
        database: Database,
        keys: &[String],
    ) -> Result<Vec<Fields>, DeviceError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let replies: Vec<Value> = self
            .run(database, |pipeline| {
                pipeline.ignore_errors();
                for key in keys {
                    pipeline.hgetall(key);
                }
            })
            .await?;
        replies.into_iter().map(fields).collect()
    }
}

impl Tables for Redis {
    fn saved_config(&self) -> Option<&Path> {
        self.saved_config.as_deref()
    }

    async fn namespaces(&self) -> Result<Vec<(String, Self)>, DeviceError> {
        let default =
            Some(Path::new(namespaces::DEFAULT_FILE)).filter(|file| self.is_local && file.exists());
        let found = self
            .global
            .as_deref()
            .or(default)
            .map(namespaces::read)
            .transpose()?
            .unwrap_or_default();
        let tables = |(name, places): (String, _)| {
            let own = format!("config_db{}.json", name.trim_start_matches("asic"));
            let saved_config = self.saved_config.as_ref().map(|file| file.with_file_name(own));
            (name, Self { saved_config, ..Self::at(places, self.login.clone()) })
        };
        Ok(found.into_iter().map(tables).collect())
    }

    /// With `SCAN`, since `KEYS` would hold up the switch's own use of the database.
    async fn table(&self, database: Database, name: &str) -> Result<Table, DeviceError> {
        let prefix = format!("{name}{}", database.separator());
        let (mut table, mut cursor) = (Table::new(), 0u64);
        loop {
            let scan = |pipeline: &mut Pipeline| {
                pipeline
                    .cmd("SCAN")
                    .arg(cursor)
                    .arg("MATCH")
                    .arg(format!("{prefix}*"))
                    .arg("COUNT")
                    .arg(2000);
            };
            let ((next, keys),): ((u64, Vec<Vec<u8>>),) = self.run(database, scan).await?;
            let keys: Vec<String> =
                keys.into_iter().filter_map(|key| String::from_utf8(key).ok()).collect();
            let entries = keys
                .iter()
                .zip(self.hashes(database, &keys).await?)
                .filter(|(_, fields)| !fields.is_empty());
            table.extend(
                entries.filter_map(|(key, fields)| {
                    Some((key.strip_prefix(&prefix)?.to_owned(), fields))
                }),
            );
            if table.len() > MAX_ENTRIES {
                return Err(DeviceError(format!("{name} has more than {MAX_ENTRIES} entries")));
            }
            cursor = next;
            if cursor == 0 {
                return Ok(table);
            }
        }
    }

    async fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        let key = key.map_or_else(
            || table.to_owned(),
            |key| format!("{table}{}{key}", database.separator()),
        );
        Ok(self.hashes(database, &[key]).await?.pop().unwrap_or_default())
    }

    async fn counters(&self, ids: &[&str]) -> Result<Table, DeviceError> {
        let keys: Vec<String> = ids.iter().map(|id| format!("COUNTERS:{id}")).collect();
        let hashes = self.hashes(Database::Counters, &keys).await?;
        Ok(ids.iter().map(|&id| id.to_owned()).zip(hashes).collect())
    }

    async fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> Result<(), DeviceError> {
        let (present, wanted) =
            (self.entry(Database::Config, table, Some(key)).await?, fields.unwrap_or_default());
        let names = wanted.keys().chain(present.keys().filter(|name| !wanted.contains_key(*name)));
        let edits: Vec<_> = names.map(|name| (name.as_str(), wanted.get(name).cloned())).collect();
        self.configure(table, key, &edits).await
    }

    /// Without `MULTI`: the redis crate panics if an ACL forbids that.
    async fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        let key = format!("{table}|{key}");
        let set: Vec<_> =
            fields.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?))).collect();
        let removed: Vec<_> =
            fields.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| *name).collect();
        self.run(Database::Config, |pipeline| {
            if !set.is_empty() {
                pipeline.cmd("HSET").arg(&key).arg(set).ignore();
            }
            if !removed.is_empty() {
                pipeline.hdel(&key, removed).ignore();
            }
        })
        .await
    }
}

impl fmt::Debug for RedisLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisLogin").field("username", &self.username).finish_non_exhaustive()
    }
}

fn fields(reply: Value) -> Result<Fields, DeviceError> {
    let text = |value: &Value| match value {
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    };
    match reply {
        Value::Array(items) => {
            Ok(items.chunks_exact(2).map(|pair| (text(&pair[0]), text(&pair[1]))).collect())
        }
        Value::ServerError(error) if error.code() != "WRONGTYPE" => {
            Err(DeviceError(format!("Redis refuses: {error}")))
        }
        _ => Ok(Fields::new()),
    }
}
