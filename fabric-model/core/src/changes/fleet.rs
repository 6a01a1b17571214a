//! The devices, as the code that reads and changes them sees them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::Invalid,
    plan::{Change, Setting, Target, Value},
    reading::Snapshot,
};

/// Real drivers, or a lab. Only `rollout` calls [`Fleet::set`].
pub trait Fleet: Sync {
    /// Reads every device once. One that fails is listed as silent.
    fn poll(&self) -> impl Future<Output = Snapshot> + Send;

    /// A setting's present value, fresh from the device.
    fn get(
        &self,
        target: &Target,
        setting: Setting,
    ) -> impl Future<Output = Result<Option<Value>, DeviceError>> + Send;

    /// Writes a whole setting at once, or removes it, and waits for the hardware to follow.
    /// A value that is already stored is not written again, only confirmed.
    /// After an error the write may or may not have happened: only `get` can tell.
    fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> impl Future<Output = Result<Effect, DeviceError>> + Send;

    /// Makes a device go back to the old values of these changes by itself, unless the lease is
    /// ended or taken again within `lasts`. One with a commit timer makes the changes as it starts it.
    fn lease(
        &self,
        _device: &str,
        _changes: &[&Change],
        _lasts: Duration,
    ) -> impl Future<Output = Result<(), DeviceError>> + Send {
        async { Err(DeviceError(NO_LEASES.to_owned())) }
    }

    /// Lets the leased values stay, or has the device take them back now. With no lease, it does nothing.
    fn end_lease(
        &self,
        _device: &str,
        _keep: bool,
    ) -> impl Future<Output = Result<(), DeviceError>> + Send {
        async { Ok(()) }
    }

    /// What the servers of the other sites are changing now.
    fn other_sites(&self) -> impl Future<Output = OtherSites> + Send {
        async { OtherSites::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct OtherSites {
    /// Why this one must wait, if it must.
    pub busy: Option<String>,
    pub unreached: Vec<Unreached>,
}

/// Another site's server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unreached {
    pub site: String,
    pub error: String,
}

impl std::fmt::Display for Unreached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the server of site {} was not reached: {}", self.site, self.error)
    }
}

pub const NO_LEASES: &str = "it has neither a commit timer nor an agent to undo a change by itself";

/// What became of a write beyond the place where the device stores it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The hardware has it.
    Applied,
    /// The device gives no way to tell, for this reason.
    Unconfirmed(String),
}

/// Why a device could not be read or written. Never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DeviceError(pub String);

impl From<String> for DeviceError {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<Invalid> for DeviceError {
    fn from(Invalid(why): Invalid) -> Self {
        Self(why)
    }
}

impl DeviceError {
    /// Describes an error with the whole chain of causes, since transports hide the useful one at its end.
    pub fn caused(
        doing: impl std::fmt::Display,
        error: &(dyn std::error::Error + 'static),
    ) -> Self {
        let mut text = doing.to_string();
        for cause in std::iter::successors(Some(error), |error| error.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self(text)
    }
}
