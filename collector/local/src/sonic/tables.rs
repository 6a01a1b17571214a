//! SONiC's databases, whatever carries them.

use std::{collections::BTreeMap, path::Path};

use weir_model::fleet::DeviceError;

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

/// A way to reach the tables of one namespace. What is known not to exist is empty, and anything
/// else that cannot be read is an error.
pub trait Tables: Send + Sync + Sized {
    /// The name and tables of each ASIC's namespace. None, on a switch with one ASIC.
    fn namespaces(&self) -> impl Future<Output = Result<Vec<(String, Self)>, DeviceError>> + Send;

    /// The file that `config save` writes this namespace's CONFIG_DB to, where that can be read.
    fn saved_config(&self) -> Option<&Path> {
        None
    }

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

    /// The entries of `COUNTERS` for at least these object ids, as far as they exist.
    fn counters(&self, ids: &[&str]) -> impl Future<Output = Result<Table, DeviceError>> + Send;

    /// Makes one CONFIG_DB entry have these fields; or with none, removes it.
    fn replace(
        &self,
        table: &str,
        key: &str,
        fields: Option<Fields>,
    ) -> impl Future<Output = Result<(), DeviceError>> + Send;

    /// Sets or removes fields of one CONFIG_DB entry. Those that it sets change in one step.
    fn configure(
        &self,
        table: &str,
        key: &str,
        fields: &[(&str, Option<String>)],
    ) -> impl Future<Output = Result<(), DeviceError>> + Send;
}

/// From `database_config.json` in sonic-swss-common.
impl Database {
    pub(super) const ALL: [Self; 5] =
        [Self::Application, Self::Asic, Self::Counters, Self::Config, Self::State];

    pub fn name(self) -> &'static str {
        match self {
            Self::Application => "APPL_DB",
            Self::Asic => "ASIC_DB",
            Self::Counters => "COUNTERS_DB",
            Self::Config => "CONFIG_DB",
            Self::State => "STATE_DB",
        }
    }

    pub(super) fn number(self) -> u8 {
        match self {
            Self::Application => 0,
            Self::Asic => 1,
            Self::Counters => 2,
            Self::Config => 4,
            Self::State => 6,
        }
    }

    pub(super) fn separator(self) -> char {
        if matches!(self, Self::Config | Self::State) { '|' } else { ':' }
    }
}
