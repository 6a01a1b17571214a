//! A switch on SNMP, or a saved walk of one.

use async_trait::async_trait;
use weir_formats::read_lossy;
use weir_model::{fleet::DeviceError, input::InputError, reading::Reading};
use weir_remote::snmp::{Network, SavedWalk, Snmp};

use crate::driver::{AddressForm, Auth, Connection, Driver, DriverSpec, Polling, Secret};

pub(crate) static SNMP: DriverSpec = DriverSpec {
    group: Some("snmp"),
    auth: Auth::Snmp,
    polling: Polling::Anywhere,
    ..DriverSpec::new("snmp", AddressForm::Host { default_port: 161 }, open)
};

pub(crate) static SAVED_WALK: DriverSpec = DriverSpec::new("snmpwalk", AddressForm::File, |it| {
    let walk = SavedWalk::parse(&read_lossy(&it.location.path)?)?;
    Ok(Box::new(Snmp::new(walk, it.profiles)))
});

fn open(connection: &Connection<'_>) -> Result<Box<dyn Driver>, InputError> {
    let Connection { name, location, secret, profiles, .. } = connection;
    let Some(Secret::Snmp(secrets)) = secret else {
        let why =
            "SNMP needs a community or a user: give `credentials`, or set WEIR_SNMP_COMMUNITY";
        return Err(InputError::of(name, why));
    };
    let network = Network::new(location.host.clone(), location.port, secrets.clone());
    Ok(Box::new(Snmp::new(network, profiles)))
}

#[async_trait]
impl Driver for Snmp<Network> {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        Snmp::read(self, name).await
    }
}

#[async_trait]
impl Driver for Snmp<SavedWalk> {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        Snmp::read(self, name).await
    }
}
