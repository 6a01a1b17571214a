//! Which path each source port was seen to take, as `weir probe` prints it.

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    addresses::Addresses,
    input::Invalid,
    invalid,
    topology::{DeviceId, PortId, Topology},
};

use crate::{Demand, Network, Path};

pub const HEADING: &str = "# weir probes, version 1";
pub const COLUMNS: [&str; 4] = ["source", "destination", "source_port", "path"];

#[derive(Default)]
pub struct Probes {
    /// By the two NICs, and then by path.
    ports: HashMap<(PortId, PortId), BTreeMap<Path, Vec<u16>>>,
    /// Rows that did not tell which of several parallel links they took.
    pub ambiguous: usize,
}

/// A device, and its port if that is known.
type Place = (DeviceId, Option<PortId>);

/// A table that people made has no heading, and counts as version 1.
pub fn check_version(first_line: &str) -> Result<(), Invalid> {
    let version = first_line.strip_prefix(HEADING.trim_end_matches('1'));
    match version.map(|rest| rest.trim_end_matches(|c: char| !c.is_ascii_digit())) {
        None | Some("1") => Ok(()),
        Some(version) => Err(invalid!("it has version {version}, and this Weir knows 1")),
    }
}

impl Probes {
    /// An end or a hop is an address, a device, or `DEVICE:PORT`. A hop's port is the one by which the probe came in.
    pub fn add(
        &mut self,
        [from, to, port, hops]: [&str; 4],
        topology: &Topology,
        addresses: &Addresses,
    ) -> Result<(), Invalid> {
        let source_port = port
            .parse()
            .ok()
            .filter(|&port| port > 0)
            .ok_or_else(|| format!("`{port}` is not a port from 1 to 65535"))?;
        let nic = |text: &str| match locate(text, topology, addresses)? {
            (_, Some(port)) if topology.is_nic(port) => Ok(port),
            (host, None)
                if let [only] = *topology.ports_of(host)
                    && topology.is_nic(only) =>
            {
                Ok(only)
            }
            _ => Err(invalid!("`{text}` is not one NIC: write its address, or HOST:PORT")),
        };
        let (from, to) = (nic(from)?, nic(to)?);
        let hops = hops
            .split_whitespace()
            .map(|hop| locate(hop, topology, addresses))
            .collect::<Result<Vec<_>, _>>()?;
        if [hops.first(), hops.last()].map(|hop| hop.map(|hop| hop.0))
            != [from, to].map(|nic| Some(topology[nic.peer()].device))
        {
            return Err(
                "its path must begin at the source's switch, and end at the destination's".into()
            );
        }
        let mut path = vec![from];
        for pair in hops.windows(2) {
            let ((here, _), (there, entry)) = (pair[0], pair[1]);
            let links: Vec<PortId> = topology
                .ports_of(here)
                .iter()
                .copied()
                .filter(|port| topology[port.peer()].device == there)
                .collect();
            match (&links[..], entry.map(PortId::peer).filter(|exit| links.contains(exit))) {
                ([], _) => {
                    return Err(invalid!(
                        "no link joins {} and {}",
                        topology[here].name,
                        topology[there].name
                    ));
                }
                (&[port], _) | (_, Some(port)) => path.push(port),
                _ => {
                    self.ambiguous += 1;
                    return Ok(());
                }
            }
        }
        path.push(to.peer());
        self.ports.entry((from, to)).or_default().entry(path).or_default().push(source_port);
        Ok(())
    }

    /// Those that are still whole.
    pub(crate) fn paths(&self, network: &Network, demand: &Demand) -> Vec<Path> {
        let known = self.ports.get(&(demand.from, demand.to)).into_iter().flat_map(BTreeMap::keys);
        known.filter(|path| network.allows(path)).cloned().collect()
    }

    /// Queue pairs that share a path take its ports in turn.
    pub(crate) fn ports_for(&self, demands: &[Demand], paths: &[Path]) -> Vec<Option<u16>> {
        let mut turns: HashMap<&Path, usize> = HashMap::new();
        let port = |(demand, path): (&Demand, _)| {
            let (ports, turn) = (
                self.ports.get(&(demand.from, demand.to))?.get(path)?,
                turns.entry(path).or_default(),
            );
            *turn += 1;
            Some(ports[(*turn - 1) % ports.len()])
        };
        demands.iter().zip(paths).map(port).collect()
    }
}

fn locate(text: &str, topology: &Topology, addresses: &Addresses) -> Result<Place, String> {
    let of_port = |port: PortId| (topology[port].device, Some(port));
    if let Ok(address) = text.parse() {
        let unknown = || {
            format!(
                "no port is known to have {address}: give --config, so that the switches can be asked, and list the NICs' `addresses`"
            )
        };
        return addresses.owner(address).map(of_port).ok_or_else(unknown);
    }
    match topology.parse_port(text).ok().filter(|_| topology.find_device(text).is_none()) {
        Some(name) => topology
            .find_port(&name.device, &name.port)
            .map(of_port)
            .ok_or_else(|| format!("the topology has no port {text}")),
        None => Ok((topology.require_device(text)?, None)),
    }
}
