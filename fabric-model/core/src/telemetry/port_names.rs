//! One port goes by several spellings: in a cabling plan, in LLDP, and on the device itself.

use std::{collections::HashMap, net::IpAddr};

use crate::{
    reading::{Description, PortInfo, Snapshot},
    routes::Routes,
    spelling::{plain_port, short_device},
    topology::{PortId, PortName, Topology},
};

/// A MAC address as `aa:bb:cc:dd:ee:ff`, from any of the usual spellings.
pub fn plain_mac(text: &str) -> Option<String> {
    let digits: Vec<char> = text.chars().filter(|c| !":-. ".contains(*c)).collect();
    let pairs = digits.chunks(2).map(|pair| pair.iter().collect::<String>().to_lowercase());
    (digits.len() == 12 && digits.iter().all(char::is_ascii_hexdigit))
        .then(|| pairs.collect::<Vec<_>>().join(":"))
}

/// Finds the port that a name means. A name that could mean two means none.
pub struct Directory<'a> {
    devices: Vec<&'a Description>,
    exact: HashMap<&'a str, usize>,
    by_name: HashMap<String, Option<usize>>,
    by_port: HashMap<(usize, String), Option<usize>>,
    by_mac: HashMap<String, Option<(usize, usize)>>,
}

impl<'a> Directory<'a> {
    pub fn new(devices: impl IntoIterator<Item = &'a Description>) -> Self {
        fn enter<K: Eq + std::hash::Hash, V: PartialEq + Copy>(
            map: &mut HashMap<K, Option<V>>,
            key: K,
            value: V,
        ) {
            map.entry(key).or_insert(Some(value)).take_if(|known| *known != value);
        }
        let devices: Vec<_> = devices.into_iter().collect();
        let (mut by_name, mut by_port, mut by_mac) = Default::default();
        for (place, device) in devices.iter().enumerate() {
            for name in [&device.name].into_iter().chain(&device.hostname) {
                enter(&mut by_name, name.to_lowercase(), place);
                enter(&mut by_name, short_device(name), place);
            }
            for (row, port) in device.ports.iter().enumerate() {
                for name in [&port.name].into_iter().chain(&port.alias) {
                    enter(&mut by_port, (place, plain_port(name)), row);
                }
                if let Some(mac) = port.mac.as_deref().and_then(plain_mac) {
                    enter(&mut by_mac, mac, (place, row));
                }
            }
        }
        let exact = devices.iter().map(|device| device.name.as_str()).zip(0..).collect();
        Self { devices, exact, by_name, by_port, by_mac }
    }

    /// The device's place among those given.
    pub fn device(&self, name: &str) -> Option<usize> {
        let spelt = |name: String| self.by_name.get(&name).copied();
        self.exact
            .get(name)
            .copied()
            .or_else(|| spelt(name.to_lowercase()).or_else(|| spelt(short_device(name)))?)
    }

    /// The device's place, and the port's row.
    pub fn port(&self, name: &PortName) -> Option<(usize, usize)> {
        let by_name = || {
            let place = self.device(&name.device)?;
            let ports = &self.devices[place].ports;
            let spelt = |plain: String| self.by_port.get(&(place, plain)).copied();
            let spelt =
                spelt(plain_port(&name.port)).or_else(|| spelt(name.port.to_lowercase())).flatten();
            // Junos gives its ifIndex as a port's id.
            let by_id = || ports.iter().position(|port| port.id.as_ref() == Some(&name.port));
            Some((place, spelt.or_else(|| self.devices[place].row_of(&name.port)).or_else(by_id)?))
        };
        by_name().or_else(|| *self.by_mac.get(&plain_mac(&name.port)?)?)
    }

    pub fn name_of(&self, (place, row): (usize, usize)) -> PortName {
        PortName::new(&self.devices[place].name, &self.devices[place].ports[row].name)
    }
}

