//! Simulated annealing in rounds, as an argmin solver.
//!
//! argmin's own annealer tries one move at a time from one start. This one starts from several
//! points, and tries a round of moves at once, so that every core has work.

use argmin::core::{Error, Executor, IterState, KV, Problem, Solver, State, TerminationReason};
use rand::{Rng, seq::SliceRandom};

use super::{IDLE_ROUNDS, Random, Technique, screen::Screen, starts, surrogate::Kernel};
use crate::{
    ledger::Ledger,
    limit::Quantity,
    panel::{Panel, Runs},
    space::Point,
};

/// The share of the budget that may go on finding starts.
const EXPLORING: f64 = 0.3;
/// Exploring ends here too, since a time budget sets no count of its own.
const MOST_STARTS: usize = 4096;
/// How many starts are drawn where the range limits how fast senders recover.
const FAST_STARTS: usize = 46;
/// Rounds are narrowed until the budget has room for so many, since each learns from the last.
const LEAST_ROUNDS: usize = 25;
/// How many starts become chains. They are thinned to one as the search cools.
const CHAINS: usize = 4;
/// In the logarithm of the goal: at first a move that is 3% worse is taken one time in e.
const INITIAL_TEMPERATURE: f64 = 0.03;
/// The longest move along an axis, as a share of it, at the start and at the end.
const HOT_REACH: f64 = 0.6;
const COLD_REACH: f64 = 0.25;
const AXES_IN_A_MOVE: std::ops::RangeInclusive<usize> = 2..=6;
/// How often a coordinate jumps anywhere on its axis, since good regions lie apart.
const JUMPS: f64 = 0.12;
/// How many moves are drawn for each that is run.
const SCREENED: usize = 80;
/// How often a move goes the way that the symptoms call for: gentler above this strain, and bolder below.
const STEERED: f64 = 0.7;
const NEAR_THE_LIMITS: f64 = -0.1;

type SearchState = IterState<Point, (), (), (), (), f64>;

pub(super) fn search(ledger: &mut Ledger<'_>, rng: Random, until: f64) -> Result<(), Error> {
    let width = (ledger.room_until(1.0) / LEAST_ROUNDS).max(2);
    let kernels = [(); 2].map(|()| Kernel::new(ledger.space.dimensions()));
    let solver = Chains {
        ledger,
        rng,
        until,
        width,
        kernels,
        began: 0.0,
        chains: Vec::new(),
        tried: Vec::new(),
    };
    Executor::new((), solver).run().map(drop)
}

struct Chains<'a, 'b> {
    ledger: &'a mut Ledger<'b>,
    rng: Random,
    /// The shares of the budget between which it cools.
    began: f64,
    until: f64,
    width: usize,
    kernels: [Kernel; 2],
    /// Where each is. Best first.
    chains: Vec<Tried>,
    tried: Vec<Tried>,
}

#[derive(Clone)]
pub(super) struct Tried {
    pub(super) point: Point,
    /// Its place in the ledger. The start has none.
    candidate: Option<usize>,
    cost: f64,
    /// As the screen last judged it.
    luck: f64,
    pub(super) strain: f64,
    pub(super) slowness: Option<f64>,
}

impl Solver<(), SearchState> for Chains<'_, '_> {
    fn name(&self) -> &str {
        "annealing in rounds"
    }

    /// Scores the starts that have done well elsewhere; and if none beats the present parameters,
    /// points spread over the whole space. The best become the chains.
    fn init(
        &mut self,
        _: &mut Problem<()>,
        state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let space = self.ledger.space;
        self.tried.push(Tried::of(space.origin(), &self.ledger.baseline, self.ledger.panel()));
        if self.uses(Technique::KnownStarts) {
            let affordable =
                self.ledger.room_until(EXPLORING).max(1).min(self.ledger.room_until(1.0));
            // The known starts owe their gain to recovering within microseconds.
            let points = if space.limits_recovery() {
                let peak_queue = Quantity::PeakQueue.mean(&self.ledger.baseline[0]);
                starts::at_fastest_recovery(
                    space,
                    peak_queue,
                    &mut self.rng,
                    affordable.min(FAST_STARTS),
                )
            } else {
                starts::known(space, self.ledger.options.safeguards > 0).take(affordable).collect()
            };
            self.try_out(points);
        }
        if self.uses(Technique::SpreadStarts) && self.tried.iter().all(|tried| tried.cost >= 0.0) {
            while let width @ 1.. = self.ledger.round_until(EXPLORING)
                && self.tried.len() < MOST_STARTS
            {
                let points = starts::spread(&mut self.rng, width, space.dimensions());
                self.try_out(points);
            }
        }
        (self.chains, self.began) = (self.tried.clone(), self.ledger.spent());
        self.keep_best(if self.uses(Technique::Chains) { CHAINS } else { 1 });
        Ok((self.record(state), None))
    }

