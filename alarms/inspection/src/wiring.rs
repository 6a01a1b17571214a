//! Which port is cabled to which: by LLDP, or else by the topology, or else as it last was.

use std::collections::HashMap;

use weir_model::{
    port_names::Directory,
    reading::{Description, Silent},
    spelling::{short_device, spelt_alike},
    topology::{DeviceId, DeviceKind, PortId, PortName, Topology, guess_kind},
};

/// The devices that were ever read come first, in order. The rest are known only by name.
#[derive(Default)]
pub(crate) struct Wiring {
    pub(crate) nodes: Vec<Node>,
    pub(crate) ends: Vec<End>,
    by_name: HashMap<String, usize>,
}

pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) kind: DeviceKind,
    pub(crate) planned: Option<DeviceId>,
    /// Places in `ends`. Those that it described come first, by row.
    pub(crate) ends: Vec<usize>,
}

pub(crate) struct End {
    pub(crate) node: usize,
    pub(crate) name: String,
    /// In its device's description.
    pub(crate) row: Option<usize>,
    pub(crate) peer: Option<usize>,
    pub(crate) planned: Option<PortId>,
}

struct Builder<'a> {
    wiring: Wiring,
    directory: Directory<'a>,
    /// Of the devices that are known only by name. One that could mean two means none.
    short_names: HashMap<String, Option<usize>>,
}

impl Wiring {
    pub(crate) fn new(
        described: Vec<&Description>,
        silent: &[Silent],
        topology: Option<&Topology>,
        former: &Self,
    ) -> Self {
        let mut builder = Builder {
            wiring: Self::default(),
            directory: Directory::new(described.iter().copied()),
            short_names: HashMap::new(),
        };
        for device in &described {
            let node = builder.wiring.add_node(&device.name, device.kind);
            for (row, port) in device.ports.iter().enumerate() {
                builder.wiring.add_end(node, &port.name, Some(row));
            }
        }
        for device in silent {
            builder.named_node(&device.name, device.kind);
        }
        let planned = topology.map(|topology| builder.follow(topology)).unwrap_or_default();
        for (node, device) in described.iter().enumerate() {
            for (row, port) in device.ports.iter().enumerate() {
                if let Some(far) =
                    port.neighbor.as_ref().map(|neighbour| builder.neighbour(neighbour))
                {
                    builder.wiring.join(builder.wiring.nodes[node].ends[row], far);
                }
            }
        }
        planned.as_chunks().0.iter().for_each(|&[a, b]| builder.wiring.join(a, b));
        builder.keep_known_cables(former);
        builder.wiring
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    fn add_node(&mut self, name: &str, kind: DeviceKind) -> usize {
        self.by_name.insert(name.to_owned(), self.nodes.len());
        self.nodes.push(Node { name: name.to_owned(), kind, planned: None, ends: Vec::new() });
        self.nodes.len() - 1
    }

    fn add_end(&mut self, node: usize, name: &str, row: Option<usize>) -> usize {
        self.nodes[node].ends.push(self.ends.len());
        self.ends.push(End { node, name: name.to_owned(), row, peer: None, planned: None });
        self.ends.len() - 1
    }

    /// The first to name a port's peer is believed.
    fn join(&mut self, a: usize, b: usize) {
        if a != b && self.ends[a].peer.is_none() && self.ends[b].peer.is_none() {
            (self.ends[a].peer, self.ends[b].peer) = (Some(b), Some(a));
        }
    }
}

impl Builder<'_> {
    /// Gives the two ends of each of its links in turn.
    fn follow(&mut self, topology: &Topology) -> Vec<usize> {
        let nodes = topology.devices().map(|(id, device)| {
            let is_free = |&node: &usize| self.wiring.nodes[node].planned.is_none();
            let spelt = self
                .directory
                .device(&device.name)
                .filter(is_free)
                .filter(|&node| topology.find_device(&self.wiring.nodes[node].name).is_none());
            let node = spelt.unwrap_or_else(|| self.named_node(&device.name, device.kind));
            self.wiring.nodes[node].planned = Some(id);
            node
        });
        let nodes: Vec<usize> = nodes.collect();
        let ports = topology.links().flat_map(|(port, _)| [port, port.peer()]);
        let place = |port: PortId| {
            let end = self.end(nodes[topology[port].device.0 as usize], &topology[port].name);
            self.wiring.ends[end].planned = Some(port);
            end
        };
        ports.map(place).collect()
    }

    /// LLDP forgets the neighbour of a port that goes down, which is when it matters most.
    fn keep_known_cables(&mut self, former: &Wiring) {
        for end in 0..self.wiring.ends.len() {
            let End { node, name, row: Some(_), peer: None, .. } = &self.wiring.ends[end] else {
                continue;
            };
            let Some(node) = former.find(&self.wiring.nodes[*node].name) else { continue };
            let mut ends = former.nodes[node].ends.iter().map(|&end| &former.ends[end]);
            if let Some(far) = ends.find(|end| end.name == *name).and_then(|end| end.peer) {
                let End { node, name, .. } = &former.ends[far];
                let far = self.neighbour(&PortName::new(&former.nodes[*node].name, name));
                self.wiring.join(end, far);
            }
        }
    }

    fn neighbour(&mut self, name: &PortName) -> usize {
        if let Some((node, row)) = self.directory.port(name) {
            return self.wiring.nodes[node].ends[row];
        }
        let known = self.wiring.find(&name.device).or_else(|| self.directory.device(&name.device));
        let known = known.or_else(|| *self.short_names.get(&short_device(&name.device))?);
        let node = known.unwrap_or_else(|| {
            self.named_node(&name.device, guess_kind(&name.device, [name.port.as_str()]))
        });
        self.end(node, &name.port)
    }

    fn named_node(&mut self, name: &str, kind: DeviceKind) -> usize {
        self.wiring.find(name).unwrap_or_else(|| {
            let node = self.wiring.add_node(name, kind);
            self.short_names
                .entry(short_device(name))
                .and_modify(|known| *known = None)
                .or_insert(Some(node));
            node
        })
    }

    fn end(&mut self, node: usize, port: &str) -> usize {
        let Node { name, ends, .. } = &self.wiring.nodes[node];
        let exact = ends.iter().copied().find(|&end| self.wiring.ends[end].name == port);
        let described = || {
            let (_, row) = self
                .directory
                .port(&PortName::new(name, port))
                .filter(|&(found, _)| found == node)?;
            Some(ends[row])
        };
        let spelt = || {
            let stem = port.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            let names = ends.iter().map(|&end| (end, self.wiring.ends[end].name.as_str()));
            spelt_alike(port, names.filter(|(_, name)| name.ends_with(stem)))
        };
        exact
            .or_else(described)
            .or_else(spelt)
            .unwrap_or_else(|| self.wiring.add_end(node, port, None))
    }
}
