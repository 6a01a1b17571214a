//! What plain ECMP would do with the same flows. Each run of a job is another draw of source ports.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use weir_twin::{SOURCE_PORTS, Tuple};

use crate::{Demand, Loads, Network, Path};

const ROCE_UDP_PORT: u16 = 4791;
/// Many flows even out, and need few draws.
const MAX_DRAWS: usize = 32;
const FLOWS_DRAWN: usize = 100_000;

pub struct Hashing {
    /// Of the draw whose busiest link is the median.
    pub loads: Loads,
    /// Means over the draws: of the busiest link's time, and of the busiest between switches.
    pub nanos: f64,
    pub fabric_nanos: f64,
    pub draws: usize,
    /// The luckiest draw, and its busiest link between switches.
    pub(crate) best: (u64, f64),
}

impl Hashing {
    pub fn of(network: &Network, demands: &[Demand], seed: u64) -> Self {
        let draws = (FLOWS_DRAWN / demands.len().max(1)).clamp(1, MAX_DRAWS);
        let draw = |draw: usize| {
            let seed = seed.wrapping_mul(MAX_DRAWS as u64).wrapping_add(draw as u64);
            let loads = Loads::of(network, demands, paths(network, demands, seed));
            (seed, loads.fabric_peak(network).nanos, loads.peak(network).nanos, loads)
        };
        let mut drawn: Vec<_> = (0..draws).into_par_iter().map(draw).collect();
        drawn.sort_by(|a, b| a.1.total_cmp(&b.1));
        let best = (drawn[0].0, drawn[0].1);
        drawn.sort_by(|a, b| a.2.total_cmp(&b.2));
        Self {
            fabric_nanos: drawn.iter().map(|drawn| drawn.1).sum::<f64>() / draws as f64,
            nanos: drawn.iter().map(|drawn| drawn.2).sum::<f64>() / draws as f64,
            best,
            loads: drawn.swap_remove(draws / 2).3,
            draws,
        }
    }
}

pub(crate) fn paths(
    network: &Network,
    demands: &[Demand],
    seed: u64,
) -> impl Iterator<Item = Path> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    demands
        .iter()
        .map(move |demand| path_from_port(network, demand, rng.random_range(SOURCE_PORTS)))
}

/// The path that a source port gives, by the twin's hash.
pub(crate) fn path_from_port(network: &Network, demand: &Demand, source_port: u16) -> Path {
    network.hashed_path(demand.from, demand.to, tuple(demand, source_port).hash(network.topology()))
}

/// The first port from `start` on that the twin's hash sends along this path.
pub(crate) fn port_for(
    network: &Network,
    demand: &Demand,
    path: &Path,
    start: usize,
) -> Option<u16> {
    let Some((_, last)) = network.leaves(demand.from, demand.to) else {
        return Some(*SOURCE_PORTS.start());
    };
    let (toward, across) = (network.toward(last), &path[1..path.len() - 1]);
    let mut ports = SOURCE_PORTS.cycle().skip(start % SOURCE_PORTS.len()).take(SOURCE_PORTS.len());
    ports.find(|&source_port| {
        let hash = tuple(demand, source_port).hash(network.topology());
        across.iter().all(|&port| {
            let hops = toward.all(network.at(port));
            hops.len() == 1
                || hops[hash(network.topology()[port].device) as usize % hops.len()] == port
        })
    })
}

fn tuple(&Demand { from, to, .. }: &Demand, source_port: u16) -> Tuple {
    Tuple { from, to, source_port, destination_port: ROCE_UDP_PORT }
}
