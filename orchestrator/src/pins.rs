//! Paths as host routes on the switches. Each only narrows the next hops that routing already has, so
//! no mix of old and new ones, as halfway through a plan, can loop or add a buffer dependency.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    num::NonZeroUsize,
};

use weir_model::{
    addresses::Addresses,
    hostlist::compress,
    input::Invalid,
    invalid,
    plan::{Change, Part, Plan, Setting, Target, Value},
    reading::{Description, Routing, Snapshot},
    routes::Pin,
    topology::{DeviceId, DeviceState, PortId},
};

use crate::{Demand, Network, Path, dependencies::cycle};

/// Less than any data-centre ASIC's table holds beside its usual routes.
const MAX_ROUTES: usize = 16_384;

/// A fabric's host routes as they are.
pub struct Pins<'a> {
    network: &'a Network,
    addresses: Addresses,
    switches: BTreeMap<DeviceId, (&'a Description, &'a Routing)>,
    read: BTreeSet<DeviceId>,
    /// Those that plans have written, and that are still as written.
    ours: BTreeMap<(DeviceId, IpAddr), Pin>,
}

pub struct Pinning {
    pub plan: Plan,
    /// What stays with hashing, and why.
    pub warnings: Vec<String>,
}

impl<'a> Pins<'a> {
    pub fn new(network: &'a Network, snapshot: &'a Snapshot, in_force: &[Change]) -> Self {
        let (topology, devices) =
            (network.topology(), || snapshot.readings.iter().map(|reading| &*reading.device));
        let of_device = |device: &'a Description| {
            Some((topology.find_device(&device.name)?, (device, device.routing.as_ref()?)))
        };
        let switches: BTreeMap<_, _> = devices()
            .filter_map(of_device)
            .filter(|(id, _)| topology[*id].state == DeviceState::Active)
            .collect();
        let ours = in_force.iter().filter_map(|Change { target, new, .. }| {
            let (Part::Destination(address), Some(Value::Route(pin))) = (&target.part, *new) else {
                return None;
            };
            let switch = topology.find_device(&target.device)?;
            (switches.get(&switch)?.1.host_routes.get(address) == Some(&Some(pin)))
                .then_some(((switch, *address), pin))
        });
        Self {
            network,
            addresses: Addresses::new(topology, devices()),
            ours: ours.collect(),
            read: devices().filter_map(|device| topology.find_device(&device.name)).collect(),
            switches,
        }
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// For each demand, the path that our routes give it, or an empty one where any choice is left to hashing.
    pub fn paths(&self, demands: &[Demand]) -> Vec<Path> {
        let network = self.network;
        let path = |&Demand { from, to, .. }: &Demand| {
            let ((mut at, last), mut path) = (network.leaves(from, to)?, vec![from]);
            while at != last {
                let (switch, hops) = (network.switches()[at], network.toward(last).all(at));
                let pin = self
                    .addresses
                    .of(to)
                    .iter()
                    .find_map(|&address| self.ours.get(&(switch, address)));
                let port = *hops.iter().find(|&&port| {
                    hops.len() == 1 || pin.is_some_and(|pin| self.leaves_by(pin, port))
                })?;
                path.push(port);
                at = network.beyond(port);
            }
            path.push(to.peer());
            Some(path)
        };
        if self.ours.is_empty() {
            Vec::new()
        } else {
            demands.iter().map(|demand| path(demand).unwrap_or_default()).collect()
        }
    }

