//! What a NIC vendor's tool printed.

use async_trait::async_trait;
use weir_formats::read_lossy;
use weir_local::host::{SavedOutput, Tool};
use weir_model::{fleet::DeviceError, input::InputError, reading::Reading, topology::DeviceKind};

use crate::driver::{AddressForm, Connection, Driver, DriverSpec};

pub(crate) static HCCN: DriverSpec = DriverSpec {
    kind: DeviceKind::Host,
    ..DriverSpec::new("hccn", AddressForm::File, |it| open(Tool::Hccn, it))
};

pub(crate) static MLNX_QOS: DriverSpec = DriverSpec {
    kind: DeviceKind::Host,
    ..DriverSpec::new("mlnx-qos", AddressForm::File, |it| open(Tool::MlnxQos, it))
};

fn open(tool: Tool, connection: &Connection<'_>) -> Result<Box<dyn Driver>, InputError> {
    let output = read_lossy(&connection.location.path)?;
    Ok(Box::new(SavedOutput::parse(tool, &output, &connection.profiles.local)?))
}

#[async_trait]
impl Driver for SavedOutput {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        Ok(SavedOutput::read(self, name))
    }
}
