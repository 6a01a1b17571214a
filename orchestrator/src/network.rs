//! The shortest paths of a fabric, laid out for millions of lookups.

use std::{cmp::Reverse, collections::BTreeMap, sync::OnceLock};

use rayon::prelude::*;
use weir_model::{
    routes::Routes,
    topology::{DeviceId, DeviceKind, PortId, Topology},
    units::BitRate,
};

/// The ports by which a flow leaves, from its NIC on.
pub type Path = Vec<PortId>;
/// A place among the switches.
pub(crate) type Switch = usize;

const UNREACHABLE: u16 = u16::MAX;
const NO_SWITCH: u32 = u32::MAX;
const ASSUMED_SPEED: BitRate = BitRate::gbps(400);

pub struct Network {
    routes: Routes,
    switches: Vec<DeviceId>,
    /// By port: the switch at its other end.
    leads_to: Vec<u32>,
    /// By port.
    nanos_a_byte: Vec<f64>,
    /// By switch: its live ports to other switches, in the order of [`Routes::next_hops`], and its tier.
    exits: Vec<Vec<PortId>>,
    tiers: Vec<u32>,
    toward: Vec<OnceLock<Toward>>,
}

/// Every switch's next hops to one switch.
pub(crate) struct Toward {
    distances: Vec<u16>,
    all: Hops,
    /// Without those that go down the tiers and up again where they need not. Absent if there are none.
    without_valleys: Option<Hops>,
}

#[derive(Default)]
struct Hops {
    ends: Vec<u32>,
    ports: Vec<PortId>,
}

impl Network {
    /// A link with no speed is taken to have the commonest.
    pub fn new(routes: Routes) -> Self {
        let topology = routes.topology().clone();
        let switches: Vec<DeviceId> = topology
            .devices()
            .filter(|(_, device)| device.kind == DeviceKind::Switch)
            .map(|(id, _)| id)
            .collect();
        let place =
            |device| switches.binary_search(&device).map_or(NO_SWITCH, |place| place as u32);
        let leads_to: Vec<u32> =
            topology.ports().map(|port| place(topology[port.peer()].device)).collect();
        let mut speeds: BTreeMap<BitRate, usize> = BTreeMap::new();
        topology
            .links()
            .filter_map(|(_, link)| link.speed)
            .for_each(|speed| *speeds.entry(speed).or_default() += 1);
        let default = speeds
            .into_iter()
            .max_by_key(|&(_, count)| count)
            .map_or(ASSUMED_SPEED, |(speed, _)| speed);
        let exits_of = |&switch: &DeviceId| {
            let mut ports = topology.ports_of(switch).to_vec();
            ports.retain(|&port| routes.is_up(port) && leads_to[port.index()] != NO_SWITCH);
            ports.sort_by_key(|&port| Reverse((topology[port.peer()].device, port)));
            ports
        };
        let tiers = topology.tiers();
        Self {
            nanos_a_byte: topology
                .ports()
                .map(|port| 8e9 / topology.link_of(port).speed.unwrap_or(default).0.max(1) as f64)
                .collect(),
            exits: switches.iter().map(exits_of).collect(),
            tiers: switches
                .iter()
                .map(|switch| tiers[switch.0 as usize].unwrap_or(u32::MAX))
                .collect(),
            toward: switches.iter().map(|_| OnceLock::new()).collect(),
            routes,
            switches,
            leads_to,
        }
    }

    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    pub fn topology(&self) -> &Topology {
        self.routes.topology()
    }

    /// Whether it joins two switches.
    pub fn is_fabric(&self, port: PortId) -> bool {
        self.leads_to[port.index()] != NO_SWITCH && self.leads_to[port.peer().index()] != NO_SWITCH
    }

    pub fn connects(&self, from: PortId, to: PortId) -> bool {
        let is_joined = self.leaves(from, to).map_or(from.peer() == to, |(first, last)| {
            self.toward(last).distances[first] != UNREACHABLE
        });
        is_joined && self.routes.is_up(from) && self.routes.is_up(to)
    }

    /// Whether it is whole, and one of the shortest between its NICs.
    pub fn allows(&self, path: &[PortId]) -> bool {
        let [from, across @ .., last] = path else { return false };
        let ends = self
            .leaves(*from, last.peer())
            .filter(|_| self.topology().is_nic(*from) && self.topology().is_nic(last.peer()));
        ends.is_some_and(|(first, end)| {
            self.connects(*from, last.peer()) && self.leads(first, across, end, Toward::all)
        })
    }

    /// Where a switch has several next hops, it takes number `hash(switch)` modulo their count.
    pub fn hashed_path(&self, from: PortId, to: PortId, hash: impl Fn(DeviceId) -> u32) -> Path {
        let mut path = vec![from];
        let Some((mut at, last)) = self.leaves(from, to) else { return path };
        let toward = self.toward(last);
        while let hops @ [_, ..] = toward.all(at) {
            let port = if let [only] = hops {
                *only
            } else {
                hops[hash(self.switches[at]) as usize % hops.len()]
            };
            path.push(port);
            at = self.beyond(port);
        }
        path.push(to.peer());
        path
    }

    /// Each switch port that hashing may send a flow through, with the chance of that.
    pub fn chances(&self, from: PortId, to: PortId) -> Vec<(PortId, f64)> {
        let Some((first, last)) = self.leaves(from, to) else { return Vec::new() };
        let (toward, mut chances, mut reached) =
            (self.toward(last), Vec::new(), BTreeMap::from([(first, 1.0)]));
        while !reached.is_empty() {
            for (at, chance) in std::mem::take(&mut reached) {
                let hops = toward.all(at);
                for &port in hops {
                    chances.push((port, chance / hops.len() as f64));
                    *reached.entry(self.beyond(port)).or_default() += chance / hops.len() as f64;
                }
            }
        }
        chances.push((to.peer(), 1.0));
        chances
    }

