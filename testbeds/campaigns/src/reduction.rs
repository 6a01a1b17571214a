//! The reduced twin beside the exact one, at a size where both can run.
//!
//! Each case runs 256 NICs under the defaults, the eight published sets and eleven drawn at random, as means of three
//! seeds. It aims at 1 to 4 million packet-hops, where `tune` would keep 10 million.

use std::{fmt, time::Instant};

use anyhow::Result;
use rayon::prelude::*;
use weir_formats::parse_workload;
use weir_model::{
    input::Source,
    params::Params,
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Bytes},
};
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, Start, draw_params, tune};
use weir_twin::{Equipment, Scenario, Totals, Twin};

use crate::{
    judge::{Judge, Verdict},
    published,
    statistics::{mean, percentile, rank_correlation},
};

/// The defaults, the published sets, and the rest drawn at random.
pub const SETS: usize = 20;
pub const SEEDS: [u64; 3] = [21, 22, 23];
const EVALUATIONS: u32 = 60;

/// On 32 servers of 8 NICs. Each is a name, its jobs, and how many million packet-hops a reduced run aims at.
pub type Case = (&'static str, &'static str, u64);

pub const CASES: [Case; 7] = [
    (
        "hashed rings",
        "{name: llm, hosts: 'gpu[001-032]', parallelism: {tensor: 8, pipeline: 2}, pipeline_size: 20MB,
          collective: all-reduce, size: 48MB}",
        3,
    ),
    (
        "experts",
        "{name: moe, hosts: 'gpu[001-032]', parallelism: {tensor: 8, expert: 8}, expert_size: 48MB,
          collective: all-reduce, size: 8MB}",
        4,
    ),
    ("all-to-all", "{name: all, hosts: 'gpu[001-032]', collective: all-to-all, size: 16MB}", 1),
    (
        "checkpoint",
        "{name: train, hosts: 'gpu[001-030]', collective: all-reduce, size: 384MB},
         {name: save, hosts: 'gpu[001,005,009,013,017,021,025]', rails: [0], collective: checkpoint, storage: gpu032, size: 400MB}",
        4,
    ),
    (
        "long rings",
        "{name: llm, hosts: 'gpu[001,005,009,013,002,006,010,014,003,007,011,015]', rails: [0], collective: all-reduce, size: 600MB, queue_pairs: 2}",
        3,
    ),
    ("trees", "{name: llm, hosts: 'gpu[001-032]', collective: all-reduce, algorithm: tree, size: 200MB}", 2),
    (
        "halving-doubling",
        "{name: llm, hosts: 'gpu[001-032]', collective: all-reduce, algorithm: halving-doubling, size: 150MB}",
        2,
    ),
];

pub struct Fidelity(pub Vec<Row>);

pub struct Row {
    name: &'static str,
    /// The mean step time under each parameter set: exact, and reduced.
    pub times: Vec<(f64, f64)>,
    /// Under how many of them the exact twin pauses.
    pausing: usize,
    speed_up: f64,
    /// How the winner of a search on the reduced twin does in the exact one.
    pub winner: Verdict,
}

impl Fidelity {
    pub fn measure(cases: &[Case], sets: usize, seeds: &[u64]) -> Result<Self> {
        cases.iter().map(|case| Row::measure(case, sets, seeds)).collect::<Result<_>>().map(Self)
    }
}

pub fn scenario(jobs: &str) -> Result<Scenario> {
    let fabric = Blueprint {
        rails: 8,
        buffer: Some(Bytes::mebibytes(16)),
        ..Blueprint::leaf_spine(8, 4, 4, BitRate::gbps(100))
    };
    let routes = Routes::new(fabric.build()?.into());
    let workload = parse_workload(&Source::new("a case", format!("jobs: [{jobs}]")), &routes)?;
    Ok(Scenario::new(routes, workload, Equipment::default())?)
}

impl Row {
    fn measure(&(name, jobs, millions): &Case, sets: usize, seeds: &[u64]) -> Result<Self> {
        let (exact, start) = (scenario(jobs)?, Start::default());
        let reduced = [exact.reduced_to(millions * 1_000_000)];
        let published = published::sets()?.into_iter().map(|(_, set)| set);
        let all = [start.params.clone()]
            .into_iter()
            .chain(published)
            .chain(draw_params(&exact, &start, sets, 1));
        let sets: Vec<Params> = all.take(sets).collect();
        let (truths, slow) = run_all(&exact, &sets, seeds)?;
        let (guesses, fast) = run_all(&reduced[0], &sets, seeds)?;
        let time =
            |runs: &Vec<Totals>| mean(&Vec::from_iter(runs.iter().map(|run| run.mean_fct_ns)));
        let options = Options::new(Goal::Finish, Budget::Evaluations(EVALUATIONS));
        let tuning = tune(&reduced, &start, &options, &LocalEvaluator(&reduced), &())?;
        Ok(Self {
            name,
            times: truths.iter().map(time).zip(guesses.iter().map(time)).collect(),
            pausing: truths.iter().filter(|runs| runs.iter().any(|run| run.paused_ns > 0)).count(),
            speed_up: slow / fast,
            winner: Judge::new(&exact, &start.params)?.compare(&tuning.params),
        })
    }

    pub fn errors(&self) -> Vec<f64> {
        self.times.iter().map(|(exact, reduced)| (reduced / exact - 1.0).abs()).collect()
    }
}

/// By set and then by seed; and the seconds that it took.
fn run_all(scenario: &Scenario, sets: &[Params], seeds: &[u64]) -> Result<(Vec<Vec<Totals>>, f64)> {
    let began = Instant::now();
    let runs = |params| {
        seeds.iter().map(|&seed| Ok(Twin::new(scenario, params, seed).finish()?.totals)).collect()
    };
    let all = sets.par_iter().with_max_len(1).map(runs).collect::<Result<_>>()?;
    Ok((all, began.elapsed().as_secs_f64()))
}

impl fmt::Display for Fidelity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "256 NICs, simulated  span  pausing  mean error  worst  rank correlation  speed-up  its winner, exactly"
        )?;
        for row in &self.0 {
            let exact: Vec<f64> = row.times.iter().map(|pair| pair.0).collect();
            let span = 100.0 * (percentile(&exact, 100) / percentile(&exact, 0) - 1.0);
            let [error, worst] =
                [mean(&row.errors()), percentile(&row.errors(), 100)].map(|share| 100.0 * share);
            writeln!(
                f,
                "{:19} {span:4.0}% {:8} {error:10.1}% {worst:5.1}% {:17.3} {:9.1}  {:+.1}%, limits {}",
                row.name,
                row.pausing,
                rank_correlation(&row.times),
                row.speed_up,
                100.0 * (row.winner.mean_fct - 1.0),
                if row.winner.within_limits { "kept" } else { "BROKEN" }
            )?;
        }
        Ok(())
    }
}
