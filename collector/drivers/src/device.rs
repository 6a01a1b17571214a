//! One device: what the configuration says of it, and its open driver.

use std::sync::{Mutex, PoisonError};

use weir_model::{fleet::DeviceError, input::InputError, reading::Reading};
use weir_remote::{
    Profiles,
    tls::Security,
    writers::{self, CurveWriter},
};

use crate::{
    curves::WithCurves,
    driver::{Connection, Driver, Intervals, Secret, read_in_time},
    endpoint::Endpoint,
    labeller::{Labeller, Labels},
};

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceConfig {
    pub name: String,
    pub labels: Labels,
    pub endpoint: Endpoint,
    pub secret: Option<Secret>,
    /// The API that has its curves, if its driver does not.
    pub writer: Option<writers::Access>,
}

pub struct OpenDevice {
    pub config: DeviceConfig,
    pub(crate) driver: Box<dyn Driver>,
    labeller: Mutex<Labeller>,
}

impl DeviceConfig {
    /// Whether it has a password or a client certificate.
    pub fn has_login(&self) -> bool {
        matches!(self.secret, Some(Secret::Password(_) | Secret::Redis(_)))
            || matches!(&self.endpoint.location.security, Security::Tls(tls) if tls.identity.is_some())
    }
}

impl OpenDevice {
    /// Reads saved walks and captures now, and connects to nothing until it is used.
    pub fn new(
        config: DeviceConfig,
        profiles: &Profiles,
        intervals: Intervals,
    ) -> Result<Self, InputError> {
        let DeviceConfig { name, endpoint, secret, writer, .. } = &config;
        let (location, secret) = (&endpoint.location, secret.as_ref());
        let mut driver =
            (endpoint.driver.open)(&Connection { name, location, secret, profiles, intervals })?;
        if let Some(access) = writer {
            let (writer, cache_for) = (CurveWriter::new(access.clone()), intervals.settings);
            driver =
                Box::new(WithCurves { counters: driver, writer, cache_for, cache: None.into() });
        }
        Ok(Self { config, driver, labeller: Mutex::default() })
    }

    pub async fn read(&self) -> Result<Reading, DeviceError> {
        let DeviceConfig { name, labels, writer, .. } = &self.config;
        // Counters and curves each have a timeout, so that slow curves do not cost the counters.
        let reading = match writer {
            Some(_) => self.driver.read(name).await?,
            None => read_in_time(&*self.driver, name).await?,
        };
        let mut labeller = self.labeller.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(labeller.label(reading, labels.clone()))
    }
}
