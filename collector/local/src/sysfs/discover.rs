//! Finds each RDMA port, and the network interface and PCI function that belong to it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use weir_model::{reading::PortInfo, units::BitRate};

use super::file;

pub(super) struct Nic {
    /// Its network interface, or else its RDMA port.
    pub(super) name: String,
    /// The RDMA port's name and folder.
    pub(super) rdma: Option<(String, PathBuf)>,
    pub(super) interface: Option<PathBuf>,
    pub(super) pci_address: Option<String>,
    id: Option<String>,
}

pub(super) fn nics(root: &Path) -> Result<Vec<Nic>, String> {
    fs::read_dir(root).map_err(|error| format!("cannot read {}: {error}", root.display()))?;
    let (devices, interfaces) = (root.join("class/infiniband"), root.join("class/net"));
    let mut nics: Vec<Nic> = Vec::new();
    for device in file::list(&devices)? {
        let folder = devices.join(&device);
        for number in file::list(&folder.join("ports")).unwrap_or_default() {
            let rdma_port = format!("{device}/{number}");
            // Soft-RoCE can sit on an interface that already has a port, and GUIDs get cloned.
            let interface = interface_of(&folder, &number)
                .filter(|name| nics.iter().all(|nic| nic.name != *name));
            let interface_folder = interface.as_ref().map(|name| interfaces.join(name));
            let pci_address =
                pci_address(&folder).or_else(|| pci_address(interface_folder.as_ref()?));
            let id = pci_address.clone().or_else(|| file::text(&folder.join("node_guid")));
            let id = id
                .map(|id| format!("{id}/{number}"))
                .filter(|id| nics.iter().all(|nic| nic.id.as_ref() != Some(id)));
            nics.push(Nic {
                name: interface.unwrap_or_else(|| rdma_port.clone()),
                rdma: Some((rdma_port, folder.join("ports").join(number))),
                interface: interface_folder,
                pci_address,
                id,
            });
        }
    }
    // The second port of a bond has knobs of its own and no RDMA device.
    for name in file::list(&interfaces)? {
        let folder = interfaces.join(&name);
        if folder.join("ecn").is_dir() && nics.iter().all(|nic| nic.name != name) {
            let pci_address = pci_address(&folder);
            nics.push(Nic {
                name,
                rdma: None,
                interface: Some(folder),
                id: pci_address.clone(),
                pci_address,
            });
        }
    }
    Ok(nics)
}

/// The PCI function's own interface if it has one, since a GID may name a VLAN or a bond.
fn interface_of(device: &Path, port: &str) -> Option<String> {
    let gid_interfaces = device.join("ports").join(port).join("gid_attrs/ndevs");
    let slots = file::list(&gid_interfaces).unwrap_or_default();
    let by_gid = || slots.iter().find_map(|slot| file::text(&gid_interfaces.join(slot)));

    let net = device.join("device/net");
    let mut own = file::list(&net).unwrap_or_default();
    let index = port.parse::<u32>().ok()?.saturating_sub(1);
    own.retain(|name| file::number(&net.join(name).join("dev_port")).unwrap_or(0) == index);
    // In switchdev mode the function also lists its representors.
    let chosen = if own.len() == 1 {
        own.pop()
    } else {
        by_gid().filter(|name| own.is_empty() || own.contains(name))
    };
    chosen.or_else(|| own.into_iter().next()).filter(|name| !name.contains('/') && name != "..")
}

fn pci_address(class_entry: &Path) -> Option<String> {
    let device = class_entry.join("device");
    let by_link = fs::read_link(&device)
        .ok()
        .and_then(|target| Some(target.file_name()?.to_str()?.to_owned()));
    // A copied tree has lost its links.
    by_link.or_else(|| {
        let uevent = fs::read_to_string(device.join("uevent")).ok()?;
        uevent.lines().find_map(|line| Some(line.strip_prefix("PCI_SLOT_NAME=")?.to_owned()))
    })
}

impl Nic {
    pub(super) fn describe(&self) -> PortInfo {
        let state = self
            .port_attribute("state")
            .map(|state| state.ends_with("ACTIVE") || state.ends_with("ACTIVE_DEFER"));
        let interface_state =
            || self.interface_attribute("operstate").filter(|state| state != "unknown");
        PortInfo {
            name: self.name.clone(),
            id: self.id.clone(),
            up: state.or_else(|| Some(interface_state()? == "up")),
            speed: self.speed(),
            mtu: self.interface_attribute("mtu").and_then(|mtu| mtu.parse().ok()),
            rdma_port: self.rdma.as_ref().map(|(name, _)| name.clone()),
            link_layer: self.port_attribute("link_layer"),
            counter_cache_ms: self
                .port_attribute("hw_counters/lifespan")
                .and_then(|time| time.parse().ok()),
            ..PortInfo::default()
        }
    }

    /// The RDMA port gives its speed in InfiniBand's terms, which some Ethernet speeds do not fit.
    /// A bond's port carries more than the one interface that it is named after.
    pub(super) fn speed(&self) -> Option<BitRate> {
        let of_interface = || {
            self.interface_attribute("speed")?.parse().ok().filter(|&mbps: &u32| mbps != u32::MAX)
        };
        let of_port = || {
            self.port_attribute("rate")?
                .split(" Gb/sec")
                .next()
                .and_then(|gbps| format!("{gbps}G").parse().ok())
        };
        let is_bond = self.rdma.as_ref().is_some_and(|(name, _)| name.contains("bond"));
        let speeds = [of_interface().map(|mbps| BitRate::mbps(mbps.into())), of_port()];
        let mut speeds = speeds.into_iter().flatten().filter(|speed| speed.0 > 0);
        if is_bond { speeds.max().map(|speed| speed.max(self.bond_speed())) } else { speeds.next() }
    }

    fn bond_speed(&self) -> BitRate {
        let mbps = self
            .interface_attribute("master/speed")
            .and_then(|mbps| mbps.parse::<i32>().ok()?.try_into().ok());
        BitRate::mbps(mbps.unwrap_or(0))
    }

    fn port_attribute(&self, name: &str) -> Option<String> {
        file::text(&self.rdma.as_ref()?.1.join(name))
    }

    fn interface_attribute(&self, name: &str) -> Option<String> {
        file::text(&self.interface.as_ref()?.join(name))
    }
}
