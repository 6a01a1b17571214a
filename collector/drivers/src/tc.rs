//! This machine as a switch, through `tc`.

use weir_local::{lease::SettingStore, linux::LinuxSwitch};

use crate::driver::{AddressForm, DriverSpec, forward_driver};

pub(crate) static TC: DriverSpec = DriverSpec {
    shuts_ports: true,
    ..DriverSpec::new("tc", AddressForm::ThisMachine, |_| Ok(Box::new(Tc(LinuxSwitch::default()))))
};

struct Tc(LinuxSwitch);
forward_driver!(Tc);
