//! A whole search, from the starting parameters to a confirmed answer.

use weir_twin::Scenario;

use crate::{
    Budget, Evaluator, Goal, Limits, Progress, Start, Strategy, Summary, Technique, Tuning,
    Watcher, WorkloadResult,
    confirm::{Confirmation, race},
    ledger::Ledger,
    panel::Runs,
    space::Space,
    trim::trim,
};

/// The shares of the budget that are spent when searching ends, and trimming. The rest races the
/// best on more seeds.
const SEARCHING: f64 = 0.8;
const TRIMMING: f64 = 0.88;
/// A budget with room for fewer candidates than this is all spent on searching.
const SMALL_BUDGET: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub goal: Goal,
    pub limits: Limits,
    pub budget: Budget,
    pub seed: u64,
    /// Trials in a round. It, and not the number of cores, shapes the search.
    pub width: usize,
    pub strategy: Strategy,
    /// So many of the last scenarios count for nothing in the goal, and only have to keep the limits.
    pub safeguards: usize,
    /// For the benchmark.
    pub without: &'static [Technique],
}

#[derive(Debug, thiserror::Error)]
pub enum TuneError {
    #[error("the goal `latency` is about small flows, so it needs a flow list and not jobs")]
    LatencyOfJobs,
    #[error("there is no workload to tune for")]
    NoWorkload,
    #[error("the workload cannot finish under the starting parameters: {0}")]
    Stalled(String),
    #[error("the search failed: {0}")]
    Solver(argmin::core::Error),
}

impl Options {
    pub fn new(goal: Goal, budget: Budget) -> Self {
        Self {
            goal,
            limits: goal.limits(),
            budget,
            seed: 1,
            width: 8,
            strategy: Strategy::default(),
            safeguards: 0,
            without: &[],
        }
    }

    pub(crate) fn uses(&self, technique: Technique) -> bool {
        !self.without.contains(&technique)
    }

    pub fn check(&self, scenarios: &[Scenario]) -> Result<(), TuneError> {
        let lacks_flows = |scenario: &Scenario| scenario.workload().flows.is_empty();
        let scenarios = &scenarios[..scenarios.len().saturating_sub(self.safeguards)];
        match scenarios {
            [] => Err(TuneError::NoWorkload),
            _ if self.goal == Goal::Latency && scenarios.iter().any(lacks_flows) => {
                Err(TuneError::LatencyOfJobs)
            }
            _ => Ok(()),
        }
    }

    /// Far from the small seeds that people give `weir simulate` to check a result.
    pub(crate) fn search_seed(&self, index: usize) -> u64 {
        (self.seed % (1 << 30) + 1) * 1_000_000 + index as u64
    }
}

/// The scenarios are workloads on one fabric, each run by itself.
pub fn tune(
    scenarios: &[Scenario],
    start: &Start,
    options: &Options,
    evaluator: &dyn Evaluator,
    watcher: &dyn Watcher,
) -> Result<Tuning, TuneError> {
    options.check(scenarios)?;
    let space = Space::new(&scenarios[0], &start.params, &start.bounds, &options.limits);
    let mut ledger =
        Ledger::open(&space, options, &start.params, scenarios.len(), evaluator, watcher);
    check_finished(&ledger.baseline)?;
    let until = if ledger.room_until(1.0) < SMALL_BUDGET { 1.0 } else { SEARCHING };
    options.strategy.search(&mut ledger, scenarios, until).map_err(TuneError::Solver)?;
    let influences = trim(&mut ledger, TRIMMING);
    let ranking = race(&mut ledger);
    let interrupted = watcher.wants_to_stop();

    if let Some(&best) = ranking.first() {
        watcher.report(Progress::Confirming { candidate: &ledger.candidates[best].params });
    }
    let mut confirmation = Confirmation::open(&ledger, evaluator);
    check_finished(&confirmation.baseline)?;
    let choice = confirmation.choose(ranking);
    let (winner, runs) = match &choice {
        Ok((params, runs)) => (*params, runs),
        Err(_) => (&start.params, &confirmation.baseline),
    };
    let panel = confirmation.panel();
    let workloads = scenarios[..scenarios.len() - options.safeguards].iter().enumerate().map(
        |(place, scenario)| WorkloadResult {
            gain: 1.0 - panel.yardstick(place).ratio(&runs[place]),
            baseline: Summary::of(&confirmation.baseline[place]),
            best: Summary::of(&runs[place]),
            reduction: scenario.reduction(confirmation.seeds[0]),
        },
    );
    let workloads: Vec<_> = workloads.collect();
    let reductions = workloads.iter().filter_map(|result| Some(result.reduction?.to_string()));
    let mut tuning = Tuning {
        model: scenarios[0].model(),
        goal: options.goal,
        strategy: options.strategy,
        limits: options.limits,
        changed: choice.is_ok(),
        verdict: String::new(),
        gain: 1.0 - panel.ratio(runs),
        baseline: workloads[0].baseline.clone(),
        best: workloads[0].best.clone(),
        seeds: confirmation.seeds.clone(),
        params: start.without_guesses(winner),
        changes: if choice.is_ok() { space.differences(&start.params, winner) } else { Vec::new() },
        influences: if choice.is_ok() { influences } else { Vec::new() },
        stresses: Vec::new(),
        evaluations: (ledger.evaluations * 100.0).floor() / 100.0,
        interrupted,
        caveats: [start.caveats.clone(), scenarios[0].caveats(&start.params), reductions.collect()]
            .concat(),
        workloads,
        start: start.params.clone(),
        winner: winner.clone(),
        steps: ledger.steps.clone(),
    };
    tuning.verdict = match choice {
        Ok(_) => format!(
            "In simulation, {} falls by {:.1}% within the limits.",
            tuning.subject(),
            100.0 * tuning.gain
        ),
        Err(why) => format!("Change nothing: {why}."),
    };
    Ok(tuning)
}

fn check_finished(runs: &Runs) -> Result<(), TuneError> {
    let stall = runs.iter().flatten().find_map(|run| run.stall.clone());
    stall.map_or(Ok(()), |why| Err(TuneError::Stalled(why)))
}
