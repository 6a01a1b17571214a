//! The usual shapes of a GPU fabric.

use std::collections::HashMap;

use super::{
    Builder, Device, DeviceKind, Link, PortName, Reach, Topology,
    builder::{MAX_DEVICES, MAX_LINKS},
};
use crate::{
    input::Invalid,
    invalid,
    units::{BitRate, Bytes, Millimetres},
};

const HOST_CABLE: Millimetres = Millimetres(3_000);
const FABRIC_CABLE: Millimetres = Millimetres(30_000);
const MAX_SITES: usize = 26;

/// One site's fabric, and how many such sites there are.
///
/// Hosts come in groups. A group has a leaf for each rail, and NIC `r` of each of its hosts goes
/// to leaf `r`. Every leaf of a pod joins every spine of that pod. With `cores`, spine `s` of each
/// pod joins every core of plane `s`.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub sites: usize,
    pub pods: usize,
    pub groups_per_pod: usize,
    pub hosts_per_group: usize,
    pub rails: usize,
    pub spines_per_pod: usize,
    /// A multiple of the spines in a pod; none for two tiers.
    pub cores: usize,
    /// Parallel links from each leaf to each spine.
    pub uplinks: usize,
    pub host_speed: BitRate,
    pub fabric_speed: BitRate,
    pub buffer: Option<Bytes>,
    /// Links from each switch of the top tier to its like at each other site.
    pub long_haul_links: usize,
    pub long_haul_length: Millimetres,
}

impl Blueprint {
    /// One site, one rail, and one speed throughout.
    pub fn leaf_spine(leaves: usize, hosts_per_leaf: usize, spines: usize, speed: BitRate) -> Self {
        Self {
            sites: 1,
            pods: 1,
            groups_per_pod: leaves,
            hosts_per_group: hosts_per_leaf,
            rails: 1,
            spines_per_pod: spines,
            cores: 0,
            uplinks: 1,
            host_speed: speed,
            fabric_speed: speed,
            buffer: None,
            long_haul_links: 1,
            long_haul_length: Millimetres(80_000_000),
        }
    }

    pub fn build(&self) -> Result<Topology, Invalid> {
        self.check()?;
        let mut cabling = Cabling::default();
        let cores = self.tier(&mut cabling, "core", self.cores)?;
        let spines = self.tier(&mut cabling, "spine", self.pods * self.spines_per_pod)?;
        let groups = self.pods * self.groups_per_pod;
        let leaves = self.tier(&mut cabling, "leaf", groups * self.rails)?;
        let hosts = self.tier(&mut cabling, "gpu", groups * self.hosts_per_group)?;

        let cable = |speed, length| Link {
            speed: Some(speed),
            reach: Some(Reach::Length(length)),
            ..Link::default()
        };
        let fabric_cable = cable(self.fabric_speed, FABRIC_CABLE);
        for (index, host) in hosts.iter().enumerate() {
            let group_leaves = &leaves[index / self.hosts_per_group * self.rails..][..self.rails];
            for (rail, leaf) in group_leaves.iter().enumerate() {
                let ends = [cabling.next_port(leaf), PortName::new(host, format!("eth{rail}"))];
                cabling.builder.add_link(ends, cable(self.host_speed, HOST_CABLE), 0)?;
            }
        }
        for (index, leaf) in leaves.iter().enumerate() {
            let pod = index / (self.groups_per_pod * self.rails);
            for spine in &spines[pod * self.spines_per_pod..][..self.spines_per_pod] {
                cabling.join(leaf, spine, fabric_cable, self.uplinks)?;
            }
        }
        for (index, spine) in spines.iter().enumerate() {
            let site = index / (self.pods * self.spines_per_pod);
            let plane_size = self.cores / self.spines_per_pod;
            let plane = site * self.cores + index % self.spines_per_pod * plane_size;
            for core in &cores[plane..][..plane_size] {
                cabling.join(spine, core, fabric_cable, 1)?;
            }
        }
        let top = [&cores, &spines].into_iter().find(|tier| !tier.is_empty()).unwrap_or(&leaves);
        let per_site = top.len() / self.sites;
        let long_cable = cable(self.fabric_speed, self.long_haul_length);
        for (index, here) in top.iter().enumerate() {
            for there in top[index..].iter().step_by(per_site).skip(1) {
                cabling.join(here, there, long_cable, self.long_haul_links)?;
            }
        }
        Ok(cabling.builder.finish())
    }

    /// Adds `per_site` devices at each site, numbered across the sites, and returns their names.
    fn tier(
        &self,
        cabling: &mut Cabling,
        role: &str,
        per_site: usize,
    ) -> Result<Vec<String>, Invalid> {
        let is_host = role == "gpu";
        let count = per_site * self.sites;
        let width = count.to_string().len().max(if is_host { 3 } else { 2 });
        let names: Vec<String> = (1..=count).map(|n| format!("{role}{n:0width$}")).collect();
        for (index, name) in names.iter().enumerate() {
            let kind = if is_host { DeviceKind::Host } else { DeviceKind::Switch };
            let device = Device {
                role: (!is_host).then(|| role.to_owned()),
                site: Some(char::from(b'a' + (index / per_site) as u8).to_string()),
                buffer: self.buffer.filter(|_| !is_host),
                ..Device::new(name, kind)
            };
            cabling.builder.add_device(device, 0)?;
        }
        Ok(names)
    }

    fn check(&self) -> Result<(), Invalid> {
        let product = |factors: &[usize]| factors.iter().fold(1usize, |a, &b| a.saturating_mul(b));
        let leaves = product(&[self.sites, self.pods, self.groups_per_pod, self.rails]);
        let nics = product(&[leaves, self.hosts_per_group]);
        let uplinks = product(&[leaves, self.spines_per_pod, self.uplinks]);
        let core_links = product(&[self.sites, self.pods, self.cores]);
        if product(&[nics, self.uplinks, self.long_haul_links]) == 0 {
            Err("every count but the spines must be at least 1".into())
        } else if self.sites > MAX_SITES {
            Err(invalid!("the limit is {MAX_SITES} sites"))
        } else if nics.saturating_add(uplinks).saturating_add(core_links) > MAX_LINKS {
            Err(invalid!("the limits are {MAX_DEVICES} devices and {MAX_LINKS} links"))
        } else if self.spines_per_pod == 0 && self.groups_per_pod * self.pods > 1 {
            Err("with no spine the leaves cannot reach each other".into())
        } else if !self.cores.is_multiple_of(self.spines_per_pod) {
            Err(invalid!(
                "the cores must be a multiple of the {} spines in a pod",
                self.spines_per_pod
            ))
        } else if self.pods > 1 && self.cores == 0 {
            Err("with no core the pods cannot reach each other".into())
        } else {
            Ok(())
        }
    }
}

#[derive(Default)]
struct Cabling {
    builder: Builder,
    ports_used: HashMap<String, usize>,
}

impl Cabling {
    /// SONiC names a port after the first of its lanes.
    fn next_port(&mut self, switch: &str) -> PortName {
        const LANES: usize = 8;
        let used = self.ports_used.entry(switch.to_owned()).or_default();
        *used += 1;
        PortName::new(switch, format!("Ethernet{}", (*used - 1) * LANES))
    }

    fn join(&mut self, a: &str, b: &str, link: Link, count: usize) -> Result<(), Invalid> {
        (0..count).try_for_each(|_| {
            let ends = [self.next_port(a), self.next_port(b)];
            self.builder.add_link(ends, link, 0)
        })
    }
}
