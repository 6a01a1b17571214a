//! A switch on gNMI, with SONiC's tables or with OpenConfig.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use weir_local::sonic::Sonic;
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
    reading::Reading,
};
use weir_remote::gnmi::{Client, SonicTables, openconfig::OpenConfig};

use crate::driver::{AddressForm, Auth, Connection, Driver, DriverSpec, Polling, Secret};

/// SONiC's default.
const PORT: u16 = 8080;

const COMMON: DriverSpec = DriverSpec {
    options: &["plaintext", "ca", "pin", "server_name", "save_config"],
    auth: Auth::Tls,
    polling: Polling::Anywhere,
    shuts_ports: true,
    saves_configuration: true,
    ..DriverSpec::new("gnmi", AddressForm::Host { default_port: PORT }, |it| Ok(open(it, None)))
};

/// It asks the switch which of the two it has.
pub(crate) static GNMI: DriverSpec = COMMON;

pub(crate) static SONIC_GNMI: DriverSpec =
    DriverSpec { group: Some("sonic-gnmi"), open: |it| Ok(open(it, Some(false))), ..COMMON };

pub(crate) static OPENCONFIG_GNMI: DriverSpec = DriverSpec {
    group: Some("openconfig-gnmi"),
    options: &["plaintext", "ca", "pin", "server_name"],
    open: |it| Ok(open(it, Some(true))),
    ..COMMON
};

struct Gnmi {
    client: Arc<Client>,
    is_openconfig: OnceCell<bool>,
    sonic: Sonic<SonicTables>,
    openconfig: OpenConfig,
}

fn open(connection: &Connection<'_>, is_openconfig: Option<bool>) -> Box<dyn Driver> {
    let Connection { location, secret, profiles, intervals, .. } = connection;
    let login = if let Some(Secret::Password(login)) = secret { Some(login.clone()) } else { None };
    let client =
        Arc::new(Client::new(&location.host, location.port, location.security.clone(), login));
    let tables = SonicTables::new(client.clone(), location.save_config);
    Box::new(Gnmi {
        is_openconfig: OnceCell::new_with(is_openconfig),
        sonic: Sonic::new(tables, &profiles.local, intervals.settings),
        openconfig: OpenConfig::new(client.clone(), profiles, intervals.poll),
        client,
    })
}

#[async_trait]
impl Driver for Gnmi {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        if *self.is_openconfig.get_or_try_init(|| self.client.prefers_openconfig()).await? {
            self.openconfig.read(name).await
        } else {
            self.sonic.read(name).await
        }
    }

    async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        self.sonic.get(part, setting).await
    }

    async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        self.sonic.set(part, setting, value).await
    }
}
