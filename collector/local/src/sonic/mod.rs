//! A SONiC switch, through its Redis tables. The driver is the same whatever carries them.

mod qos;
mod reading;
mod redis;
mod wred;

use std::{collections::BTreeMap, sync::Arc};

use weir_model::fleet::DeviceError;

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

    /// Sets or removes fields of one CONFIG_DB entry, all in one step.
    fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> impl Future<Output = Result<(), DeviceError>> + Send;
}

pub struct Sonic<T> {
    tables: T,
    profile: Arc<profile::Sonic>,
}

impl<T: Tables> Sonic<T> {
    pub fn new(tables: T, profiles: &Profiles) -> Self {
        Self { tables, profile: profiles.sonic.clone() }
    }
}

/// From `database_config.json` in sonic-swss-common.
impl Database {
    pub fn name(self) -> &'static str {
        match self {
            Self::Application => "APPL_DB",
            Self::Asic => "ASIC_DB",
            Self::Counters => "COUNTERS_DB",
            Self::Config => "CONFIG_DB",
        }
    }

    fn number(self) -> u8 {
        match self {
            Self::Application => 0,
            Self::Asic => 1,
            Self::Counters => 2,
            Self::Config => 4,
        }
    }

    fn separator(self) -> char {
        if self == Self::Config { '|' } else { ':' }
    }
}
