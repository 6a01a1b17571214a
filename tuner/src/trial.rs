//! One run of the twin as a value, so that it can be run anywhere.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use weir_model::{
    params::Params,
    units::{Bytes, Nanos},
};
use weir_twin::{JobOutcome, Outcome, Scenario, Totals, Twin};

/// The flows whose delay the `latency` goal is about.
const SMALL_FLOW: Bytes = Bytes::kilobytes(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub params: Params,
    pub seed: u64,
    /// A run that is still going at this time has lost, and is cut.
    pub deadline: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub totals: Totals,
    pub jobs: Vec<JobOutcome>,
    /// The 99th percentile of small flows' time over their time on an empty fabric.
    pub slowdown: f64,
    /// The share of the workload that was delivered, and so of a full run's work.
    pub progress: f64,
    pub finished: bool,
    /// Why it could never have finished.
    pub stall: Option<String>,
}

/// Runs a batch of trials, and gives the results in the same order.
pub trait Evaluator {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement>;
}

/// On the threads of the current rayon pool.
pub struct LocalEvaluator<'a>(pub &'a Scenario);

impl Evaluator for LocalEvaluator<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        trials.par_iter().with_max_len(1).map(|trial| trial.run(self.0)).collect()
    }
}

impl Trial {
    pub fn run(&self, scenario: &Scenario) -> Measurement {
        let mut twin = Twin::new(scenario, &self.params, self.seed);
        let stall = twin.run_watched(self.deadline.unwrap_or(Nanos(u64::MAX))).err();
        let outcome = twin.outcome();
        Measurement {
            slowdown: small_flow_slowdown(scenario, &outcome),
            totals: outcome.totals,
            jobs: outcome.jobs,
            progress: twin.progress(),
            finished: twin.is_finished() && stall.is_none(),
            stall: stall.map(|stall| stall.to_string()),
        }
    }
}

/// Where no flow is small, the smallest count as such.
fn small_flow_slowdown(scenario: &Scenario, outcome: &Outcome) -> f64 {
    let flows = &scenario.workload().flows;
    let small = flows.iter().map(|flow| flow.size).min().unwrap_or_default().max(SMALL_FLOW);
    let small_flows = flows.iter().zip(&outcome.flows).filter(|(flow, _)| flow.size <= small);
    let mut slowdowns: Vec<f64> =
        small_flows.map(|(_, run)| run.fct_ns as f64 / run.unloaded_ns.max(1) as f64).collect();
    slowdowns.sort_by(f64::total_cmp);
    slowdowns.get((slowdowns.len() * 99).div_ceil(100).saturating_sub(1)).copied().unwrap_or(1.0)
}