/// The far end of a cable, from what LLDP says of it.
///
/// A port id is a name only in some subtypes (IEEE 802.1AB, table 8-3). With a MAC address or a
/// bare number, lldpd and Junos both put the name in the description.
pub fn neighbour(
    system: Option<&str>,
    chassis: Option<&str>,
    port_id: Option<&str>,
    description: Option<&str>,
) -> Option<PortName> {
    let [system, chassis, id, description] = [system, chassis, port_id, description].map(|field| {
        // Dell OS10 has words for a field that was not sent.
        field
            .map(|text| text.trim_matches(['\0', ' ']))
            .filter(|text| !["", "Not Advertised"].contains(text))
    });
    let mac = id.and_then(plain_mac);
    let is_opaque = mac.is_some() || id.is_none_or(|id| id.parse::<u64>().is_ok());
    // Where the description is free text, only the id is of any use.
    let is_name = |text: &&str| {
        !text.contains([' ', ':', '_']) && text.ends_with(|c: char| c.is_ascii_digit())
    };
    let port = description.filter(|_| is_opaque).filter(is_name).or(mac.as_deref()).or(id)?;
    Some(PortName::new(system.or(chassis)?, port))
}

/// The best of the management addresses that a neighbour gives: one that can be routed to, IPv4 first.
pub fn management_address(given: impl IntoIterator<Item = IpAddr>) -> Option<IpAddr> {
    let is_routable = |address: &IpAddr| match address {
        _ if address.is_unspecified() || address.is_multicast() => false,
        IpAddr::V4(address) => !address.is_link_local() && !address.is_broadcast(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    };
    given
        .into_iter()
        .map(|address| address.to_canonical())
        .filter(is_routable)
        .min_by_key(IpAddr::is_ipv6)
}

impl Topology {
    /// Finds a port by any of the names that a device has for it.
    pub fn find_described(&self, device: &str, port: &PortInfo) -> Option<PortId> {
        [&port.name]
            .into_iter()
            .chain(&port.alias)
            .chain(&port.rdma_port)
            .find_map(|name| self.find_port(device, name))
    }

    /// Those of a device's ports that are cabled.
    pub fn described<'a>(
        &self,
        device: &'a Description,
    ) -> impl Iterator<Item = (PortId, &'a PortInfo)> {
        device
            .ports
            .iter()
            .filter_map(|info| Some((self.find_described(&device.name, info)?, info)))
    }
}

impl Routes {
    /// Takes out each link that a device shows as down.
    pub fn follow(&mut self, snapshot: &Snapshot) {
        let topology = self.topology().clone();
        for (port, info) in
            snapshot.readings.iter().flat_map(|reading| topology.described(&reading.device))
        {
            if info.up == Some(false) {
                self.set_link_up(port, false);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spelling::spelt_alike;
    use crate::{reading::PortInfo, topology::DeviceKind};

    #[test]
    fn the_management_port_is_not_the_first_data_port() {
        let find = |name, ports: &[&'static str]| {
            spelt_alike(name, ports.iter().map(|&port| (port, port)))
        };
        assert_eq!(find("eth0", &["Ethernet0", "Ethernet4"]), None);
        assert_eq!(find("Eth0", &["eth0", "Ethernet0"]), Some("Ethernet0"));
        assert_eq!(find("ETH0", &["eth0", "eth1"]), Some("eth0"));
        assert_eq!(find("Et1", &["eth1", "Ethernet1"]), None);
    }

    #[test]
    fn spellings_of_one_port_meet_and_those_of_two_do_not() {
        let port = |name: &str, mac: &str| PortInfo {
            name: name.into(),
            mac: Some(mac.into()),
            ..PortInfo::default()
        };
        let device =
            |name, ports| Description { ports, ..Description::new(name, DeviceKind::Switch) };
        let devices = [
            device(
                "leaf01",
                vec![
                    port("Ethernet11", "02:00:00:00:00:01"),
                    port("Ethernet1/1", "02:00:00:00:00:01"),
                ],
            ),
            device("gpu1.a", vec![port("eth0", "02:00:00:00:00:AA")]),
            device("gpu1.b", vec![port("eth0", "")]),
        ];
        let directory = Directory::new(&devices);
        let find = |device, port| directory.port(&PortName::new(device, port));
        assert_eq!(find("LEAF01.example.net", "Et1/1"), Some((0, 1)));
        assert_eq!(find("leaf01", "Eth 11"), Some((0, 0)));
        assert_eq!(find("localhost", "0200.0000.00aa"), Some((1, 0)));
        assert_eq!(find("GPU1.b", "ETH0"), Some((2, 0)));
        for (device, port) in
            [("leaf01", "Ethernet1"), ("gpu1", "eth0"), ("leaf01", "02:00:00:00:00:01")]
        {
            assert_eq!(find(device, port), None);
        }
    }
}
