//! What the tuner gains on the tuning set, judged apart from the tuner and on other seeds.

use std::fmt;

use anyhow::Result;
use rayon::prelude::*;
use weir_model::{knobs::Knob, params::Params};
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, Start, tune};
use weir_twin::{Scenario, Totals, Twin};

use crate::{
    reference::Reference,
    statistics::{geometric_mean, mean},
};

pub const TUNING_SET: [&str; 7] = [
    "incast_8",
    "parking_lot",
    "victim_pfc",
    "alltoall_16",
    "permutation_32_ecmp",
    "poisson_16",
    "dumbbell_100km",
];
const EVALUATIONS: u32 = 200;
const JUDGING_SEEDS: [u64; 5] = [101, 102, 103, 104, 105];

pub struct Gains(pub Vec<Gain>);

/// One search. Each figure is the tuned mean over the starting mean.
pub struct Gain {
    scenario: String,
    search_seed: u64,
    mean_fct: f64,
    completion: f64,
    peak_queue: f64,
    paused: f64,
    pub within_limits: bool,
}

impl Gains {
    /// Tunes each scenario from `vendor`, once for each seed.
    pub fn measure(
        reference: &Reference,
        scenarios: &[&str],
        search_seeds: &[u64],
    ) -> Result<Self> {
        let searches =
            search_seeds.iter().flat_map(|&seed| scenarios.iter().map(move |&name| (name, seed)));
        searches
            .map(|(name, seed)| Gain::measure(reference, name, seed))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// One less the geometric mean of the ratios.
    pub fn overall(&self) -> f64 {
        1.0 - geometric_mean(&self.0.iter().map(|gain| gain.mean_fct).collect::<Vec<_>>())
    }
}

impl Gain {
    fn measure(reference: &Reference, name: &str, search_seed: u64) -> Result<Self> {
        let case = reference.case(name, "vendor")?;
        let options = Options {
            seed: search_seed,
            ..Options::new(Goal::Finish, Budget::Evaluations(EVALUATIONS))
        };
        let start = Start::from(case.params.clone());
        let tuned =
            tune(&case.scenario, &start, &options, &LocalEvaluator(&case.scenario), &())?.params;
        let (before, after) =
            (judge(&case.scenario, &case.params)?, judge(&case.scenario, &tuned)?);
        let ratio = |of: fn(&Totals) -> f64| {
            let [before, after] =
                [&before, &after].map(|runs| mean(&runs.iter().map(of).collect::<Vec<_>>()));
            if after == 0.0 { 0.0 } else { after / before }
        };
        let completion = ratio(|totals| totals.completion_ns as f64);
        let peak_queue = ratio(|totals| totals.peak_queue_bytes as f64);
        let paused = ratio(|totals| totals.paused_ns as f64);
        let lossless = after.iter().all(|totals| totals.drops == 0);
        let floor_is_low = tuned.mlx5.or_default(Knob::MinRate) <= 1000;
        Ok(Self {
            scenario: name.to_owned(),
            search_seed,
            mean_fct: ratio(|totals| totals.mean_fct_ns),
            completion,
            peak_queue,
            paused,
            within_limits: lossless
                && floor_is_low
                && completion <= 1.0
                && peak_queue <= 1.25
                && paused <= 1.0,
        })
    }
}

fn judge(scenario: &Scenario, params: &Params) -> Result<Vec<Totals>> {
    JUDGING_SEEDS
        .par_iter()
        .map(|&seed| Ok(Twin::new(scenario, params, seed).finish()?.totals))
        .collect()
}

impl fmt::Display for Gains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "tuned over start      seed  mean time  completion  peak queue  paused  limits"
        )?;
        for Gain {
            scenario,
            search_seed,
            mean_fct,
            completion,
            peak_queue,
            paused,
            within_limits,
        } in &self.0
        {
            let limits = if *within_limits { "kept" } else { "BROKEN" };
            writeln!(
                f,
                "{scenario:21} {search_seed:4} {mean_fct:10.3} {completion:11.3} {peak_queue:11.3} {paused:7.3}  {limits}"
            )?;
        }
        writeln!(f, "gain with {EVALUATIONS} evaluations: {:.1}%", 100.0 * self.overall())
    }
}
