//! Devices of the topology that share a driver.

use std::path::PathBuf;

use serde::Deserialize;
use weir_drivers::{Auth, Endpoint, GroupDriver, Location, Polling};
use weir_formats::yaml::{Located, Text, Words};
use weir_model::{
    hostlist::Hostlist,
    input::Invalid,
    invalid,
    reading::Algorithm,
    selection::Selection,
    topology::{Device, DeviceKind, Topology},
};
use weir_remote::tls::{Security, Tls};

use crate::{credentials::Credentials, writer::Writer};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    #[serde(default, rename = "match")]
    criteria: Criteria,
    driver: Text<GroupDriver>,
    /// For addresses that give none. For agents, that of their own `/metrics`.
    port: Option<u16>,
    pub(crate) credentials: Option<Located<Credentials>>,
    #[serde(default)]
    plaintext: bool,
    ca: Option<PathBuf>,
    server_name: Option<String>,
    pin: Option<PathBuf>,
    #[serde(default)]
    save_config: bool,
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) writer: Option<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Criteria {
    role: Words,
    site: Words,
    kind: Option<DeviceKind>,
    devices: Option<Text<Hostlist>>,
}

impl Group {
    /// Most drivers read one kind of device, and so select no other.
    pub(crate) fn selection(&self, topology: &Topology) -> Result<Selection, Invalid> {
        let Criteria { role, site, kind, devices } = &self.criteria;
        let Text(GroupDriver(driver)) = self.driver;
        let is_agent = driver.polling == Polling::Agent;
        let driven = match kind {
            Some(kind) if is_agent => *kind,
            None if is_agent && !role.0.is_empty() => DeviceKind::Switch,
            _ => driver.kind,
        };
        let names = devices.iter().flat_map(|Text(Hostlist(names))| names);
        let names = names.map(|name| topology.require_device(name).map(|_| name.clone()));
        let is_narrowed = is_agent && (!role.0.is_empty() || devices.is_some());
        let selection = Selection {
            sites: site.0.clone(),
            roles: role.0.clone(),
            kind: if is_narrowed { *kind } else { Some(driven) },
            names: names.collect::<Result<_, _>>()?,
        };
        // A role may be listed for devices that are yet to come, as long as the group has some now.
        if kind.is_some_and(|kind| kind != driven)
            || !topology.devices().any(|(_, device)| selection.matches(device))
        {
            selection.check(topology)?;
            return Err(invalid!(
                "this group matches no {driven}, and its driver reads nothing else"
            ));
        }
        if driver.auth != Auth::Tls && (self.plaintext || self.tls() != Tls::default()) {
            return Err("`plaintext`, `ca`, `server_name` and `pin` are for gNMI".into());
        }
        if self.save_config && !driver.options.contains(&"save_config") {
            return Err("`save_config` is for `sonic-gnmi`".into());
        }
        match (driver.auth, &self.credentials) {
            (Auth::Snmp, None) => {
                return Err("SNMP needs `credentials`: a community, or a user".into());
            }
            (Auth::None, Some(_)) => {
                return Err("this driver takes no `credentials`".into());
            }
            _ => {}
        }
        Security::new(self.plaintext, self.tls()).map_err(|error| error.to_string())?;
        Ok(selection)
    }

    fn tls(&self) -> Tls {
        let (ca, server_name, pin) = (self.ca.clone(), self.server_name.clone(), self.pin.clone());
        Tls { ca, server_name, pin, identity: None }
    }

    pub(crate) fn endpoint(&self, device: &Device) -> Result<Endpoint, Invalid> {
        let security = Security::new(self.plaintext, self.tls().for_device(&device.name));
        let security = security.map_err(|error| error.to_string())?;
        let location = Location { security, save_config: self.save_config, ..Location::default() };
        Endpoint::of_device(self.driver.0.0, device, self.port, location)
    }
}