    /// The changes after which our routes are those of these paths, and no others. `reason` is each change's.
    pub fn plan(
        &self,
        paths: &[Path],
        reason: &str,
        max_wave: Option<NonZeroUsize>,
    ) -> Result<Pinning, Invalid> {
        let (network, topology) = (self.network, self.network.topology());
        if let Some(path) = paths.iter().find(|path| path.len() > 1 && !network.allows(path)) {
            return Err(invalid!(
                "a path from {} is not among the shortest of the fabric as it is now",
                topology.name_of(path[0])
            ));
        }
        if let Some(port) = cycle(network, paths.iter()) {
            return Err(invalid!(
                "the paths make a cycle of buffer dependencies through {}",
                topology.name_of(port)
            ));
        }
        let (mut wanted, mut taken, mut left) =
            (BTreeMap::new(), HashMap::new(), BTreeMap::<&str, BTreeSet<&str>>::new());
        for path in paths {
            let [_, across @ .., last] = &path[..] else { continue };
            let toward = network.toward(network.at(*last));
            for (place, &port) in across
                .iter()
                .enumerate()
                .filter(|&(_, &port)| toward.all(network.at(port)).len() > 1)
            {
                let (switch, nic) = (topology[port].device, last.peer());
                match taken.insert((switch, nic), port) {
                    Some(other) if other != port => {
                        return Err(invalid!(
                            "{} is given two routes to {}",
                            topology[switch].name,
                            topology.name_of(nic)
                        ));
                    }
                    Some(_) => {}
                    None => self.pin(&across[place..], nic, &mut wanted, &mut |why, device| {
                        _ = left.entry(why).or_default().insert(&topology[device].name)
                    }),
                }
            }
        }
        let mut changes: BTreeMap<DeviceId, Vec<Change>> = BTreeMap::new();
        for key @ &(switch, address) in
            wanted.keys().chain(self.ours.keys()).collect::<BTreeSet<_>>()
        {
            let values =
                [&self.ours, &wanted].map(|routes| routes.get(key).copied().map(Value::Route));
            let target =
                Target { device: topology[switch].name.clone(), part: Part::Destination(address) };
            if values[0] != values[1] {
                changes.entry(switch).or_default().push(Change::new(
                    target,
                    Setting::Route,
                    values,
                    reason.to_owned(),
                ));
            }
        }
        if let Some((switch, _)) = changes
            .keys()
            .map(|&switch| (switch, wanted.keys().filter(|key| key.0 == switch).count()))
            .find(|(_, count)| *count > MAX_ROUTES)
        {
            return Err(invalid!(
                "{} would need more than {MAX_ROUTES} host routes",
                topology[switch].name
            ));
        }
        let warnings = left
            .into_iter()
            .map(|(why, names)| format!("{}: {why}", compress(&Vec::from_iter(names))));
        let sited =
            changes.into_iter().map(|(switch, changes)| (topology[switch].site.clone(), changes));
        Ok(Pinning { plan: Plan::by_site(sited, max_wave), warnings: warnings.collect() })
    }

    /// The routes of the first switch of `onward`, one for each of the NIC's addresses.
    fn pin(
        &self,
        onward: &[PortId],
        nic: PortId,
        wanted: &mut BTreeMap<(DeviceId, IpAddr), Pin>,
        warn: &mut impl FnMut(&'static str, DeviceId),
    ) {
        let (network, first) = (self.network, onward[0]);
        let switch = network.topology()[first].device;
        let Some((_, routing)) = self.switches.get(&switch) else {
            let why = if network.topology()[switch].state != DeviceState::Active {
                "left to hashing: it is not active"
            } else if self.read.contains(&switch) {
                "left to hashing: its driver cannot write routes there"
            } else {
                "left to hashing: it was not read"
            };
            return warn(why, switch);
        };
        let ways_to = |port: PortId| network.toward(network.at(port)).all(network.at(first));
        let lies_one_way = |&&port: &&PortId| {
            ways_to(port).iter().all(|&way| network.beyond(way) == network.beyond(first))
        };
        let farthest = onward[1..].iter().rev().find(lies_one_way).copied();
        if farthest.is_some_and(|port| ways_to(port).len() > 1) && !routing.names_gateway {
            warn(
                "its routes choose the next switch, and hashing still chooses among the parallel links to that",
                switch,
            );
        }
        let mut is_pinned = false;
        for &address in self.addresses.of(nic) {
            let [gateway, via] = [first.peer(), farthest.unwrap_or(first.peer())]
                .map(|port| self.addresses.of_like(port, address));
            let Some((gateway, via)) = gateway.zip(via) else { continue };
            is_pinned = true;
            if routing.host_routes.contains_key(&address)
                && !self.ours.contains_key(&(switch, address))
            {
                warn("somebody else's host routes are left as they are", switch);
            } else {
                wanted.insert(
                    (switch, address),
                    Pin { via, gateway: routing.names_gateway.then_some(gateway) },
                );
            }
        }
        if self.addresses.of(nic).is_empty() {
            warn(
                "left to hashing: a NIC's address is not known; list its `addresses` in the topology",
                network.topology()[nic].device,
            );
        } else if !is_pinned {
            warn(
                "left to hashing: the links of a path have no known addresses of its destination's family",
                switch,
            );
        }
    }

    fn leaves_by(&self, pin: &Pin, port: PortId) -> bool {
        let network = self.network;
        let Some(owner) = self
            .addresses
            .owner(pin.gateway.unwrap_or(pin.via))
            .filter(|&owner| network.is_fabric(owner))
        else {
            return false;
        };
        let is_near = network.beyond(owner) == network.at(port);
        owner == port.peer()
            || (!is_near && network.toward(network.at(owner)).all(network.at(port)).contains(&port))
    }

    /// The switches of a plan that would not undo it by themselves.
    pub fn lacking_leases(&self, plan: &Plan) -> Vec<String> {
        let changed: BTreeSet<&String> =
            plan.changes().map(|change| &change.target.device).collect();
        let devices = self.switches.values().map(|(device, _)| device);
        devices
            .filter(|device| !device.undoes_itself && changed.contains(&device.name))
            .map(|device| device.name.clone())
            .collect()
    }
}
