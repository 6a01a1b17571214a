//! A whole search, from the starting parameters to a confirmed answer.

use serde::Serialize;
use weir_model::params::Params;
use weir_twin::{JobOutcome, Model, Scenario, Totals};

use crate::{
    Budget, Difference, Evaluator, Goal, Limits, Measurement, Progress, Start, Trial, Watcher,
    anneal::anneal,
    goal::{Yardstick, mean},
    ledger::{Ledger, Step},
    space::Space,
};

/// The share of the budget that goes on annealing. The rest races its best on more seeds.
const ANNEALING: f64 = 0.87;
/// Each heat of the race: how many candidates stay in, and on how many seeds each is then known.
const HEATS: [(usize, usize); 3] = [(8, 2), (4, 4), (3, 8)];
/// How many candidates may try for confirmation, and on how many unseen seeds.
const FINALISTS: usize = 3;
const CONFIRMING_SEEDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub goal: Goal,
    pub limits: Limits,
    pub budget: Budget,
    pub seed: u64,
    /// Trials in a round. It, and not the number of cores, shapes the search.
    pub width: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum TuneError {
    #[error("the goal `latency` is about small flows, so it needs a flow list and not jobs")]
    LatencyOfJobs,
    #[error("the workload cannot finish under the starting parameters: {0}")]
    Stalled(String),
    #[error("the search failed: {0}")]
    Solver(argmin::core::Error),
}

/// The answer. "Change nothing" is one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    pub model: Model,
    pub goal: Goal,
    pub limits: Limits,
    pub changed: bool,
    /// The conclusion, in a sentence.
    pub verdict: String,
    /// The share by which the goal fell, on `seeds`.
    pub gain: f64,
    pub baseline: Summary,
    pub best: Summary,
    /// The search used none of these.
    pub seeds: Vec<u64>,
    /// The winner, or the start if there is none.
    pub params: Params,
    pub changes: Vec<Difference>,
    /// The search's work in full-length runs. Confirmation is extra.
    pub evaluations: f64,
    pub interrupted: bool,
    pub caveats: Vec<String>,
    #[serde(skip)]
    pub(crate) start: Params,
    /// As it was simulated, guesses and all.
    #[serde(skip)]
    pub(crate) winner: Params,
    #[serde(skip)]
    pub(crate) steps: Vec<Step>,
}

/// Means over seeds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub jobs: Vec<JobOutcome>,
    #[serde(flatten)]
    pub totals: Totals,
    /// For a flow list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub small_flow_slowdown: Option<f64>,
}

impl Options {
    pub fn new(goal: Goal, budget: Budget) -> Self {
        Self { goal, limits: goal.limits(), budget, seed: 1, width: 8 }
    }

    pub fn check(&self, scenario: &Scenario) -> Result<(), TuneError> {
        let lacks_flows = self.goal == Goal::Latency && scenario.workload().flows.is_empty();
        if lacks_flows { Err(TuneError::LatencyOfJobs) } else { Ok(()) }
    }

    /// Far from the small seeds that people give `weir simulate` to check a result.
    pub(crate) fn search_seed(&self, index: usize) -> u64 {
        (self.seed % (1 << 30) + 1) * 1_000_000 + index as u64
    }

    fn unseen_seeds(&self) -> Vec<u64> {
        (0..CONFIRMING_SEEDS).map(|index| self.search_seed(1000 + index)).collect()
    }
}

