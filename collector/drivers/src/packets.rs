//! Flows from a capture file, a mirror port or sFlow.

use std::fs::File;

use async_trait::async_trait;
use weir_local::clock::steady_now;
use weir_model::{fleet::DeviceError, input::InputError, reading::Reading};
use weir_remote::packets::{Listener, Tally, Tap, read_capture};

use crate::driver::{AddressForm, Driver, DriverSpec, Polling};

pub(crate) static CAPTURE: DriverSpec = DriverSpec::new("pcap", AddressForm::File, |it| {
    let name = it.location.path.display();
    let file = File::open(&it.location.path)
        .map_err(|error| InputError::of(&name, format!("cannot be read: {error}")))?;
    Ok(Box::new(read_capture(file).map_err(|why| InputError::of(name, why))?))
});

pub(crate) static MIRROR: DriverSpec = DriverSpec {
    polling: Polling::Exclusive,
    ..DriverSpec::new("mirror", AddressForm::Interface, |it| {
        Ok(Box::new(Listener::new(Tap::Mirror(it.location.host.clone()))))
    })
};

pub(crate) static SFLOW: DriverSpec = DriverSpec {
    polling: Polling::Exclusive,
    ..DriverSpec::new("sflow", AddressForm::Host { default_port: 6343 }, |it| {
        let (host, port) = (it.location.host.clone(), it.location.port);
        Ok(Box::new(Listener::new(Tap::Sflow { host, port })))
    })
};

#[async_trait]
impl Driver for Tally {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        Ok(self.reading(name, steady_now()))
    }
}

#[async_trait]
impl Driver for Listener {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        Listener::read(self, name)
    }
}