    /// Returns `None` unless both NICs are plugged into switches.
    pub(crate) fn leaves(&self, from: PortId, to: PortId) -> Option<(Switch, Switch)> {
        let leaf = |nic: PortId| {
            Some(self.leads_to[nic.index()])
                .filter(|&leaf| leaf != NO_SWITCH)
                .map(|leaf| leaf as Switch)
        };
        leaf(from).zip(leaf(to))
    }

    pub(crate) fn leads(
        &self,
        from: Switch,
        ports: &[PortId],
        to: Switch,
        hops: fn(&Toward, Switch) -> &[PortId],
    ) -> bool {
        let toward = self.toward(to);
        ports
            .iter()
            .try_fold(from, |at, &port| hops(toward, at).contains(&port).then(|| self.beyond(port)))
            == Some(to)
    }

    #[inline]
    pub(crate) fn beyond(&self, port: PortId) -> Switch {
        self.leads_to[port.index()] as Switch
    }

    /// The switch that a port is on.
    pub(crate) fn at(&self, port: PortId) -> Switch {
        self.beyond(port.peer())
    }

    /// A link's speed in bits a second.
    pub fn speed(&self, port: PortId) -> f64 {
        8e9 / self.nanos_a_byte(port)
    }

    #[inline]
    pub(crate) fn nanos_a_byte(&self, port: PortId) -> f64 {
        self.nanos_a_byte[port.index()]
    }

    pub(crate) fn switches(&self) -> &[DeviceId] {
        &self.switches
    }

    pub(crate) fn exits(&self, switch: Switch) -> &[PortId] {
        &self.exits[switch]
    }

    pub(crate) fn tier(&self, switch: Switch) -> u32 {
        self.tiers[switch]
    }

    /// Computes the routes to these NICs on all cores, so that the first lookups need not wait in turn.
    pub(crate) fn prepare(&self, nics: impl Iterator<Item = PortId>) {
        let mut is_wanted = vec![false; self.switches.len()];
        nics.filter_map(|nic| self.leaves(nic, nic)).for_each(|(leaf, _)| is_wanted[leaf] = true);
        (0..is_wanted.len())
            .into_par_iter()
            .filter(|&leaf| is_wanted[leaf])
            .for_each(|leaf| _ = self.toward(leaf));
    }

    #[inline]
    pub(crate) fn toward(&self, target: Switch) -> &Toward {
        self.toward[target].get_or_init(|| self.survey(target))
    }

    fn survey(&self, target: Switch) -> Toward {
        let (mut distances, mut nearest_first) =
            (vec![UNREACHABLE; self.switches.len()], vec![target]);
        distances[target] = 0;
        let mut next = 0;
        while let Some(&at) = nearest_first.get(next) {
            for there in self.exits[at].iter().map(|&port| self.beyond(port)) {
                if distances[there] == UNREACHABLE {
                    distances[there] = distances[at].saturating_add(1).min(UNREACHABLE - 1);
                    nearest_first.push(there);
                }
            }
            next += 1;
        }
        let all = self.hops_where(|at, there| distances[there] < distances[at]);
        // How a switch gets there at best: 0 with no climb, 1 by climbing first, 2 only through a valley.
        let mut kinds = vec![0u8; self.switches.len()];
        let kind_by = |kinds: &[u8], at: Switch, there: Switch| match self.tiers[there]
            .cmp(&self.tiers[at])
        {
            std::cmp::Ordering::Less if kinds[there] > 0 => 2,
            std::cmp::Ordering::Greater => kinds[there].max(1),
            _ => kinds[there],
        };
        let mut has_valleys = false;
        for &at in &nearest_first[1..] {
            let by_hop = all.of(at).iter().map(|&port| kind_by(&kinds, at, self.beyond(port)));
            let (best, worst) =
                by_hop.fold((2, 0), |(best, worst), kind| (kind.min(best), kind.max(worst)));
            (kinds[at], has_valleys) = (best, has_valleys || worst > best);
        }
        let is_best = |at: Switch, there: Switch| {
            distances[there] < distances[at] && kind_by(&kinds, at, there) == kinds[at]
        };
        Toward { without_valleys: has_valleys.then(|| self.hops_where(is_best)), all, distances }
    }

    fn hops_where(&self, is_next: impl Fn(Switch, Switch) -> bool) -> Hops {
        let mut hops = Hops { ends: vec![0], ..Hops::default() };
        for (at, exits) in self.exits.iter().enumerate() {
            hops.ports.extend(exits.iter().filter(|&&port| is_next(at, self.beyond(port))));
            hops.ends.push(hops.ports.len() as u32);
        }
        hops
    }
}

impl Toward {
    pub(crate) fn distance(&self, from: Switch) -> usize {
        self.distances[from].into()
    }

    /// The next hops that a routing protocol may use.
    #[inline]
    pub(crate) fn all(&self, at: Switch) -> &[PortId] {
        self.all.of(at)
    }

    /// The next hops that a plan may use. Valleys are left out, since they make cycles of buffer dependencies.
    #[inline]
    pub(crate) fn sound(&self, at: Switch) -> &[PortId] {
        self.without_valleys.as_ref().unwrap_or(&self.all).of(at)
    }
}

impl Hops {
    #[inline]
    fn of(&self, switch: Switch) -> &[PortId] {
        &self.ports[self.ends[switch] as usize..self.ends[switch + 1] as usize]
    }
}
