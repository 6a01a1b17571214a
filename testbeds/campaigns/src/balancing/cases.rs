//! Seeded fabrics and flows in which the links between switches are the limit.

use anyhow::{Result, anyhow};
use rand::{
    Rng, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::{ToYaml, parse_topology};
use weir_model::{
    input::Source,
    routes::Routes,
    topology::{PortId, Topology, generate::Blueprint},
    units::{BitRate, Bytes},
};
use weir_orchestrator::{Balance, Demand, Lever, Network, Request, balance};

const MEGABYTE: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Equal,
    Unequal,
    ThreeTiers,
    LinksDown,
    ThreeTiersDown,
    MixedSpeeds,
    TwoSites,
}

pub struct Case {
    pub network: Network,
    pub demands: Vec<Demand>,
}

impl Family {
    pub const ALL: [Self; 7] = [
        Self::Equal,
        Self::Unequal,
        Self::ThreeTiers,
        Self::LinksDown,
        Self::ThreeTiersDown,
        Self::MixedSpeeds,
        Self::TwoSites,
    ];

    /// A small one can be searched exhaustively. NICs are so fast that they are never the limit.
    pub fn draw(self, seed: u64, is_small: bool) -> Result<Case> {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let [leaves, hosts, spines] =
            if is_small { [2..4, 2..4, 2..4] } else { [6..25, 8..33, 4..17] }
                .map(|range| rng.random_range(range));
        let typical = Blueprint {
            host_speed: BitRate::gbps(12_800),
            ..Blueprint::leaf_spine(leaves, hosts, spines, BitRate::gbps(100))
        };
        let blueprint = match self {
            Self::ThreeTiers | Self::ThreeTiersDown => Blueprint {
                pods: if is_small { 2 } else { rng.random_range(2..5) },
                groups_per_pod: leaves.div_ceil(2),
                cores: spines * rng.random_range(1..if is_small { 3 } else { 6 }),
                ..typical
            },
            Self::TwoSites => Blueprint {
                sites: 2,
                groups_per_pod: leaves.div_ceil(2),
                long_haul_links: 2,
                ..typical
            },
            _ => {
                Blueprint { uplinks: if is_small { 1 } else { rng.random_range(1..3) }, ..typical }
            }
        };
        let mut topology = blueprint.build()?;
        if self == Self::MixedSpeeds {
            let slowed = |line: &str| {
                if rng.random_ratio(1, 4) { line.replace("100G", "50G") } else { line.to_owned() }
            };
            topology = parse_topology(&Source::new(
                "mixed speeds",
                topology.to_yaml().lines().map(slowed).collect::<Vec<_>>().join("\n"),
            ))?;
        }
        let mut routes = Routes::new(topology.into());
        if matches!(self, Self::LinksDown | Self::ThreeTiersDown) {
            take_down(&mut routes, rng.random_range(0.01..0.05), rng);
        }
        let nics = routes.topology().nics().count();
        let count = if is_small { rng.random_range(7..12) } else { nics * rng.random_range(1..5) };
        // Half of the other families' cases have equal flows, which leave the least slack.
        let spread = match self {
            Self::Equal => 1.0,
            Self::Unequal => *[2.0, 10.0, 100.0].choose(rng).unwrap_or(&1.0),
            _ => *[1.0, 10.0].choose(rng).unwrap_or(&1.0),
        };
        Ok(Case::of(routes, count, spread, rng))
    }
}

/// At least one, of those between switches.
pub(super) fn take_down(routes: &mut Routes, share: f64, rng: &mut impl Rng) {
    let topology = routes.topology().clone();
    let links: Vec<PortId> = topology
        .links()
        .map(|(port, _)| port)
        .filter(|&port| !topology.is_nic(port) && !topology.is_nic(port.peer()))
        .collect();
    links
        .choose_multiple(rng, ((share * links.len() as f64) as usize).max(1))
        .for_each(|&port| routes.set_link_up(port, false));
}

impl Case {
    /// Random permutations of the NICs, one after another. The largest flow is up to `spread` times the smallest.
    pub fn of(routes: Routes, count: usize, spread: f64, rng: &mut impl Rng) -> Self {
        let (network, mut demands) = (Network::new(routes), Vec::new());
        let mut nics: Vec<PortId> = network.topology().nics().collect();
        let senders = nics.clone();
        while demands.len() < count {
            nics.shuffle(rng);
            let pairs = senders
                .iter()
                .zip(&nics)
                .filter(|&(&from, &to)| from != to && network.connects(from, to));
            demands.extend(pairs.map(|(&from, &to)| Demand {
                from,
                to,
                size: Bytes((MEGABYTE * spread.powf(rng.random())) as u64),
                job: None,
            }));
        }
        demands.truncate(count);
        Self { network: Network::new(network.routes().clone()), demands }
    }

    pub fn request(&self, lever: Lever) -> Request<'_> {
        Request {
            network: &self.network,
            demands: &self.demands,
            lever,
            probes: None,
            previous: &[],
            seed: 1,
        }
    }

    pub fn place(&self, lever: Lever) -> Result<Balance> {
        balance(self.request(lever)).map_err(|why| anyhow!(why))
    }

    /// The busiest link's nanoseconds under the best of all placements. It shares no code with the planner.
    pub fn optimum(&self) -> f64 {
        let routes = self.network.routes();
        let mut flows: Vec<_> = self
            .demands
            .iter()
            .map(|demand| (demand.size.0 as f64, all_paths(routes, demand.from, demand.to)))
            .collect();
        flows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut best = f64::INFINITY;
        search(
            routes.topology(),
            &flows,
            &mut vec![0.0; routes.topology().ports().len()],
            0.0,
            &mut best,
        );
        best
    }
}

/// From this port on.
fn all_paths(routes: &Routes, port: PortId, to: PortId) -> Vec<Vec<PortId>> {
    if port.peer() == to {
        return vec![vec![port]];
    }
    let onward = routes
        .next_hops(routes.topology()[port.peer()].device, to)
        .into_iter()
        .flat_map(|next| all_paths(routes, next, to));
    onward.map(|rest| [vec![port], rest].concat()).collect()
}

fn search(
    topology: &Topology,
    flows: &[(f64, Vec<Vec<PortId>>)],
    busy: &mut [f64],
    peak: f64,
    best: &mut f64,
) {
    let Some(((bytes, paths), rest)) = flows.split_first() else { return *best = peak };
    let time =
        |port: PortId| 8e9 * bytes / topology.link_of(port).speed.unwrap_or_default().0 as f64;
    for path in paths {
        let peak = path.iter().map(|&port| busy[port.index()] + time(port)).fold(peak, f64::max);
        if peak < *best * (1.0 - 1e-9) {
            path.iter().for_each(|&port| busy[port.index()] += time(port));
            search(topology, rest, busy, peak, best);
            path.iter().for_each(|&port| busy[port.index()] -= time(port));
        }
    }
}
