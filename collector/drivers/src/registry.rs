//! The list of all drivers.

use std::str::FromStr;

use weir_model::input::{Invalid, unknown};

use crate::driver::{AddressForm, DriverSpec, Polling};

/// A target gets the first that has its scheme.
static DRIVERS: &[&DriverSpec] = &[
    &crate::host::THIS_HOST,
    &crate::host::SYSFS,
    &crate::tc::TC,
    &crate::sonic::SONIC_REDIS,
    &crate::gnmi::GNMI,
    &crate::gnmi::SONIC_GNMI,
    &crate::gnmi::OPENCONFIG_GNMI,
    &crate::snmp::SNMP,
    &crate::snmp::SAVED_WALK,
    &crate::saved_output::HCCN,
    &crate::saved_output::MLNX_QOS,
    &crate::packets::CAPTURE,
    &crate::packets::MIRROR,
    &crate::packets::SFLOW,
    &crate::agent::AGENT,
];

/// A driver, by the name that a group gives it.
#[derive(Clone, Copy)]
pub struct GroupDriver(pub &'static DriverSpec);

impl FromStr for GroupDriver {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let found = DRIVERS.iter().find(|spec| spec.group == Some(name));
        let names = DRIVERS.iter().filter_map(|spec| spec.group);
        Ok(Self(found.ok_or_else(|| unknown("driver", name, names))?))
    }
}

pub(crate) fn for_targets() -> impl Iterator<Item = &'static DriverSpec> {
    DRIVERS.iter().copied().filter(|spec| spec.polling != Polling::Agent)
}

/// Says how each kind of target is written.
pub(crate) fn not_a_target() -> Invalid {
    let form = |spec: &DriverSpec| match spec.address {
        AddressForm::ThisMachine => format!("{}:", spec.scheme),
        AddressForm::File => format!("{}:FILE", spec.scheme),
        AddressForm::Folder => format!("{}:DIR", spec.scheme),
        AddressForm::Interface => format!("{}:INTERFACE", spec.scheme),
        AddressForm::Host { .. } => format!("{}://HOST", spec.scheme),
    };
    let mut forms = Vec::from_iter(for_targets().map(form));
    forms.dedup();
    Invalid(format!("a target is one of {}", forms.join(", ")))
}
