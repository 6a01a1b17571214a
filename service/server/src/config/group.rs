//! Devices of the topology that share a driver.

use std::path::PathBuf;

use serde::Deserialize;
use weir_model::{
    hostlist::Hostlist,
    selection::Selection,
    topology::{Device, DeviceKind, Topology},
    yaml::{Located, Text, Words},
};

use super::credentials::Credentials;
use crate::{
    Endpoint,
    endpoint::{GNMI_PORT, REDIS_PORT, choose_security, host_and_port},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    #[serde(default, rename = "match")]
    criteria: Criteria,
    driver: Driver,
    /// For addresses that give none.
    port: Option<u16>,
    pub(super) credentials: Option<Located<Credentials>>,
    #[serde(default)]
    plaintext: bool,
    ca: Option<PathBuf>,
    server_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Criteria {
    role: Words,
    site: Words,
    kind: Option<DeviceKind>,
    devices: Option<Text<Hostlist>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Driver {
    SonicGnmi,
    SonicRedis,
    Sysfs,
}

impl Group {
    /// A driver reads one kind of device, and so selects no other.
    pub(super) fn selection(&self, topology: &Topology) -> Result<Selection, String> {
        let Criteria { role, site, kind, devices } = &self.criteria;
        let driven =
            if self.driver == Driver::Sysfs { DeviceKind::Host } else { DeviceKind::Switch };
        let names = devices.iter().flat_map(|Text(Hostlist(names))| names);
        let names = names.map(|name| topology.require_device(name).map(|_| name.clone()));
        let selection = Selection {
            sites: site.0.clone(),
            roles: role.0.clone(),
            kind: Some(driven),
            names: names.collect::<Result<_, _>>()?,
        };
        // A role may be listed for devices that are yet to come, as long as the group has some now.
        if kind.is_some_and(|kind| kind != driven)
            || !topology.devices().any(|(_, device)| selection.matches(device))
        {
            selection.check(topology)?;
            return Err(format!(
                "this group matches no {driven}, and its driver reads nothing else"
            ));
        }
        let has_gnmi_keys = self.credentials.is_some()
            || self.plaintext
            || self.ca.is_some()
            || self.server_name.is_some();
        if has_gnmi_keys && self.driver != Driver::SonicGnmi {
            return Err(
                "`credentials`, `plaintext`, `ca` and `server_name` are for the driver sonic-gnmi"
                    .to_owned(),
            );
        }
        choose_security(self.plaintext, self.ca.clone(), self.server_name.clone())?;
        Ok(selection)
    }

    pub(super) fn endpoint(&self, device: &Device) -> Result<Endpoint, String> {
        let address = device
            .address
            .as_ref()
            .ok_or_else(|| format!("`{}` needs an `address`", device.name))?;
        let place = |usual| {
            host_and_port(address).map(|(host, port)| (host, port.or(self.port).unwrap_or(usual)))
        };
        match self.driver {
            Driver::Sysfs => Ok(Endpoint::Sysfs(address.into())),
            Driver::SonicRedis => {
                place(REDIS_PORT).map(|(host, port)| Endpoint::Redis { host, port })
            }
            Driver::SonicGnmi => {
                let server_name =
                    self.server_name.as_ref().map(|name| name.replace("{name}", &device.name));
                let security = choose_security(self.plaintext, self.ca.clone(), server_name)?;
                place(GNMI_PORT).map(|(host, port)| Endpoint::Gnmi { host, port, security })
            }
        }
    }
}
