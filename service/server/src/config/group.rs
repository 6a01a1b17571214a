//! Devices of the topology that share a driver.

use std::path::PathBuf;

use serde::Deserialize;
use weir_model::{
    hostlist::Hostlist,
    reading::Algorithm,
    selection::Selection,
    topology::{Device, DeviceKind, Topology},
    yaml::{Located, Text, Words},
};
use weir_remote::tls::{Security, Tls};

use super::{credentials::Credentials, writer::Writer};
use crate::{
    Endpoint,
    endpoint::{Dialect, GNMI_PORT, REDIS_PORT, SNMP_PORT, host_and_port, join},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    #[serde(default, rename = "match")]
    criteria: Criteria,
    driver: Driver,
    /// For addresses that give none. For agents, that of their own `/metrics`.
    port: Option<u16>,
    pub(super) credentials: Option<Located<Credentials>>,
    #[serde(default)]
    plaintext: bool,
    ca: Option<PathBuf>,
    server_name: Option<String>,
    pin: Option<PathBuf>,
    #[serde(default)]
    save_config: bool,
    pub(super) algorithm: Option<Algorithm>,
    pub(super) writer: Option<Writer>,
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
    OpenconfigGnmi,
    Snmp,
    Sysfs,
    Agent,
}

impl Group {
    /// Most drivers read one kind of device, and so select no other.
    pub(super) fn selection(&self, topology: &Topology) -> Result<Selection, String> {
        let Criteria { role, site, kind, devices } = &self.criteria;
        let driven = match self.driver {
            Driver::Sysfs => DeviceKind::Host,
            Driver::Agent => kind.unwrap_or(if role.0.is_empty() {
                DeviceKind::Host
            } else {
                DeviceKind::Switch
            }),
            _ => DeviceKind::Switch,
        };
        let names = devices.iter().flat_map(|Text(Hostlist(names))| names);
        let names = names.map(|name| topology.require_device(name).map(|_| name.clone()));
        let is_narrowed = self.driver == Driver::Agent && (!role.0.is_empty() || devices.is_some());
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
            return Err(format!(
                "this group matches no {driven}, and its driver reads nothing else"
            ));
        }
        let is_gnmi = matches!(self.driver, Driver::SonicGnmi | Driver::OpenconfigGnmi);
        if !is_gnmi && (self.plaintext || self.tls() != Tls::default()) {
            return Err("`plaintext`, `ca`, `server_name` and `pin` are for gNMI".to_owned());
        }
        if self.save_config && self.driver != Driver::SonicGnmi {
            return Err("`save_config` is for `sonic-gnmi`".to_owned());
        }
        match (self.driver, &self.credentials) {
            (Driver::Snmp, None) => {
                return Err("SNMP needs `credentials`: a community, or a user".to_owned());
            }
            (Driver::Sysfs | Driver::Agent, Some(_)) => {
                return Err("this driver takes no `credentials`".to_owned());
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

    pub(super) fn endpoint(&self, device: &Device) -> Result<Endpoint, String> {
        let address = || {
            device.address.as_ref().ok_or_else(|| format!("`{}` needs an `address`", device.name))
        };
        let place = |usual| {
            host_and_port(address()?)
                .map(|(host, port)| (host, port.or(self.port).unwrap_or(usual)))
        };
        let gnmi = |dialect| {
            let security = Security::new(self.plaintext, self.tls().for_device(&device.name))
                .map_err(|error| error.to_string())?;
            place(GNMI_PORT).map(|(host, port)| Endpoint::Gnmi {
                host,
                port,
                security,
                dialect: Some(dialect),
                save_config: self.save_config,
            })
        };
        match self.driver {
            Driver::Sysfs => Ok(Endpoint::Sysfs(address()?.into())),
            Driver::SonicRedis => {
                place(REDIS_PORT).map(|(host, port)| Endpoint::Redis { host, port, global: None })
            }
            Driver::SonicGnmi => gnmi(Dialect::Sonic),
            Driver::OpenconfigGnmi => gnmi(Dialect::OpenConfig),
            Driver::Snmp => place(SNMP_PORT).map(|(host, port)| Endpoint::Snmp { host, port }),
            Driver::Agent => {
                let host = place(0).map_or(device.name.clone(), |(host, _)| host);
                Ok(Endpoint::Agent {
                    kind: device.kind,
                    exporter: self.port.map(|port| join(&host, port)),
                })
            }
        }
    }
}
