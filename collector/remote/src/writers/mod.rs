//! Switches whose marking curves are read and written through a configuration API of their own.
//! Their counters come from another driver.

mod eapi;
mod http;
mod nvue;
mod openconfig;

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use weir_local::linux::SPECTRUM_STEP;
use weir_model::{
    ecn::{EcnLimits, PartialEcn},
    fleet::{DeviceError, Effect, NO_LEASES},
    plan::{Change, Part, Setting, Value},
    reading::{Description, EcnBinding, EcnProfile},
    units::Bytes,
};

use self::{eapi::Eapi, http::Http, nvue::Nvue, openconfig::OpenConfig};
use crate::{
    gnmi::{Client, Login},
    tls::Security,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Openconfig,
    AristaEapi,
    CumulusNvue,
}

/// How to reach one switch's API, and what the switch holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub api: Api,
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub login: Option<Login>,
    /// The queue, or traffic class, that is lossless.
    pub queue: u8,
    /// What the switch rounds thresholds to.
    pub step: Bytes,
    pub has_timer: bool,
}

pub struct CurveWriter {
    access: Access,
    dialect: Dialect,
}

enum Dialect {
    OpenConfig(Box<OpenConfig>),
    Eapi(Eapi),
    Nvue(Nvue),
}

/// The profiles of the lossless queue, and which port uses which.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curves {
    profiles: BTreeMap<String, EcnProfile>,
    ports: BTreeMap<String, String>,
    /// For ports that name none.
    fallback: Option<String>,
}

type Edit<'a> = (&'a str, PartialEcn);

impl Api {
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Openconfig => 6030,
            Self::AristaEapi => 443,
            Self::CumulusNvue => 8765,
        }
    }

    pub fn usual_step(self) -> Bytes {
        if self == Self::CumulusNvue { SPECTRUM_STEP } else { Bytes(1) }
    }
}

impl CurveWriter {
    pub fn new(access: Access) -> Self {
        let Access { host, port, security, login, queue, .. } = access.clone();
        let dialect = match access.api {
            Api::Openconfig => Dialect::OpenConfig(
                OpenConfig { client: Client::new(&host, port, security, login), queue }.into(),
            ),
            Api::AristaEapi => Dialect::Eapi(Eapi { http: Http::new(&access, "eAPI"), queue }),
            Api::CumulusNvue => Dialect::Nvue(Nvue { http: Http::new(&access, "NVUE"), queue }),
        };
        Self { access, dialect }
    }

    pub async fn curves(&self) -> Result<Curves, DeviceError> {
        match &self.dialect {
            Dialect::OpenConfig(switch) => switch.curves().await,
            Dialect::Eapi(switch) => switch.curves().await,
            Dialect::Nvue(switch) => switch.curves().await,
        }
    }

    /// Adds the curves to what another driver has read of the switch.
    pub fn describe(&self, curves: &Curves, device: &mut Description) {
        device.ecn_profiles.clone_from(&curves.profiles);
        (device.ecn_limits, device.undoes_itself) =
            (Some(EcnLimits::in_steps_of(self.access.step)), self.access.has_timer);
        for port in &mut device.ports {
            let profile = curves.ports.get(&port.name).or(curves.fallback.as_ref()).cloned();
            port.ecn_bindings = profile
                .map(|profile| EcnBinding { priority: self.access.queue, profile })
                .into_iter()
                .collect();
        }
    }

    pub async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        let (name, _) = edit(part, setting, Some(Value::Ecn(PartialEcn::default())))?;
        Ok(self.curves().await?.profiles.get(name).map(|profile| Value::Ecn(profile.curve)))
    }

    pub async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        if self.get(part, setting).await? != value {
            self.commit(&[edit(part, setting, value)?], None).await?;
        }
        Ok(match self.dialect {
            // A revision fails if `switchd` refuses it.
            Dialect::Nvue(_) => Effect::Applied,
            _ => Effect::Unconfirmed("its API shows only what is configured".to_owned()),
        })
    }

    /// All the changes are one commit, since a switch lets only one wait for confirmation.
    pub async fn lease(&self, changes: &[&Change], lasts: Duration) -> Result<(), DeviceError> {
        if !self.access.has_timer {
            return Err(DeviceError(NO_LEASES.to_owned()));
        }
        let edits =
            changes.iter().map(|change| edit(&change.target.part, change.setting, change.new));
        self.commit(&edits.collect::<Result<Vec<_>, _>>()?, Some(lasts)).await
    }

    pub async fn end_lease(&self, keep: bool) -> Result<(), DeviceError> {
        match &self.dialect {
            _ if !self.access.has_timer => Ok(()),
            Dialect::OpenConfig(switch) => switch.end_timer(keep).await,
            Dialect::Eapi(switch) => switch.end_timer(keep).await,
            Dialect::Nvue(switch) => switch.end_timer(keep).await,
        }
    }

    /// With a timer of ours already running, it only starts that again.
    async fn commit(&self, edits: &[Edit<'_>], timer: Option<Duration>) -> Result<(), DeviceError> {
        match &self.dialect {
            Dialect::OpenConfig(switch) => switch.commit(edits, timer).await,
            Dialect::Eapi(switch) => switch.commit(edits, timer).await,
            Dialect::Nvue(switch) => switch.commit(edits, timer).await,
        }
    }
}

fn edit(part: &Part, setting: Setting, value: Option<Value>) -> Result<Edit<'_>, DeviceError> {
    match (part, setting, value) {
        (Part::Profile(name), Setting::Ecn, Some(Value::Ecn(curve))) => {
            curve.check().map_err(DeviceError)?;
            if curve.pmax.is_some_and(|pmax| pmax.whole_percent().is_none()) {
                return Err(DeviceError("this switch takes pmax in whole percents".to_owned()));
            }
            Ok((name, curve))
        }
        _ => Err(DeviceError(format!(
            "its API changes only a profile's curve, and not {setting} on {part}"
        ))),
    }
}

/// Kmin and Kmax in bytes, and Pmax in percent.
fn numbers(curve: PartialEcn) -> [Option<u64>; 3] {
    [
        curve.kmin.map(|kmin| kmin.0),
        curve.kmax.map(|kmax| kmax.0),
        curve.pmax.and_then(|pmax| pmax.whole_percent()),
    ]
}

fn curve_of([kmin, kmax, pmax]: [Option<u64>; 3]) -> PartialEcn {
    let pmax = pmax.map(|percent| weir_model::units::Probability::percent(percent.min(101)));
    PartialEcn { kmin: kmin.map(Bytes), kmax: kmax.map(Bytes), pmax }
}

/// The same number may come as text.
fn number(value: &serde_json::Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
