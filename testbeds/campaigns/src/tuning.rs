//! What the tuner gains on the tuning set, judged apart from the tuner and on other seeds.

use std::fmt;

use anyhow::Result;
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, SearchRange, Start, Strategy, tune};

use crate::{
    judge::{Judge, Verdict},
    reference::Reference,
    statistics::geometric_mean,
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
pub(crate) const EVALUATIONS: u32 = 200;

pub struct Gains(pub Vec<Gain>);

/// One search.
pub struct Gain {
    scenario: String,
    search_seed: u64,
    pub verdict: Verdict,
}

impl Gains {
    /// Tunes each scenario from `vendor`, once for each seed.
    pub fn measure(
        reference: &Reference,
        scenarios: &[&str],
        search_seeds: &[u64],
        strategy: Strategy,
        range: SearchRange,
    ) -> Result<Self> {
        let searches =
            search_seeds.iter().flat_map(|&seed| scenarios.iter().map(move |&name| (name, seed)));
        searches
            .map(|(name, seed)| Gain::measure(reference, name, seed, strategy, range))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// One less the geometric mean of the ratios.
    pub fn overall(&self) -> f64 {
        1.0 - geometric_mean(&self.0.iter().map(|gain| gain.verdict.mean_fct).collect::<Vec<_>>())
    }
}

impl Gain {
    fn measure(
        reference: &Reference,
        name: &str,
        search_seed: u64,
        strategy: Strategy,
        range: SearchRange,
    ) -> Result<Self> {
        let case = reference.case(name, "vendor")?;
        let options = Options {
            seed: search_seed,
            strategy,
            ..Options::new(Goal::Finish, Budget::Evaluations(EVALUATIONS))
        };
        let mut start = Start::from(case.params.clone());
        start.bounds.range = range;
        let scenarios = std::slice::from_ref(&case.scenario);
        let tuned = tune(scenarios, &start, &options, &LocalEvaluator(scenarios), &())?.params;
        let verdict = Judge::new(&case.scenario, &case.params)?.compare(&tuned);
        Ok(Self { scenario: name.to_owned(), search_seed, verdict })
    }
}

impl fmt::Display for Gains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "tuned over start      seed  mean time  completion  peak queue  paused  limits"
        )?;
        for Gain { scenario, search_seed, verdict } in &self.0 {
            let Verdict { mean_fct, completion, peak_queue, paused, within_limits } = verdict;
            let limits = if *within_limits { "kept" } else { "BROKEN" };
            writeln!(
                f,
                "{scenario:21} {search_seed:4} {mean_fct:10.3} {completion:11.3} {peak_queue:11.3} {paused:7.3}  {limits}"
            )?;
        }
        writeln!(f, "gain with {EVALUATIONS} evaluations: {:.1}%", 100.0 * self.overall())
    }
}
