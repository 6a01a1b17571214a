//! Searches and published parameter sets side by side, from the same start and before the same judge.
//!
//! It draws 12 small congested scenarios, six kinds of traffic in each model, and searches each with five seeds. The
//! search was developed on scenarios below 1000. A result that breaks a limit gains nothing.

mod scenarios;

use std::{fmt, ops::Range};

use anyhow::Result;
use rayon::prelude::*;
use weir_formats::parse_params;
use weir_model::{input::Source, params::Params};
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, SearchRange, Start, Strategy, tune};

use crate::{
    judge::{Judge, Verdict},
    published,
    statistics::{geometric_mean, mean},
    tuning::EVALUATIONS,
};

const START: &str = include_str!("../../reference/params/vendor.yaml");

pub enum Entrant {
    Search(Options),
    Set(Params),
}

pub struct Contest {
    scenarios: Vec<String>,
    /// For each entrant: its name, and its verdicts by scenario and seed. Our annealing comes first.
    results: Vec<(String, Vec<Vec<Verdict>>)>,
}

fn search(evaluations: u32) -> Options {
    Options::new(Goal::Finish, Budget::Evaluations(evaluations))
}

/// Every strategy, our annealing on a quarter of the budget too, and every published set.
pub fn peers() -> Result<Vec<(String, Entrant)>> {
    let strategies = Strategy::ALL
        .map(|strategy| (strategy.to_string(), Options { strategy, ..search(EVALUATIONS) }));
    let searches = strategies
        .into_iter()
        .chain([(format!("anneal, {}", EVALUATIONS / 4), search(EVALUATIONS / 4))]);
    let sets =
        published::sets()?.into_iter().map(|(name, set)| (name.to_owned(), Entrant::Set(set)));
    Ok(searches.map(|(name, options)| (name, Entrant::Search(options))).chain(sets).collect())
}

impl Contest {
    pub fn hold(
        entrants: Vec<(String, Entrant)>,
        scenarios: Range<u64>,
        seeds: &[u64],
        range: SearchRange,
    ) -> Result<Self> {
        let (names, scenarios): (Vec<_>, Vec<_>) =
            scenarios.map(scenarios::draw).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let mut start = Start::from(parse_params(&Source::new("vendor", START))?.0);
        start.bounds.range = range;
        let judges = scenarios
            .iter()
            .map(|scenario| Judge::new(scenario, &start.params))
            .collect::<Result<Vec<_>>>()?;
        let verdicts = |entrant: &Entrant| -> Result<Vec<Vec<Verdict>>> {
            let of_scenario = |(scenario, judge): (_, &Judge<'_>)| match entrant {
                Entrant::Set(params) => Ok(vec![judge.compare(params)]),
                Entrant::Search(options) => {
                    let scenario = std::slice::from_ref(scenario);
                    let tuned = |&seed| {
                        tune(
                            scenario,
                            &start,
                            &Options { seed, ..*options },
                            &LocalEvaluator(scenario),
                            &(),
                        )
                    };
                    seeds.par_iter().map(|seed| Ok(judge.compare(&tuned(seed)?.params))).collect()
                }
            };
            scenarios.par_iter().zip(&judges).map(of_scenario).collect()
        };
        let results = entrants.iter().map(|(name, entrant)| Ok((name.clone(), verdicts(entrant)?)));
        Ok(Self { scenarios: names, results: results.collect::<Result<_>>()? })
    }

    /// In the order of the entrants.
    pub fn gains(&self) -> Vec<f64> {
        self.results.iter().map(|(_, verdicts)| gain(&verdicts.concat())).collect()
    }
}

/// What breaks a limit could not be used, and so gains nothing.
fn usable_ratio(verdict: &Verdict) -> f64 {
    if verdict.within_limits { verdict.mean_fct } else { verdict.mean_fct.max(1.0) }
}

fn gain(verdicts: &[Verdict]) -> f64 {
    1.0 - geometric_mean(&verdicts.iter().map(usable_ratio).collect::<Vec<_>>())
}

impl fmt::Display for Contest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, ours)) = self.results.first() else { return Ok(()) };
        writeln!(
            f,
            "{:24} {:>6} {:>5} {:>11} {:>8} {:>12}",
            "simulated", "gain", "±", "limits aside", "broke", "worse"
        )?;
        for (name, verdicts) in &self.results {
            let all = verdicts.concat();
            // The error of the mean that comes from the searches' seeds.
            let variances = verdicts.iter().filter(|seeds| seeds.len() > 1).map(|seeds| {
                let logs: Vec<f64> =
                    seeds.iter().map(|verdict| usable_ratio(verdict).ln()).collect();
                logs.iter().map(|log| (log - mean(&logs)).powi(2)).sum::<f64>()
                    / (logs.len() * (logs.len() - 1)) as f64
            });
            let error = 100.0 * (1.0 - gain(&all)) * variances.sum::<f64>().abs().sqrt()
                / verdicts.len() as f64;
            let unlimited = 1.0
                - geometric_mean(&all.iter().map(|verdict| verdict.mean_fct).collect::<Vec<_>>());
            let broke = all.iter().filter(|verdict| !verdict.within_limits).count();
            let worse = all.iter().filter(|verdict| verdict.mean_fct > 1.0).count();
            let (gain, unlimited, count) = (100.0 * gain(&all), 100.0 * unlimited, all.len());
            writeln!(
                f,
                "{name:24} {gain:5.1}% {error:5.1} {unlimited:11.1}% {broke:4} of {count:<3} {worse:2} of {count}"
            )?;
        }
        writeln!(f, "{:32} {first:>7}  the best of the others", "scenario")?;
        for (place, scenario) in self.scenarios.iter().enumerate() {
            let others = self.results.iter().filter(|(name, _)| !name.starts_with(first));
            let gains =
                others.map(|(name, verdicts)| (100.0 * gain(&verdicts[place]), name.as_str()));
            let (theirs, name) = gains.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let ours = 100.0 * gain(&ours[place]);
            writeln!(
                f,
                "{scenario:32} {ours:6.1}% {theirs:6.1}% {name}{}",
                if theirs > ours { "  WE LOSE" } else { "" }
            )?;
        }
        Ok(())
    }
}
