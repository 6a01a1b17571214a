//! Which API a switch has, and how to reach it.

use std::path::PathBuf;

use serde::Deserialize;
use weir_local::linux::SPECTRUM_STEP;
use weir_model::{ecn::EcnLimits, fleet::DeviceError, units::Bytes};

use crate::{gnmi::Login, netconf::SshLogin, snmp::Secrets, tls::Security};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Openconfig,
    AristaEapi,
    CumulusNvue,
    DellRestconf,
    JunosNetconf,
    NxosNetconf,
    H3cSnmp,
}

/// How to reach one switch's API, and what the switch holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub api: Api,
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// For SSH, in place of the user's own file.
    pub known_hosts: Option<PathBuf>,
    pub secret: Option<Secret>,
    /// The queue, or traffic class, that is lossless.
    pub queue: u8,
    /// What OpenConfig calls that queue, where the switch does not say.
    pub queue_name: Option<String>,
    /// What the switch rounds thresholds to. Junos and H3C also count in it.
    pub step: Bytes,
    pub has_timer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    Password(Login),
    Ssh(SshLogin),
    Snmp(Secrets),
}

impl Api {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Openconfig => 6030,
            Self::AristaEapi | Self::DellRestconf => 443,
            Self::CumulusNvue => 8765,
            Self::JunosNetconf | Self::NxosNetconf => 830,
            Self::H3cSnmp => 161,
        }
    }

    pub fn default_step(self) -> Bytes {
        if self == Self::CumulusNvue { SPECTRUM_STEP } else { Bytes(1) }
    }

    /// Whether a change outlasts a reboot.
    pub fn saves(self) -> bool {
        matches!(self, Self::CumulusNvue | Self::JunosNetconf)
    }
}

impl Access {
    pub(super) fn login(&self) -> Option<&Login> {
        if let Some(Secret::Password(login)) = &self.secret { Some(login) } else { None }
    }

    pub(super) fn limits(&self) -> EcnLimits {
        let default = EcnLimits::in_steps_of(self.step);
        let max_threshold = match self.api {
            Api::DellRestconf => Bytes(12_480_000),
            Api::JunosNetconf => Bytes(100 * self.step.0),
            Api::NxosNetconf => Bytes(52_428_800),
            _ => default.max_threshold,
        };
        EcnLimits { max_threshold, ..default }
    }

    /// A device may quote what it was sent.
    pub(super) fn error(&self, why: impl ToString) -> DeviceError {
        let protocol = match self.api {
            Api::Openconfig => "gNMI",
            Api::AristaEapi => "eAPI",
            Api::CumulusNvue => "NVUE",
            Api::DellRestconf => "RESTCONF",
            Api::JunosNetconf | Api::NxosNetconf => "NETCONF",
            Api::H3cSnmp => "SNMP",
        };
        let mut why = why.to_string();
        if let Some(login) = self.login().filter(|login| !login.password.is_empty()) {
            why = why.replace(&login.password, "[redacted]");
        }
        DeviceError(format!("{protocol} at {}: {why:.400}", self.host))
    }
}
