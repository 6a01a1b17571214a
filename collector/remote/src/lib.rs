//! Reaches other machines.

pub mod gnmi;
pub mod netconf;
pub mod packets;
pub mod probe;
pub mod snmp;
pub mod tls;
pub mod writers;

use std::{path::Path, sync::Arc};

use weir_local::{built_in, profile};
use weir_model::input::InputError;

/// Those of every driver.
#[derive(Clone, Debug)]
pub struct Profiles {
    pub local: weir_local::Profiles,
    snmp: Arc<snmp::Vendors>,
    openconfig: Arc<gnmi::openconfig::Profile>,
}

impl Profiles {
    /// `overrides` is laid out as `configs/profiles` is.
    pub fn load(overrides: Option<&Path>) -> Result<Self, InputError> {
        let vendors = built_in!("snmp": "arista", "cisco", "cumulus", "dell", "dell-os9", "h3c", "huawei", "juniper", "sonic", "standard");
        Ok(Self {
            local: weir_local::Profiles::load(overrides)?,
            snmp: profile::load_folder(overrides, "snmp", &vendors)?.into(),
            openconfig: profile::load_one(overrides, "", built_in!(".": "openconfig")[0])
                .map(Arc::new)?,
        })
    }
}
