//! Step times in the exact twin, on 32 leaves that each have 8 NICs and 8 uplinks.

use std::fmt;

use anyhow::{Result, anyhow};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::parse_workload;
use weir_model::{
    input::Source,
    params::Params,
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Bytes},
    workload::Workload,
};
use weir_orchestrator::{Demand, Lever, Network, Request, StepTimes, balance, launch};
use weir_twin::{Equipment, Scenario};

use super::cases::take_down;

const LEAVES: usize = 32;
const ON_A_LEAF: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jobs {
    /// One ring, whose every hop leaves its leaf.
    OneRing,
    /// Each with one host on every leaf.
    EightRings,
    AllToAll,
}

pub struct Bench {
    network: Network,
    workload: Workload,
    params: Params,
    seed: u64,
}

/// For each case, named step times in nanoseconds. The first is hashing's, with one queue pair.
pub struct Steps(Vec<(String, Vec<(String, f64)>)>);

impl Bench {
    pub fn new(jobs: Jobs, size: Bytes, share_down: f64, seed: u64) -> Result<Self> {
        let mut routes = Routes::new(
            Blueprint::leaf_spine(LEAVES, ON_A_LEAF, ON_A_LEAF, BitRate::gbps(100)).build()?.into(),
        );
        if share_down > 0.0 {
            take_down(&mut routes, share_down, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
        }
        let across = |place: usize| {
            (0..LEAVES)
                .map(|leaf| format!("gpu{:03}", 1 + leaf * ON_A_LEAF + place))
                .collect::<Vec<_>>()
                .join(",")
        };
        let (rings, collective) = (
            (0..ON_A_LEAF).map(across).collect::<Vec<_>>(),
            if jobs == Jobs::AllToAll { "all-to-all" } else { "all-reduce" },
        );
        let groups = if jobs == Jobs::OneRing { vec![rings.join(",")] } else { rings };
        let job = |(place, hosts)| {
            format!(
                "- {{name: job{place}, hosts: '{hosts}', collective: {collective}, size: {size}}}\n"
            )
        };
        let workload = parse_workload(
            &Source::new(
                "jobs",
                format!("jobs:\n{}", groups.iter().enumerate().map(job).collect::<String>()),
            ),
            &routes,
        )?;
        Ok(Self { network: Network::new(routes), workload, params: Params::default(), seed })
    }

    pub fn planned(&self, lever: Lever) -> Result<StepTimes> {
        let (network, demands, seed) =
            (&self.network, &Demand::of_workload(&self.workload), self.seed);
        let placed =
            balance(Request { network, demands, lever, probes: None, previous: &[], seed })?;
        StepTimes::of(
            &placed,
            network,
            (&self.scenario(self.workload.clone())?, &self.params),
            seed,
            u64::MAX,
        )
        .map_err(|why| anyhow!(why))
    }

    fn hashed(&self, queue_pairs: u32, is_reordered: bool) -> Result<f64> {
        let mut workload = self.workload.clone();
        for job in &mut workload.jobs {
            if is_reordered {
                *job = launch::reordered(&self.network, job).0;
            }
            job.phases.iter_mut().for_each(|phase| phase.queue_pairs = queue_pairs);
        }
        StepTimes::hashed(&self.scenario(workload)?, &self.params, self.seed, u64::MAX)
            .map_err(|why| anyhow!(why))
    }

    fn scenario(&self, workload: Workload) -> Result<Scenario> {
        Ok(Scenario::new(self.network.routes().clone(), workload, Equipment::default())?)
    }
}

impl Steps {
    pub fn measure(size: Bytes, seed: u64) -> Result<Self> {
        let case = |(jobs, down): (Jobs, f64)| {
            let bench = Bench::new(jobs, size, down, seed)?;
            let by_flow = bench.planned(Lever::Flow)?;
            let mut times = vec![
                ("hashing", by_flow.hashing),
                ("4 queue pairs", bench.hashed(4, false)?),
                ("16 queue pairs", bench.hashed(16, false)?),
            ];
            if jobs == Jobs::OneRing {
                times.push(("hosts in order", bench.hashed(1, true)?));
            }
            times.extend([
                ("by destination", bench.planned(Lever::Destination)?.plan),
                ("by flow", by_flow.plan),
                ("bound", by_flow.bound),
            ]);
            Ok((
                format!("{jobs:?}, {}% of links down", 100.0 * down),
                times.into_iter().map(|(name, time)| (name.to_owned(), time)).collect(),
            ))
        };
        let cases = [
            (Jobs::OneRing, 0.0),
            (Jobs::EightRings, 0.0),
            (Jobs::EightRings, 0.05),
            (Jobs::AllToAll, 0.0),
            (Jobs::AllToAll, 0.05),
        ];
        cases.into_iter().map(case).collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (case, times) in &self.0 {
            writeln!(f, "{case}: simulated step time, and the speed over hashing's")?;
            for (name, time) in times {
                writeln!(f, "  {name:16} {:8.2} ms {:6.2}", time / 1e6, times[0].1 / time)?;
            }
        }
        Ok(())
    }
}