    fn next_iter(
        &mut self,
        _: &mut Problem<()>,
        state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let width = self.ledger.round_until(self.until).min(self.width);
        let screen = Screen::learn(&self.tried, &self.chains[0].point, &mut self.kernels);
        if self.uses(Technique::Screening) {
            self.discount_luck(&screen);
        }
        if width == 0 || self.ledger.idle_rounds >= IDLE_ROUNDS {
            return Ok((state.terminate_with(TerminationReason::SolverConverged), None));
        }
        let heat = ((self.until - self.ledger.spent()) / (self.until - self.began)).clamp(0.0, 1.0);
        self.keep_best((CHAINS as f64 * heat * heat).ceil().max(1.0) as usize);
        let owners: Vec<usize> = (0..width).map(|turn| turn % self.chains.len()).collect();
        let moves = self.propose(&screen, &owners, COLD_REACH + (HOT_REACH - COLD_REACH) * heat);
        for (owner, tried) in owners.into_iter().zip(self.try_out(moves)) {
            // Metropolis's rule: a worse move is taken with probability exp(-worsening / T).
            let tolerance = -INITIAL_TEMPERATURE * heat * self.rng.random::<f64>().ln();
            if tried.cost < self.chains[owner].expected_cost() + tolerance {
                self.chains[owner] = tried;
            }
        }
        self.keep_best(self.chains.len());
        Ok((self.record(state), None))
    }
}

impl Chains<'_, '_> {
    fn uses(&self, technique: Technique) -> bool {
        self.ledger.options.uses(technique)
    }

    fn try_out(&mut self, points: Vec<Point>) -> Vec<Tried> {
        let ledger = &mut *self.ledger;
        let places = ledger.score(points.iter().map(|point| ledger.space.decode(point)).collect());
        let tried = |(point, place): (_, usize)| {
            let runs = &ledger.candidates[place].runs;
            Tried { candidate: Some(place), ..Tried::of(point, runs, ledger.panel()) }
        };
        let scored: Vec<_> = points.into_iter().zip(places).map(tried).collect();
        self.tried.extend_from_slice(&scored);
        scored
    }

    /// The best of many single runs is partly the luckiest. The last chain moves to the point that is likely best.
    fn discount_luck(&mut self, screen: &Screen) {
        for tried in self.tried.iter_mut().chain(&mut self.chains) {
            tried.luck = screen.luck(tried);
            if let Some(place) = tried.candidate {
                self.ledger.candidates[place].luck = tried.luck;
            }
        }
        let best = self.tried.iter().min_by(|a, b| a.expected_cost().total_cmp(&b.expected_cost()));
        if let Some(best) =
            best.filter(|best| self.chains.iter().all(|chain| chain.point != best.point))
        {
            self.chains.pop();
            self.chains.push(best.clone());
        }
    }

    /// For each owner, the most promising of many moves.
    fn propose(&mut self, screen: &Screen, owners: &[usize], reach: f64) -> Vec<Point> {
        let draws = if self.uses(Technique::Screening) { SCREENED } else { 1 };
        let lean = if self.uses(Technique::Steering) { STEERED - 0.5 } else { 0.0 };
        let best_move = |&owner: &usize| {
            let Tried { point: from, strain, .. } = &self.chains[owner];
            let lean = if *strain > NEAR_THE_LIMITS { -lean } else { lean };
            let odds_of_up: Vec<f64> =
                self.ledger.space.bolder_ways().map(|way| 0.5 + lean * way).collect();
            let moves = (0..draws).map(|_| nudge(from, &odds_of_up, reach, &mut self.rng));
            let judged = moves.map(|point| (screen.promise(&point), point));
            judged.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(from.clone(), |(_, point)| point)
        };
        owners.iter().map(best_move).collect()
    }

    fn keep_best(&mut self, count: usize) {
        self.chains.sort_by(|a, b| a.expected_cost().total_cmp(&b.expected_cost()));
        self.chains.truncate(count);
    }

    fn record(&self, state: SearchState) -> SearchState {
        state.param(self.chains[0].point.clone()).cost(self.chains[0].cost)
    }
}

impl Tried {
    fn of(point: Point, runs: &Runs, panel: Panel<'_>) -> Self {
        Self {
            point,
            candidate: None,
            luck: 0.0,
            cost: panel.cost(runs),
            strain: panel.strain(runs),
            slowness: panel.slowness(runs),
        }
    }

    fn expected_cost(&self) -> f64 {
        self.cost + self.luck
    }
}

/// Moves a few coordinates by up to `reach`, and more often by less.
fn nudge(point: &Point, odds_of_up: &[f64], reach: f64, rng: &mut Random) -> Point {
    let (mut axes, mut moved): (Vec<usize>, _) = ((0..point.len()).collect(), point.clone());
    let count = rng.random_range(AXES_IN_A_MOVE);
    for &mut axis in axes.partial_shuffle(rng, count).0 {
        let length = reach * (rng.random::<f64>() - rng.random::<f64>()).abs();
        let step = if rng.random_bool(odds_of_up[axis]) { length } else { -length };
        let value =
            if rng.random_bool(JUMPS) { rng.random_range(-0.3..1.3) } else { moved[axis] + step };
        moved[axis] = value.clamp(0.0, 1.0);
    }
    moved
}
