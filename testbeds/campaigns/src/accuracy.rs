//! The twin's `hpcc` model against ns-3.

use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use rayon::prelude::*;
use weir_twin::Twin;

use crate::{
    reference::{Case, Reference},
    statistics::{mean, percentile, rank_correlation},
};

/// For cases in which marking is random.
const SEEDS: u64 = 3;

#[derive(Default)]
pub struct Accuracy {
    pub exact_cases: usize,
    /// The deterministic cases that differ from ns-3 in anything, and how.
    pub mismatches: Vec<String>,
    /// The relative error of mean completion time in each other case.
    errors: Vec<f64>,
    /// For each scenario, ns-3's and our mean completion time under each random parameter set.
    random_sets: BTreeMap<String, Vec<(f64, f64)>>,
}

enum Comparison {
    Exact(Option<String>),
    Means { theirs: f64, ours: f64 },
}

impl Accuracy {
    pub fn measure(reference: &Reference, wanted: impl Fn(&Case) -> bool + Sync) -> Result<Self> {
        let compared = reference.names()?.into_par_iter().map(|(scenario, set)| {
            let case = reference.case(&scenario, &set)?;
            wanted(&case).then(|| Ok((scenario, set, compare(&case)?))).transpose()
        });
        let mut accuracy = Self::default();
        for (scenario, set, comparison) in
            compared.collect::<Result<Vec<_>>>()?.into_iter().flatten()
        {
            match comparison {
                Comparison::Exact(None) => accuracy.exact_cases += 1,
                Comparison::Exact(Some(how)) => {
                    accuracy.mismatches.push(format!("{scenario}/{set}: {how}"))
                }
                Comparison::Means { theirs, ours } => {
                    accuracy.errors.push((ours / theirs - 1.0).abs());
                    if set.starts_with("rand_") {
                        accuracy.random_sets.entry(scenario).or_default().push((theirs, ours));
                    }
                }
            }
        }
        Ok(accuracy)
    }

    pub fn error_percentile(&self, percent: usize) -> f64 {
        percentile(&self.errors, percent)
    }

    pub fn rank_correlations(&self) -> impl Iterator<Item = (&str, f64)> {
        self.random_sets
            .iter()
            .map(|(scenario, pairs)| (scenario.as_str(), rank_correlation(pairs)))
    }
}

fn compare(case: &Case) -> Result<Comparison> {
    let run = |seed| Twin::new(&case.scenario, &case.params, seed).finish();
    if !case.deterministic {
        let theirs: Vec<f64> = case.runs.iter().map(|run| run.totals.mean_fct_ns).collect();
        let ours = (1..=SEEDS)
            .map(|seed| Ok(run(seed)?.totals.mean_fct_ns))
            .collect::<Result<Vec<_>>>()?;
        return Ok(Comparison::Means { theirs: mean(&theirs), ours: mean(&ours) });
    }
    let (ours, theirs) = (run(1)?, &case.runs[0]);
    let times: Vec<u64> = ours.flows.iter().map(|flow| flow.fct_ns).collect();
    // The files round the mean, which follows from the flows anyway.
    let totals = weir_twin::Totals { mean_fct_ns: theirs.totals.mean_fct_ns, ..ours.totals };
    let differs = times != theirs.fct_ns || totals != theirs.totals;
    Ok(Comparison::Exact(differs.then(|| {
        let flows =
            times.iter().zip(&theirs.fct_ns).filter(|(ours, theirs)| ours != theirs).count();
        format!("{flows} flows differ; we have {totals:?}, and ns-3 has {:?}", theirs.totals)
    })))
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.exact_cases + self.mismatches.len();
        writeln!(
            f,
            "deterministic cases equal to ns-3 in every flow and total: {} of {total}",
            self.exact_cases
        )?;
        self.mismatches.iter().try_for_each(|mismatch| writeln!(f, "  {mismatch}"))?;
        let [median, high] = [50, 90].map(|percent| 100.0 * self.error_percentile(percent));
        let cases = self.errors.len();
        writeln!(
            f,
            "error of mean completion time in {cases} other cases: median {median:.2}%, 90th percentile {high:.2}%"
        )?;
        self.rank_correlations().try_for_each(|(scenario, correlation)| {
            writeln!(f, "rank correlation over the random sets, {scenario}: {correlation:.3}")
        })
    }
}
