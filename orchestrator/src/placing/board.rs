//! Items on paths, the loads that they make, and the cheapest path for one more.

use std::collections::HashMap;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_model::topology::PortId;

use crate::{
    Network, Path,
    network::{Switch, Toward},
};

/// A link's cost grows as this power of its load, so that the busiest counts for nearly all.
const STEEPNESS: i32 = 8;
const ROUNDING: f64 = 1.0 + 1e-9;

/// Bytes from one leaf to another, which take one path.
pub(super) struct Item<'a> {
    pub(super) from: Switch,
    pub(super) to: Switch,
    pub(super) bytes: f64,
    pub(super) freedom: Freedom<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Freedom<'a> {
    Any,
    WithOthersTo(PortId),
    Among(&'a [Path]),
}

/// A path here is its ports between switches, without the two at its ends.
pub(super) struct Board<'a> {
    pub(super) network: &'a Network,
    pub(super) items: &'a [Item<'a>],
    /// By item: where it was under an earlier plan.
    pub(super) homes: Vec<Option<&'a [PortId]>>,
    /// By port: for how many nanoseconds it is busy, and with which items.
    pub(super) busy: Vec<f64>,
    pub(super) riders: Vec<Vec<u32>>,
    pub(super) rng: Xoshiro256PlusPlus,
    /// Links that have been priced, as a measure of time that is the same on any machine.
    pub(super) work: u64,
    /// All of an item's paths are as long, so each has a fixed stretch of `ports`.
    pub(super) ports: Vec<PortId>,
    pub(super) ends: Vec<usize>,
    pub(super) is_laid: Vec<bool>,
    /// By switch and destination: the next hop, and how many items take it.
    pub(super) shared: HashMap<(Switch, PortId), (PortId, u32)>,
    pub(super) scale: f64,
    pub(super) cheapest: Vec<Cheapest>,
    pub(super) search: u64,
}

/// The cheapest way from one switch on, as far as the search of that number found.
#[derive(Clone, Copy)]
pub(super) struct Cheapest {
    search: u64,
    cost: f64,
    port: PortId,
}

