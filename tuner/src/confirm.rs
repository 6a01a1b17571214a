//! From the search's candidates to a winner. The best on one seed is partly the luckiest, so the
//! best few race on more, and the winner must hold on seeds that the search never used.

use weir_model::params::Params;

use crate::{
    Cutoff, Evaluator,
    ledger::{Candidate, Ledger},
    panel::{Panel, Runs, add_runs, are_finished, trials_lacking},
    yardstick::{mean, peak_queue},
};

/// In the logarithm of the goal: what each changed setting must be worth.
const COST_OF_A_CHANGE: f64 = 0.002;
/// Each heat of the race: how many candidates stay in, and on how many seeds each is then known.
const HEATS: [(usize, usize); 3] = [(8, 2), (4, 4), (3, 8)];
/// How many candidates may try for confirmation.
const FINALISTS: usize = 5;
/// A finalist runs on so many unseen seeds, and wins if it holds by so many standard errors. If it
/// holds by less than that, it goes on to the next stage.
const STAGES: [(usize, f64); 2] = [(8, 4.0), (24, 2.5)];
/// It gets no further stage unless it holds by this many.
const HOPEFUL: f64 = 0.7;
/// After a finalist that filled the buffers, the next has at most this share of its peak queue.
const RETREAT: f64 = 0.85;

pub(crate) struct Confirmation<'a> {
    ledger: &'a Ledger<'a>,
    evaluator: &'a dyn Evaluator,
    pub(crate) seeds: Vec<u64>,
    pub(crate) baseline: Runs,
}

/// Gives the candidates that beat the start, the most promising first.
pub(crate) fn race(ledger: &mut Ledger<'_>) -> Vec<usize> {
    let is_better = |index: &usize| {
        let runs = &ledger.candidates[*index].runs;
        are_finished(runs) && ledger.panel().ratio(runs) < 1.0
    };
    let mut field: Vec<usize> = (0..ledger.candidates.len()).filter(is_better).collect();
    sort_by_cost(ledger, &mut field);
    let (mut runners, mut known) = (field.len(), 1);
    for (most, seeds) in HEATS {
        let for_start = seeds.saturating_sub(ledger.baseline[0].len());
        let affordable = ledger.room_until(1.0).saturating_sub(for_start) / (seeds - known);
        (runners, known) = (runners.min(most).min(affordable), seeds);
        if runners < 2 {
            break;
        }
        ledger.run_on_more_seeds(&field[..runners], seeds);
        sort_by_cost(ledger, &mut field[..runners]);
    }
    field
}

fn sort_by_cost(ledger: &Ledger<'_>, field: &mut [usize]) {
    let cost = |index: usize| {
        let Candidate { params, cost, .. } = &ledger.candidates[index];
        cost + COST_OF_A_CHANGE * ledger.space.changes(params).len() as f64
    };
    field.sort_by(|&a, &b| cost(a).total_cmp(&cost(b)));
}

impl<'a> Confirmation<'a> {
    pub(crate) fn open(ledger: &'a Ledger<'a>, evaluator: &'a dyn Evaluator) -> Self {
        let baseline = vec![Vec::new(); ledger.baseline.len()];
        let mut opened = Self { ledger, evaluator, seeds: Vec::new(), baseline };
        opened.take_seeds(STAGES[0].0);
        opened
    }

    pub(crate) fn panel(&self) -> Panel<'_> {
        Panel { baseline: &self.baseline, ..self.ledger.panel() }
    }

    /// The first finalist that holds, and its runs on all of `seeds`; or why there is none.
    pub(crate) fn choose(&mut self, mut ranking: Vec<usize>) -> Result<(&'a Params, Runs), String> {
        let mut first_objection = None;
        for _ in 0..FINALISTS {
            let Some(&finalist) = ranking.first() else { break };
            let params = &self.ledger.candidates[finalist].params;
            let (runs, clearance) = self.try_out(params);
            let Some(objection) = self.panel().objection(&runs, clearance) else {
                self.seeds.truncate(runs[0].len());
                self.baseline.iter_mut().for_each(|baseline| baseline.truncate(runs[0].len()));
                return Ok((params, runs));
            };
            first_objection.get_or_insert(objection);
            ranking.remove(0);
            // The best are often all at the brink of one limit, and would fail together.
            if self.panel().doubt(&runs, clearance).is_some_and(|limit| limit != "completion time")
            {
                ranking.retain(|&other| self.queue_of(other) < RETREAT * self.queue_of(finalist));
            }
        }
        Err(first_objection
            .map_or("the search found nothing better within the limits".to_owned(), |why| {
                format!("on unseen seeds the best candidate {why}")
            }))
    }

    /// Until it has won or has no hope. Gives its runs, and the clearance that they need.
    fn try_out(&mut self, params: &Params) -> (Runs, f64) {
        let (mut runs, mut needed) = (vec![Vec::new(); self.baseline.len()], 0.0);
        for (seeds, clearance) in STAGES {
            self.take_seeds(seeds);
            let panel = self.panel();
            let cutoff = |workload, place| {
                Some(Cutoff::at(panel.yardstick(workload).cutoff(place).deadline))
            };
            let trials = trials_lacking(&runs, params, &self.seeds[..seeds], cutoff);
            add_runs(&mut runs, &trials, self.evaluator);
            needed = clearance;
            if panel.objection(&runs, clearance).is_none()
                || panel.objection(&runs, HOPEFUL).is_some()
            {
                break;
            }
        }
        (runs, needed)
    }

    fn take_seeds(&mut self, count: usize) {
        let unseen = |index| self.ledger.options.search_seed(1000 + index);
        self.seeds.extend((self.seeds.len()..count).map(unseen));
        let trials =
            trials_lacking(&self.baseline, self.ledger.start, &self.seeds[..count], |_, _| None);
        add_runs(&mut self.baseline, &trials, self.evaluator);
    }

    /// On the search's first seed, as a geometric mean over the workloads.
    fn queue_of(&self, candidate: usize) -> f64 {
        let runs = &self.ledger.candidates[candidate].runs;
        let product: f64 = runs.iter().map(|runs| mean(&runs[..1], peak_queue)).product();
        product.powf(1.0 / runs.len() as f64)
    }
}
