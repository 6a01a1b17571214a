//! A SONiC switch, through its Redis tables. The driver is the same whatever carries them.

mod buffers;
mod layout;
mod ports;
mod qos;
mod reading;
mod redis;
mod routes;
mod wred;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::sync::Mutex;
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
};

use self::layout::Layout;
pub use self::redis::Redis;
use crate::profile::{self, Profiles};

/// A Redis hash.
pub type Fields = BTreeMap<String, String>;
/// Entries by key, without the table's name.
pub type Table = BTreeMap<String, Fields>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Database {
    Application,
    Asic,
    Counters,
    Config,
    State,
}

/// A way to reach the tables. What does not exist is empty.
pub trait Tables: Sync {
    fn table(
        &self,
        database: Database,
        name: &str,
    ) -> impl Future<Output = Result<Table, DeviceError>> + Send;

    /// One entry of a table; or with no key, a hash that stands alone, as the name maps do.
    fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> impl Future<Output = Result<Fields, DeviceError>> + Send;

    /// Makes one CONFIG_DB entry have these fields; or with none, removes it.
    fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> impl Future<Output = Result<(), DeviceError>> + Send {
        async move {
            let (present, wanted) =
                (self.entry(Database::Config, table, Some(key)).await?, fields.unwrap_or_default());
            let spare = present
                .keys()
                .filter(|name| !wanted.contains_key(*name))
                .map(|name| (name.as_str(), None));
            let edits: Vec<_> = spare
                .chain(wanted.iter().map(|(name, value)| (name.as_str(), Some(value.clone()))))
                .collect();
            self.configure(table, key, &edits).await
        }
    }

    /// Sets or removes fields of one CONFIG_DB entry, all in one step.
    fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> impl Future<Output = Result<(), DeviceError>> + Send;
}

impl<T: Tables + Send> Tables for Arc<T> {
    async fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> Result<(), DeviceError> {
        T::replace(self, table, key, fields).await
    }

    async fn table(&self, database: Database, name: &str) -> Result<Table, DeviceError> {
        T::table(self, database, name).await
    }

    async fn entry(
        &self,
        database: Database,
        table: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        T::entry(self, database, table, key).await
    }

    async fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        T::configure(self, table, key, fields).await
    }
}

pub struct Sonic<T> {
    tables: T,
    profile: Arc<profile::Sonic>,
    describe_every: Duration,
    layout: Mutex<Option<Layout>>,
}

impl<T: Tables> Sonic<T> {
    /// Settings and neighbours stand for `describe_every`, unless a port changes.
    pub fn new(tables: T, profiles: &Profiles, describe_every: Duration) -> Self {
        Self { tables, profile: profiles.sonic.clone(), describe_every, layout: Mutex::new(None) }
    }

    pub async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        match (part, setting) {
            (&Part::Destination(address), Setting::Route) => {
                Ok(self.route(address).await?.map(Value::Route))
            }
            (Part::Port(port), Setting::Enabled) => {
                Ok(Some(Value::Flag(self.is_enabled(port).await?)))
            }
            _ => self.get_marking(part, setting).await,
        }
    }

    pub async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        match (part, setting, value) {
            (&Part::Destination(address), Setting::Route, Some(Value::Route(pin))) => {
                self.set_route(address, Some(pin)).await
            }
            (&Part::Destination(address), Setting::Route, None) => {
                self.set_route(address, None).await
            }
            (Part::Port(port), Setting::Enabled, Some(Value::Flag(enabled))) => {
                self.set_enabled(port, enabled).await
            }
            _ => self.set_marking(part, setting, value).await,
        }
    }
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

/// From `database_config.json` in sonic-swss-common.
impl Database {
    pub fn name(self) -> &'static str {
        match self {
            Self::Application => "APPL_DB",
            Self::Asic => "ASIC_DB",
            Self::Counters => "COUNTERS_DB",
            Self::Config => "CONFIG_DB",
            Self::State => "STATE_DB",
        }
    }

    fn number(self) -> u8 {
        match self {
            Self::Application => 0,
            Self::Asic => 1,
            Self::Counters => 2,
            Self::Config => 4,
            Self::State => 6,
        }
    }

    fn separator(self) -> char {
        if matches!(self, Self::Config | Self::State) { '|' } else { ':' }
    }
}
