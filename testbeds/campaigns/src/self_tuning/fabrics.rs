//! Small congested fabrics with their traffic, drawn from their numbers.

use anyhow::{Result, anyhow};
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::{ToYaml, parse_params, parse_workload};
use weir_lab::{Hardware, Setup};
use weir_model::{
    input::Source,
    params::Params,
    routes::Routes,
    topology::{Topology, generate::Blueprint},
    units::{BitRate, Bytes},
};
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, SearchRange, Start, tune};
use weir_twin::{Equipment, Scenario};

pub const KINDS: [&str; 7] = [
    "all-to-all",
    "hashed rings",
    "checkpoint",
    "two jobs",
    "halving-doubling",
    "experts on rails",
    "jobs apart",
];
/// What fabrics run out of the box.
const VENDOR_DEFAULTS: [(&str, &str); 3] = [
    ("cumulus", include_str!("../../../../configs/params/cumulus.yaml")),
    ("cisco", include_str!("../../../../configs/params/cisco.yaml")),
    ("sonic", include_str!("../../../../configs/params/sonic.yaml")),
];

#[derive(Clone)]
pub struct Fabric {
    pub name: String,
    pub blueprint: Blueprint,
    pub jobs: Vec<Job>,
    pub hardware: Hardware,
    /// What it runs at first: a name, and a parameters file.
    pub defaults: (&'static str, &'static str),
    pub seed: u64,
}

#[derive(Clone)]
pub struct Job {
    pub hosts: String,
    /// Keys of a workload file.
    pub collective: String,
    pub kilobytes: u64,
    pub compute_us: u64,
}

impl Fabric {
    /// Those with odd numbers have hidden differences in their buffers and NICs.
    pub fn draw(number: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(number);
        let kind = KINDS[number as usize % KINDS.len()];
        let (leaves, hosts_per_leaf, rails) = match kind {
            "experts on rails" => (2, 3, 2),
            "halving-doubling" => (2, 4, 1),
            _ => (3, rng.random_range(3..=4), 1),
        };
        let blueprint = Blueprint {
            rails,
            buffer: Some(Bytes::mebibytes(1 << rng.random_range(3..=5))),
            ..Blueprint::leaf_spine(
                leaves,
                hosts_per_leaf,
                rng.random_range(1..=2),
                BitRate::gbps(100),
            )
        };
        let hardware = if number.is_multiple_of(2) {
            Hardware::default()
        } else {
            Hardware {
                buffer_scale: [0.6, 1.5][rng.random_range(0..2)],
                least_increase_period: rng.random_range(10..=30),
                least_cut_period: rng.random_range(4..=12),
                least_cnp_gap: rng.random_range(4..=10),
                ..Hardware::default()
            }
        };
        let defaults = VENDOR_DEFAULTS[rng.random_range(0..VENDOR_DEFAULTS.len())];
        let fabric = Self {
            name: String::new(),
            blueprint,
            jobs: Vec::new(),
            hardware,
            defaults,
            seed: number,
        };
        fabric.carrying(kind, &mut rng)
    }

    /// The same fabric, with traffic of another kind.
    pub fn carrying(&self, kind: &str, rng: &mut impl Rng) -> Self {
        let Blueprint { groups_per_pod: leaves, hosts_per_group, .. } = self.blueprint;
        let in_order: Vec<String> =
            (1..=leaves * hosts_per_group).map(|host| format!("gpu{host:03}")).collect();
        let mut hosts = in_order.clone();
        hosts.shuffle(rng);
        let mut job = |hosts: &[String], collective: &str, megabytes: std::ops::Range<u64>| Job {
            hosts: hosts.join(","),
            collective: collective.to_owned(),
            kilobytes: rng.random_range(1000 * megabytes.start..1000 * megabytes.end),
            compute_us: rng.random_range(300..1000),
        };
        let gather = |hosts: &[String]| format!("checkpoint, storage: {}", hosts[0]);
        let (some, others) = hosts.split_at(hosts.len() / 2);
        let jobs = match kind {
            "hashed rings" => vec![job(&hosts, "all-reduce, queue_pairs: 2", 6..16)],
            "checkpoint" => vec![job(&hosts[1..], &gather(&hosts), 20..60)],
            "two jobs" => vec![job(some, "all-reduce", 8..16), job(others, "all-to-all", 8..16)],
            "halving-doubling" => {
                vec![job(&hosts, "all-reduce, algorithm: halving-doubling", 8..20)]
            }
            "jobs apart" => in_order
                .chunks(hosts_per_group)
                .map(|leaf| job(&leaf[1..], &gather(leaf), 20..40))
                .collect(),
            _ => vec![job(&hosts, "all-to-all", 8..16)],
        };
        Self { name: format!("{} {kind}, {}", self.seed, self.defaults.0), jobs, ..self.clone() }
    }

    pub fn topology(&self) -> Result<Topology> {
        self.blueprint.build().map_err(|why| anyhow!(why))
    }

    pub fn setup(&self) -> Result<Setup> {
        let topology = Source::new("the fabric", self.topology()?.to_yaml());
        Ok(Setup::new(Some(topology), Some(self.workload()), Some(self.params()), self.seed)?)
    }

    /// As an operator who knows the workload would describe it.
    pub fn scenario(&self) -> Result<Scenario> {
        let routes = Routes::new(self.topology()?.into());
        let workload = parse_workload(&self.workload(), &routes)?;
        Ok(Scenario::new(routes, workload, Equipment::default())?)
    }

    /// What `weir tune --workload` gives.
    pub fn winner(&self, evaluations: u32) -> Result<Params> {
        let (scenarios, options) =
            ([self.scenario()?], Options::new(Goal::Finish, Budget::Evaluations(evaluations)));
        Ok(tune(&scenarios, &self.start()?, &options, &LocalEvaluator(&scenarios), &())?.params)
    }

    /// With all that the devices accept, as the rig's policy allows.
    pub fn start(&self) -> Result<Start> {
        let mut start = Start::from(parse_params(&self.params())?.0);
        start.bounds.range = SearchRange::Any;
        Ok(start)
    }

    fn params(&self) -> Source {
        Source::new(self.defaults.0, self.defaults.1)
    }

    fn workload(&self) -> Source {
        let jobs = self.jobs.iter().enumerate().map(|(place, Job { hosts, collective, kilobytes, compute_us })| {
            format!("{{name: job{place}, hosts: '{hosts}', collective: {collective}, size: {kilobytes}KB, compute: {compute_us}us, steps: 4}}")
        });
        Source::new(&self.name, format!("jobs: [{}]", jobs.collect::<Vec<_>>().join(", ")))
    }
}