impl<'a> Board<'a> {
    pub(super) fn new(network: &'a Network, items: &'a [Item<'a>], scale: f64, seed: u64) -> Self {
        let (ports, mut ends) = (network.topology().ports().len(), vec![0]);
        for (place, item) in items.iter().enumerate() {
            ends.push(ends[place] + network.toward(item.to).distance(item.from));
        }
        Self {
            network,
            items,
            homes: Vec::new(),
            busy: vec![0.0; ports],
            riders: vec![Vec::new(); ports],
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            work: 0,
            ports: vec![PortId(0); ends[items.len()]],
            ends,
            is_laid: vec![false; items.len()],
            shared: HashMap::new(),
            scale: scale.max(1.0),
            cheapest: vec![
                Cheapest { search: 0, cost: 0.0, port: PortId(0) };
                network.switches().len()
            ],
            search: 0,
        }
    }

    pub(super) fn path(&self, item: usize) -> &[PortId] {
        &self.ports[self.ends[item]..self.ends[item + 1]]
    }

    pub(super) fn peak(&self) -> f64 {
        self.busy.iter().copied().fold(0.0, f64::max)
    }

    pub(super) fn has_reached(&self, ceiling: f64) -> bool {
        self.peak() <= ROUNDING * ceiling
    }

    pub(super) fn largest_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.items.len()).collect();
        order.sort_by(|&a, &b| self.items[b].bytes.total_cmp(&self.items[a].bytes));
        order
    }

    pub(super) fn is_at_home(&self, item: usize) -> bool {
        self.is_laid[item] && self.homes.get(item) == Some(&Some(self.path(item)))
    }

    /// Whether an item that is not laid may take this path.
    pub(super) fn admits(&self, item: usize, path: &[PortId]) -> bool {
        let Item { from, to, freedom, .. } = self.items[item];
        let is_sound = || self.network.leads(from, path, to, Toward::sound);
        match freedom {
            Freedom::Any => is_sound(),
            Freedom::Among(paths) => paths.iter().any(|whole| across(whole) == path),
            Freedom::WithOthersTo(nic) => {
                is_sound()
                    && path.iter().all(|&port| {
                        self.shared
                            .get(&(self.network.at(port), nic))
                            .is_none_or(|&(taken, _)| taken == port)
                    })
            }
        }
    }

    pub(super) fn lay(&mut self, item: usize, path: &[PortId]) {
        self.ports[self.ends[item]..self.ends[item + 1]].copy_from_slice(path);
        self.is_laid[item] = true;
        for &port in path {
            self.busy[port.index()] += self.items[item].bytes * self.network.nanos_a_byte(port);
            self.riders[port.index()].push(item as u32);
            if let Some(key) = self.shared_at(item, port) {
                self.shared.entry(key).or_insert((port, 0)).1 += 1;
            }
        }
    }

    /// Leaves its path in `path`.
    pub(super) fn lift(&mut self, item: usize, path: &mut Vec<PortId>) {
        path.clear();
        path.extend(self.path(item));
        self.is_laid[item] = false;
        for &port in path.iter() {
            self.busy[port.index()] -= self.items[item].bytes * self.network.nanos_a_byte(port);
            let riders = &mut self.riders[port.index()];
            riders
                .iter()
                .rposition(|&rider| rider as usize == item)
                .map(|place| riders.swap_remove(place));
            self.work += riders.len() as u64 / 32;
            if let Some(key) = self.shared_at(item, port)
                && let Some((taken, count @ 2..)) = self.shared.remove(&key)
            {
                self.shared.insert(key, (taken, count - 1));
            }
        }
    }

    /// Each on the path that adds least to the busy links.
    pub(super) fn lay_the_rest(&mut self) {
        let (scale, mut path) = (1.0 / self.scale, Vec::new());
        for item in self.largest_first() {
            if !self.is_laid[item] {
                self.find_cheapest(
                    item,
                    &|_, before, after| {
                        (scale * after).powi(STEEPNESS) - (scale * before).powi(STEEPNESS)
                    },
                    &mut path,
                );
                self.lay(item, &path);
            }
        }
    }

    /// Puts back each item that fits on its earlier path.
    pub(super) fn return_home(&mut self, ceiling: f64) {
        let (mut away, mut has_moved) = (Vec::new(), true);
        while std::mem::take(&mut has_moved) {
            for item in 0..self.homes.len() {
                let Some(home) = self.homes[item].filter(|_| !self.is_at_home(item)) else {
                    continue;
                };
                let was_laid = self.is_laid[item];
                if was_laid {
                    self.lift(item, &mut away);
                }
                let fits = |&port: &PortId| {
                    self.busy[port.index()]
                        + self.items[item].bytes * self.network.nanos_a_byte(port)
                        <= ROUNDING * ceiling
                };
                if self.admits(item, home) && home.iter().all(fits) {
                    self.lay(item, home);
                    has_moved = true;
                } else if was_laid {
                    self.lay(item, &away);
                }
            }
        }
    }

    /// Finds the cheapest path for an item that is not laid. `price` is given a port, and how busy it is without the
    /// item and with it.
    pub(super) fn find_cheapest(
        &mut self,
        item: usize,
        price: &impl Fn(PortId, f64, f64) -> f64,
        path: &mut Vec<PortId>,
    ) -> f64 {
        let (item, turn) = (&self.items[item], self.rng.random::<u32>() as usize);
        path.clear();
        if let Freedom::Among(paths) = item.freedom {
            self.work += (paths.len() * paths[0].len()) as u64;
            let (later, first) = paths.split_at(turn % paths.len());
            let priced = first
                .iter()
                .chain(later)
                .map(|whole| (self.cost(item, across(whole), price), across(whole)));
            let (cost, cheapest) = priced.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            path.extend(cheapest);
            return cost;
        }
        self.search += 1;
        let (cost, mut at) =
            (self.descend(item, self.network.toward(item.to), item.from, turn, price), item.from);
        while at != item.to {
            path.push(self.cheapest[at].port);
            at = self.network.beyond(self.cheapest[at].port);
        }
        cost
    }

    pub(super) fn cost(
        &self,
        item: &Item<'_>,
        path: &[PortId],
        price: &impl Fn(PortId, f64, f64) -> f64,
    ) -> f64 {
        path.iter().map(|&port| self.toll(item, port, price)).sum()
    }

    #[inline]
    fn toll(&self, item: &Item<'_>, port: PortId, price: &impl Fn(PortId, f64, f64) -> f64) -> f64 {
        let before = self.busy[port.index()];
        price(port, before, before + item.bytes * self.network.nanos_a_byte(port))
    }

    /// `turn` decides ties, so that they do not all fall one way.
    fn descend(
        &mut self,
        item: &Item<'_>,
        toward: &Toward,
        at: Switch,
        turn: usize,
        price: &impl Fn(PortId, f64, f64) -> f64,
    ) -> f64 {
        if at == item.to {
            return 0.0;
        } else if self.cheapest[at].search == self.search {
            return self.cheapest[at].cost;
        }
        let taken = match item.freedom {
            Freedom::WithOthersTo(nic) if toward.sound(at).len() > 1 => {
                self.shared.get(&(at, nic)).map(|&(port, _)| port)
            }
            _ => None,
        };
        let hops = if taken.is_some() { taken.as_slice() } else { toward.sound(at) };
        let (later, first) = hops.split_at(if hops.len() > 1 { turn % hops.len() } else { 0 });
        let mut best = Cheapest { search: self.search, cost: f64::INFINITY, port: first[0] };
        for &port in first.iter().chain(later) {
            let toll = self.toll(item, port, price);
            if toll < best.cost {
                let cost = toll
                    + self.descend(
                        item,
                        toward,
                        self.network.beyond(port),
                        turn.rotate_right(7) >> 1,
                        price,
                    );
                if cost < best.cost {
                    (best.cost, best.port) = (cost, port);
                }
            }
        }
        self.work += hops.len() as u64;
        self.cheapest[at] = best;
        best.cost
    }

    fn shared_at(&self, item: usize, port: PortId) -> Option<(Switch, PortId)> {
        let (Item { to, freedom: Freedom::WithOthersTo(nic), .. }, at) =
            (&self.items[item], self.network.at(port))
        else {
            return None;
        };
        (self.network.toward(*to).sound(at).len() > 1).then_some((at, *nic))
    }
}

fn across(whole: &Path) -> &[PortId] {
    &whole[1..whole.len() - 1]
}
