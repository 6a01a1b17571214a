//! A device whose agent is not connected to this process. A server attaches those that are.

use async_trait::async_trait;
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
    reading::Reading,
    topology::DeviceKind,
};

use crate::driver::{AddressForm, Driver, DriverSpec, Polling};

pub(crate) static AGENT: DriverSpec = DriverSpec {
    group: Some("agent"),
    kind: DeviceKind::Host,
    polling: Polling::Agent,
    ..DriverSpec::new("agent", AddressForm::Host { default_port: 0 }, |_| Ok(Box::new(Absent)))
};

struct Absent;

#[async_trait]
impl Driver for Absent {
    async fn read(&self, _: &str) -> Result<Reading, DeviceError> {
        absent()
    }

    async fn get(&self, _: &Part, _: Setting) -> Result<Option<Value>, DeviceError> {
        absent()
    }

    async fn set(&self, _: &Part, _: Setting, _: Option<Value>) -> Result<Effect, DeviceError> {
        absent()
    }

    async fn end_lease(&self, _: bool) -> Result<(), DeviceError> {
        absent()
    }
}

fn absent<T>() -> Result<T, DeviceError> {
    let why = "it is reached through its agent, which must be connected to a server: use --server";
    Err(DeviceError(why.to_owned()))
}
