//! Two sites and one long link. Some NICs write to one far NIC, and others only share the link with them.

use std::ops::Range;

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::{parse_topology, parse_workload};
use weir_lab::Setup;
use weir_model::{
    input::Source,
    routes::Routes,
    sizing::{Asic, Sizing},
    units::{BitRate, Bytes, Millimetres},
};
use weir_twin::{Equipment, Scenario};

pub const NIC_SPEED: BitRate = BitRate::gbps(25);
const LONG_SPEED: BitRate = BitRate::gbps(200);
pub const SINK: &str = "sink";
/// Enough windows to fill a NIC over 1,000 km.
const QUEUE_PAIRS: u32 = 16;
pub const NO_MARKING: &str = "ecn: []";
pub const VENDOR: &str = include_str!("../../../../configs/params/sonic.yaml");

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kilometres: u64,
    /// Of the two switches that end the long link.
    pub buffer: Bytes,
    pub culprits: usize,
    pub victims: usize,
    /// Whether a NIC at the far site writes to the same NIC as the culprits.
    pub has_local: bool,
    pub seed: u64,
}

impl Case {
    /// With a buffer that is enough.
    pub fn draw(kilometres: u64, seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let case = Self {
            kilometres,
            buffer: Bytes(0),
            culprits: rng.random_range(3..6),
            victims: rng.random_range(1..4),
            has_local: rng.random(),
            seed,
        };
        Self { buffer: Bytes(case.sizing().full_rate.0 + Bytes::mebibytes(32).0), ..case }
    }

    pub fn sizing(&self) -> Sizing {
        Asic::Generic.assumptions().size(LONG_SPEED, Millimetres(1_000_000 * self.kilometres))
    }

    pub fn setup(&self, params: &str) -> Result<Setup> {
        Ok(Setup::new(
            Some(self.fabric()),
            Some(self.jobs(Bytes(1 << 40))),
            Some(Source::new("parameters", params)),
            self.seed,
        )?)
    }

    /// On the same fabric.
    pub fn setup_without_culprits(&self) -> Result<Setup> {
        let jobs = Self { culprits: 0, has_local: false, ..*self }.jobs(Bytes(1 << 40));
        Ok(Setup::new(
            Some(self.fabric()),
            Some(jobs),
            Some(Source::new("parameters", NO_MARKING)),
            self.seed,
        )?)
    }

    /// Each receiver is sent so much.
    pub fn scenario(&self, size: Bytes) -> Result<Scenario> {
        let routes = Routes::new(parse_topology(&self.fabric())?.into());
        let workload = parse_workload(&self.jobs(size), &routes)?;
        Ok(Scenario::new(routes, workload, Equipment::default())?)
    }

    /// The culprits have a leaf of their own, and the victims are on the border switch.
    fn fabric(&self) -> Source {
        let Self { kilometres, buffer, culprits, victims, .. } = *self;
        let hosts = |name: &'static str, numbers: Range<usize>, switch: &'static str| {
            numbers.map(move |number| (format!("{name}{number}"), switch))
        };
        let near = hosts("culprit", 0..culprits, "leaf").chain(hosts("victim", 0..victims, "near"));
        let hosts: Vec<_> = near
            .chain(hosts("peer", 0..victims, "far"))
            .chain(hosts("local", 0..1, "far"))
            .chain([(SINK.to_owned(), "far")])
            .collect();
        let site = |switch: &str| if switch == "far" { "b" } else { "a" };
        let devices: String = hosts
            .iter()
            .map(|(host, switch)| {
                format!("- {{name: {host}, kind: host, site: {}}}\n", site(switch))
            })
            .collect();
        let links: String = hosts
            .iter()
            .map(|(host, switch)| {
                format!(
                    "- {{a: '{switch}:{host}', b: '{host}:eth0', speed: {NIC_SPEED}, length: 3m}}\n"
                )
            })
            .collect();
        let text = format!(
            "devices:\n- {{name: leaf, kind: switch, site: a}}\n- {{name: near, kind: switch, site: a, buffer: {buffer}}}\n- {{name: far, kind: switch, site: b, buffer: {buffer}}}\n{devices}\
             links:\n- {{a: 'leaf:up', b: 'near:down', speed: {LONG_SPEED}, length: 30m}}\n- {{a: 'near:long', b: 'far:long', speed: {LONG_SPEED}, length: {kilometres}km}}\n{links}"
        );
        Source::new("two sites", text)
    }

    fn jobs(&self, size: Bytes) -> Source {
        let to_sink = (0..self.culprits)
            .map(|number| format!("culprit{number}"))
            .chain(self.has_local.then(|| "local0".to_owned()));
        let pairs = to_sink.map(|from| (from, SINK.to_owned())).chain(
            (0..self.victims).map(|number| (format!("victim{number}"), format!("peer{number}"))),
        );
        let job = |(from, to): (String, String)| {
            let size = Bytes(
                size.0
                    / if to == SINK { self.culprits as u64 + u64::from(self.has_local) } else { 1 },
            );
            format!(
                "- {{name: {from}, hosts: {from}, storage: {to}, collective: checkpoint, size: {size}, queue_pairs: {QUEUE_PAIRS}}}\n"
            )
        };
        Source::new("writes", format!("jobs:\n{}", pairs.map(job).collect::<String>()))
    }
}
