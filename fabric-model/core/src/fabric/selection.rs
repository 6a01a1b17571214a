//! Choosing devices by where and what they are.

use std::collections::HashSet;

use crate::{
    input::{Invalid, unknown},
    topology::{Device, DeviceKind, Topology},
};

/// A device matches if it fits every criterion that is not empty.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub sites: Vec<String>,
    /// A device's kind counts as one of its roles, so `host` selects hosts.
    pub roles: Vec<String>,
    pub kind: Option<DeviceKind>,
    pub names: HashSet<String>,
}

impl Selection {
    pub fn matches(&self, device: &Device) -> bool {
        let has_role =
            |role: &String| device.role.as_ref() == Some(role) || *role == device.kind.to_string();
        (self.sites.is_empty() || self.sites.iter().any(|site| device.site.as_ref() == Some(site)))
            && (self.roles.is_empty() || self.roles.iter().any(has_role))
            && self.kind.is_none_or(|kind| kind == device.kind)
            && (self.names.is_empty() || self.names.contains(&device.name))
    }

    pub fn is_everything(&self) -> bool {
        self.sites.is_empty()
            && self.roles.is_empty()
            && self.kind.is_none()
            && self.names.is_empty()
    }

    /// Refuses a site or role that the topology does not have: it is probably misspelt.
    pub fn check(&self, topology: &Topology) -> Result<(), Invalid> {
        let known = |field: fn(&Device) -> Option<&str>| {
            let values = topology.devices().filter_map(|(_, device)| field(device));
            values.collect::<std::collections::BTreeSet<_>>()
        };
        let sites = known(|device| device.site.as_deref());
        let mut roles = known(|device| device.role.as_deref());
        roles.extend(["switch", "host"]);
        for (noun, asked, known) in [("site", &self.sites, sites), ("role", &self.roles, roles)] {
            if let Some(word) = asked.iter().find(|word| !known.contains(word.as_str())) {
                return Err(unknown(noun, word, known));
            }
        }
        Ok(())
    }
}
