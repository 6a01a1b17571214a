//! What the server and a worker say to each other.

use serde::{Deserialize, Serialize};
use weir_drivers::{DeviceConfig, Polling};
use weir_local::messages::Packed;
use weir_model::units::Timestamp;

pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) version: u32,
    pub(super) device: String,
    /// A worker whose configuration gives another would read the wrong switch.
    pub(super) address: String,
    /// The server has no description from this worker.
    pub(super) fresh: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Reply {
    Read {
        reading: Packed,
        epoch: Option<String>,
        /// When the request came and the reply left, by the worker's clock.
        span: [Timestamp; 2],
    },
    /// The device's fault, as far as the worker can tell.
    Failed(String),
    /// The worker's.
    Declined(String),
}

/// Returns `None` for a device that only the server's own machine can read.
pub(super) fn shared_address(device: &DeviceConfig) -> Option<String> {
    (device.endpoint.driver.polling == Polling::Anywhere).then(|| device.endpoint.address())?
}
