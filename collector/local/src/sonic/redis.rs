//! SONiC's tables, straight from Redis. That listens only on the switch itself.

use std::time::Duration;

use redis::{
    AsyncConnectionConfig, Client, Pipeline, RedisError, Value, aio::MultiplexedConnection,
};
use tokio::sync::Mutex;
use weir_model::fleet::DeviceError;

use super::{Database, Fields, Table, Tables};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ENTRIES: usize = 200_000;

pub struct Redis {
    host: String,
    port: u16,
    /// Made when first needed, and dropped on any error.
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Redis {
    pub fn new(host: String, port: u16) -> Self {
        Self { host, port, connection: Mutex::new(None) }
    }

    /// A pipeline is sent unbroken, so its `SELECT` holds for it though others share the connection.
    async fn run<T: redis::FromRedisValue>(
        &self,
        database: Database,
        add: impl FnOnce(&mut Pipeline),
    ) -> Result<T, DeviceError> {
        let mut pipeline = redis::pipe();
        pipeline.cmd("SELECT").arg(database.number()).ignore();
        add(&mut pipeline);
        let result = async { pipeline.query_async(&mut self.connect().await?).await }.await;
        if result.is_err() {
            self.connection.lock().await.take();
        }
        result.map_err(|error| {
            DeviceError::caused(format_args!("Redis at {}:{}", self.host, self.port), &error)
        })
    }

    async fn connect(&self) -> Result<MultiplexedConnection, RedisError> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let client = Client::open((self.host.as_str(), self.port))?;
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
            pipeline.atomic();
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
