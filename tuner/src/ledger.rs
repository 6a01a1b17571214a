//! The record of a search: what was tried, what it cost, and how much of the budget is left.

use std::time::{Duration, Instant};

use weir_model::{params::Params, units::Nanos};

use crate::{
    Evaluator, Measurement, Options, Trial,
    goal::Yardstick,
    space::{Point, Space},
};

/// A candidate is cut when it is this much later than its limit on completion allows. Near misses
/// run to the end, since the search learns from them.
const PATIENCE: f64 = 1.3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    /// In full-length runs of the twin. The result then depends on nothing but the inputs.
    Evaluations(u32),
    Time(Duration),
}

pub enum Progress<'a> {
    /// The share of the budget spent, and the best gain so far within the limits.
    Searching {
        spent: f64,
        gain: f64,
    },
    Confirming {
        candidate: &'a Params,
    },
}

/// Whoever is waiting for the search.
pub trait Watcher {
    fn report(&self, _progress: Progress<'_>) {}

    /// Asked between rounds. The best so far is then confirmed as usual.
    fn wants_to_stop(&self) -> bool {
        false
    }
}

/// Nobody.
impl Watcher for () {}

#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) params: Params,
    /// On the search's first seeds, as many as it has been given.
    pub(crate) runs: Vec<Measurement>,
    pub(crate) cost: f64,
}

/// One candidate's first run, for the report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) evaluations: f64,
    /// Absent if it was cut.
    pub(crate) ratio: Option<f64>,
    pub(crate) within_limits: bool,
}

pub(crate) struct Ledger<'a> {
    pub(crate) space: &'a Space,
    pub(crate) options: &'a Options,
    start: &'a Params,
    evaluator: &'a dyn Evaluator,
    watcher: &'a dyn Watcher,
    began: Instant,
    pub(crate) baseline: Vec<Measurement>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) steps: Vec<Step>,
    pub(crate) evaluations: f64,
}

impl<'a> Ledger<'a> {
    /// Begins by running the starting parameters.
    pub(crate) fn open(
        space: &'a Space,
        options: &'a Options,
        start: &'a Params,
        evaluator: &'a dyn Evaluator,
        watcher: &'a dyn Watcher,
    ) -> Self {
        let began = Instant::now();
        let baseline = evaluator.evaluate(&[Trial {
            params: start.clone(),
            seed: options.search_seed(0),
            deadline: None,
        }]);
        Self {
            space,
            options,
            start,
            evaluator,
            watcher,
            began,
            baseline,
            candidates: Vec::new(),
            steps: Vec::new(),
            evaluations: 1.0,
        }
    }

    /// From 0 to 1.
    pub(crate) fn spent(&self) -> f64 {
        match self.options.budget {
            Budget::Evaluations(count) => self.evaluations / f64::from(count),
            Budget::Time(time) => self.began.elapsed().as_secs_f64() / time.as_secs_f64(),
        }
    }

    /// How many more runs fit before this share of the budget is spent.
    pub(crate) fn room_until(&self, share: f64) -> usize {
        match self.options.budget {
            _ if self.watcher.wants_to_stop() => 0,
            Budget::Evaluations(count) => (share * f64::from(count) - self.evaluations) as usize,
            Budget::Time(_) if self.spent() < share => usize::MAX,
            Budget::Time(_) => 0,
        }
    }

    /// The cost of each point. All run on one seed, so that luck does not decide between them.
    pub(crate) fn score(&mut self, points: &[&Point]) -> Vec<f64> {
        let known = self.candidates.len();
        let indices: Vec<usize> =
            points.iter().map(|point| self.enter(self.space.decode(point))).collect();
        let fresh: Vec<usize> = (known..self.candidates.len()).collect();
        let mut evaluations = self.evaluations;
        self.run_on_more_seeds(&fresh, 1);
        for candidate in &self.candidates[known..] {
            let (yardstick, run) = (self.yardstick(), &candidate.runs[0]);
            evaluations += run.progress;
            let ratio = run.finished.then(|| yardstick.ratio(&candidate.runs));
            let within_limits = yardstick.breach(&candidate.runs).is_none();
            self.steps.push(Step { evaluations, ratio, within_limits });
        }
        let best = self
            .steps
            .iter()
            .filter(|step| step.within_limits)
            .filter_map(|step| step.ratio)
            .fold(1.0, f64::min);
        self.watcher.report(Progress::Searching { spent: self.spent().min(1.0), gain: 1.0 - best });
        indices.into_iter().map(|index| self.candidates[index].cost).collect()
    }

    /// Brings these candidates, and the start, up to `seeds` runs each.
    pub(crate) fn run_on_more_seeds(&mut self, indices: &[usize], seeds: usize) {
        let trial = |params: &Params, seed, deadline| Trial {
            params: params.clone(),
            seed: self.options.search_seed(seed),
            deadline,
        };
        let for_start: Vec<Trial> =
            (self.baseline.len()..seeds).map(|seed| trial(self.start, seed, None)).collect();
        self.evaluations += for_start.len() as f64;
        self.baseline.extend(self.evaluator.evaluate(&for_start));

        let wanted = indices.iter().flat_map(|&index| {
            (self.candidates[index].runs.len()..seeds).map(move |seed| (index, seed))
        });
        let (owners, trials): (Vec<usize>, Vec<Trial>) = wanted
            .map(|(index, seed)| {
                (
                    index,
                    trial(
                        &self.candidates[index].params,
                        seed,
                        Some(self.deadline(&self.baseline[seed])),
                    ),
                )
            })
            .unzip();
        for (index, run) in owners.into_iter().zip(self.evaluator.evaluate(&trials)) {
            self.evaluations += run.progress;
            self.candidates[index].runs.push(run);
        }
        for &index in indices {
            self.candidates[index].cost = self.yardstick().cost(&self.candidates[index].runs);
        }
    }

    pub(crate) fn deadline(&self, baseline: &Measurement) -> Nanos {
        Nanos(
            (baseline.totals.completion_ns as f64 * self.options.limits.completion * PATIENCE)
                as u64,
        )
    }

    pub(crate) fn yardstick(&self) -> Yardstick<'_> {
        Yardstick { goal: self.options.goal, limits: self.options.limits, baseline: &self.baseline }
    }

    /// Nearby points often decode to the same values, which need not be run twice.
    fn enter(&mut self, params: Params) -> usize {
        self.candidates.iter().position(|known| known.params == params).unwrap_or_else(|| {
            self.candidates.push(Candidate { params, runs: Vec::new(), cost: f64::INFINITY });
            self.candidates.len() - 1
        })
    }
}