pub fn tune(
    scenario: &Scenario,
    start: &Start,
    options: &Options,
    evaluator: &dyn Evaluator,
    watcher: &dyn Watcher,
) -> Result<Tuning, TuneError> {
    options.check(scenario)?;
    let space = Space::new(scenario, &start.params, &start.bounds, &options.limits);
    let mut ledger = Ledger::open(&space, options, &start.params, evaluator, watcher);
    check_finished(&ledger.baseline)?;
    anneal(&mut ledger, ANNEALING).map_err(TuneError::Solver)?;
    let finalists = race(&mut ledger);
    let interrupted = watcher.wants_to_stop();

    let seeds = options.unseen_seeds();
    let trial = |params: &Params, seed, deadline| Trial { params: params.clone(), seed, deadline };
    if let Some(candidate) = finalists.first() {
        watcher.report(Progress::Confirming { candidate });
    }
    let baseline = evaluator
        .evaluate(&seeds.iter().map(|&seed| trial(&start.params, seed, None)).collect::<Vec<_>>());
    check_finished(&baseline)?;
    let yardstick = Yardstick { baseline: &baseline, ..ledger.yardstick() };
    let mut tuning = Tuning {
        model: scenario.model(),
        goal: options.goal,
        limits: options.limits,
        changed: false,
        verdict: "Change nothing: the search found nothing better within the limits.".to_owned(),
        gain: 0.0,
        baseline: Summary::of(&baseline),
        best: Summary::of(&baseline),
        seeds: seeds.clone(),
        params: start.without_guesses(&start.params),
        winner: start.params.clone(),
        changes: Vec::new(),
        evaluations: (ledger.evaluations * 100.0).floor() / 100.0,
        interrupted,
        caveats: [start.caveats.clone(), scenario.caveats(&start.params)].concat(),
        start: start.params.clone(),
        steps: ledger.steps.clone(),
    };
    for (place, params) in finalists.into_iter().enumerate() {
        let trials = seeds
            .iter()
            .zip(&baseline)
            .map(|(&seed, base)| trial(&params, seed, Some(ledger.deadline(base))));
        let runs = evaluator.evaluate(&trials.collect::<Vec<_>>());
        match yardstick.objection(&runs) {
            Some(why) if place == 0 => {
                tuning.verdict =
                    format!("Change nothing: on unseen seeds the best candidate {why}.")
            }
            Some(_) => {}
            None => {
                let changes = space.differences(&start.params, &params);
                let gain = 1.0 - yardstick.ratio(&runs);
                let verdict = format!(
                    "In simulation, {} falls by {:.1}% within the limits.",
                    tuning.subject(),
                    100.0 * gain
                );
                return Ok(Tuning {
                    changed: true,
                    verdict,
                    gain,
                    best: Summary::of(&runs),
                    params: start.without_guesses(&params),
                    winner: params,
                    changes,
                    ..tuning
                });
            }
        }
    }
    Ok(tuning)
}

/// The best of one seed is partly the luckiest, so the best few run on more while the budget lasts.
fn race(ledger: &mut Ledger<'_>) -> Vec<Params> {
    let is_better = |index: &usize| {
        let runs = &ledger.candidates[*index].runs;
        runs[0].finished && ledger.yardstick().ratio(runs) < 1.0
    };
    let mut field: Vec<usize> = (0..ledger.candidates.len()).filter(is_better).collect();
    let by_cost = |ledger: &Ledger<'_>, field: &mut [usize]| {
        field.sort_by(|&a, &b| ledger.candidates[a].cost.total_cmp(&ledger.candidates[b].cost));
    };
    by_cost(ledger, &mut field);
    for (runners, seeds) in HEATS {
        let affordable =
            (ledger.room_until(1.0) / (seeds - ledger.baseline.len())).saturating_sub(1);
        let runners = runners.min(affordable).min(field.len());
        if runners < FINALISTS {
            break;
        }
        field.truncate(runners);
        ledger.run_on_more_seeds(&field, seeds);
        by_cost(ledger, &mut field);
    }
    field.into_iter().take(FINALISTS).map(|index| ledger.candidates[index].params.clone()).collect()
}

fn check_finished(runs: &[Measurement]) -> Result<(), TuneError> {
    runs.iter().find_map(|run| run.stall.clone()).map_or(Ok(()), |why| Err(TuneError::Stalled(why)))
}

impl Tuning {
    /// What the goal measures, in words.
    pub(crate) fn subject(&self) -> &'static str {
        match self.goal {
            Goal::Finish if self.baseline.jobs.is_empty() => "mean completion time",
            Goal::Finish => "step time",
            Goal::Latency => "the 99th percentile of small flows' slowdown",
            Goal::Quiet if self.baseline.totals.paused_ns > 0 => "time paused",
            Goal::Quiet => "the peak queue",
        }
    }
}

impl Summary {
    fn of(runs: &[Measurement]) -> Self {
        // Rounded up, so that one drop in eight runs does not read as none.
        let count = |of: fn(&Totals) -> u64| mean(runs, |run| of(&run.totals) as f64).ceil() as u64;
        let jobs = runs[0].jobs.iter().enumerate().map(|(index, job)| JobOutcome {
            step_ns: mean(runs, |run| run.jobs[index].step_ns as f64).round() as u64,
            ..job.clone()
        });
        Self {
            jobs: jobs.collect(),
            totals: Totals {
                completion_ns: count(|totals| totals.completion_ns),
                mean_fct_ns: mean(runs, |run| run.totals.mean_fct_ns),
                pause_frames: count(|totals| totals.pause_frames),
                paused_ns: count(|totals| totals.paused_ns),
                peak_queue_bytes: count(|totals| totals.peak_queue_bytes),
                drops: count(|totals| totals.drops),
                packet_hops: count(|totals| totals.packet_hops),
                ecn_marked_packets: count(|totals| totals.ecn_marked_packets),
            },
            small_flow_slowdown: runs[0].jobs.is_empty().then(|| mean(runs, |run| run.slowdown)),
        }
    }
}
