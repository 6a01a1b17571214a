//! Labs of other sizes, collectives and times to compute, drawn from their numbers.

use std::ops::Range;

use anyhow::Result;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::ToYaml;
use weir_model::{
    topology::generate::Blueprint,
    units::{BitRate, Bytes},
};

const COMPUTE_MICROS: [u64; 4] = [0, 500, 2000, 5000];
const SONIC: &str = include_str!("../../../../configs/params/sonic.yaml");
const CUMULUS: &str = include_str!("../../../../configs/params/cumulus.yaml");

pub struct LabFiles {
    pub(super) name: String,
    pub(super) topology: String,
    pub(super) workload: String,
    pub(super) params: &'static str,
    pub(super) seed: u64,
}

impl LabFiles {
    /// What `weir lab` runs when it is given nothing.
    pub fn built_in() -> Self {
        Self {
            name: "the built-in lab".to_owned(),
            topology: include_str!("../../../../configs/lab/fabric.yaml").to_owned(),
            workload: include_str!("../../../../configs/lab/workload.yaml").to_owned(),
            params: SONIC,
            seed: 1,
        }
    }

    /// Six in a row have each kind of traffic.
    pub fn draw(seed: u64) -> Result<Self> {
        let (mut rng, kind) = (Xoshiro256PlusPlus::seed_from_u64(seed), seed % 6);
        let (leaves, hosts_per_leaf) = match kind {
            4 => (2 << rng.random_range(0..2), 4),
            _ => (rng.random_range(2..=4), rng.random_range(4..=6)),
        };
        let buffer = Some(Bytes::mebibytes(1 << rng.random_range(3..=5)));
        let spines = rng.random_range(1..=2);
        let blueprint = Blueprint::leaf_spine(leaves, hosts_per_leaf, spines, BitRate::gbps(100));
        let topology = Blueprint { buffer, ..blueprint }.build()?;
        let mut hosts: Vec<_> =
            (1..=leaves * hosts_per_leaf).map(|host| format!("gpu{host:03}")).collect();
        hosts.shuffle(&mut rng);
        let params = [SONIC, SONIC, CUMULUS][rng.random_range(0..3)];
        let mut job = |name: &str, hosts: &[String], collective: &str, megabytes: Range<u64>| {
            let (size, compute) =
                (rng.random_range(megabytes), COMPUTE_MICROS[rng.random_range(0..4)]);
            let keys =
                format!("collective: {collective}, size: {size}MB, compute: {compute}us, steps: 3");
            (
                format!("{name} {size}MB {compute}us"),
                format!("{{name: {name}, hosts: '{}', {keys}}}", hosts.join(",")),
            )
        };
        let (some, others) = hosts.split_at(hosts.len() / 2);
        let jobs = match kind {
            0 => vec![job("all-to-all", &hosts, "all-to-all", 8..32)],
            1 => vec![job("ring", &hosts, "all-reduce, queue_pairs: 2", 6..24)],
            2 => vec![job(
                "checkpoint",
                &hosts[1..],
                &format!("checkpoint, storage: {}", hosts[0]),
                20..80,
            )],
            3 => vec![
                job("ring", some, "all-reduce", 8..24),
                job("all-to-all", others, "all-to-all", 8..24),
            ],
            4 => vec![job("halving", &hosts, "all-reduce, algorithm: halving-doubling", 8..24)],
            _ => vec![
                job("gather", some, "all-gather, queue_pairs: 4", 16..48),
                job("scatter", others, "reduce-scatter", 16..48),
            ],
        };
        let (names, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        Ok(Self {
            name: format!("{seed}: {} NICs, {}", hosts.len(), names.join(" + ")),
            topology: topology.to_yaml(),
            workload: format!("jobs: [{}]", jobs.join(", ")),
            params,
            seed,
        })
    }
}
