//! What switches send: NETCONF, EOS's configuration, gNMI notifications and SONiC's tables.

#![no_main]

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use futures_util::FutureExt;
use weir_local::sonic::{Database, Fields, Sonic, Table, Tables};
use weir_model::fleet::DeviceError;
use weir_remote::{Profiles, gnmi::openconfig, writers::fuzzing};

static PROFILES: LazyLock<Option<Profiles>> = LazyLock::new(|| Profiles::load(None).ok());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(profiles) = &*PROFILES else { panic!("the profiles cannot be read") };
    fuzzing::parse_configuration(bytes);
    openconfig::parse_response(bytes, profiles);
    if let Ok(tables) = serde_json::from_slice(bytes) {
        let switch = Sonic::new(Dump(tables), &profiles.local, Duration::ZERO);
        assert!(switch.read("leaf").now_or_never().is_some());
    }
});

/// Tables by name, which every database has alike.
struct Dump(BTreeMap<String, Table>);

impl Tables for Dump {
    async fn namespaces(&self) -> Result<Vec<(String, Self)>, DeviceError> {
        Ok(Vec::new())
    }

    async fn table(&self, _: Database, name: &str) -> Result<Table, DeviceError> {
        Ok(self.0.get(name).cloned().unwrap_or_default())
    }

    async fn entry(
        &self,
        at: Database,
        name: &str,
        key: Option<&str>,
    ) -> Result<Fields, DeviceError> {
        Ok(self.table(at, name).await?.remove(key.unwrap_or_default()).unwrap_or_default())
    }

    async fn counters(&self, _: &[&str]) -> Result<Table, DeviceError> {
        self.table(Database::Counters, "COUNTERS").await
    }

    async fn replace(&self, _: &str, _: &str, _: Option<Fields>) -> Result<(), DeviceError> {
        unreachable!("a read writes nothing")
    }

    async fn configure(
        &self,
        _: &str,
        _: &str,
        _: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        unreachable!("a read writes nothing")
    }
}
