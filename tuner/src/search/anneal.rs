//! Simulated annealing in rounds, as an argmin solver.
//!
//! argmin's own annealer tries one move at a time from one start. This one begins at the best of
//! many starts, and tries a round of moves at once, so that every core has work.
//!
//! There is no reheating, no temperature set from the data, and no step that follows the share of moves taken. None
//! of them paid on the development scenarios. Nor did several chains, moves that follow pauses and queues, or a
//! Gaussian process that picks the moves.

use argmin::core::{Error, Executor, IterState, KV, Problem, Solver, State, TerminationReason};
use rand::{Rng, seq::SliceRandom};

use super::{IDLE_ROUNDS, Random, starts};
use crate::{ledger::Ledger, limit::Quantity, space::Point};

/// The share of the budget that may go on finding starts.
const EXPLORING: f64 = 0.3;
/// Exploring ends here too, since a time budget sets no count of its own.
const MAX_STARTS: usize = 4096;
/// How many starts are drawn where the range limits how fast senders recover.
const FAST_STARTS: usize = 46;
/// Rounds are narrowed until the budget has room for so many, since each learns from the last.
const MIN_ROUNDS: usize = 25;
/// In the logarithm of the goal: at first a move that is 3% worse is taken one time in e.
const INITIAL_TEMPERATURE: f64 = 0.03;
/// The longest move along an axis, as a share of it, at the start and at the end.
const HOT_REACH: f64 = 0.6;
const COLD_REACH: f64 = 0.25;
const AXES_IN_A_MOVE: std::ops::RangeInclusive<usize> = 2..=6;
/// How often a coordinate jumps anywhere on its axis, since good regions lie apart.
const JUMPS: f64 = 0.12;

type SearchState = IterState<Point, (), (), (), (), f64>;

pub(super) fn search(ledger: &mut Ledger<'_>, rng: Random, until: f64) -> Result<(), Error> {
    let width = (ledger.room_until(1.0) / MIN_ROUNDS).max(2);
    let current = (ledger.space.origin(), ledger.panel().cost(&ledger.baseline));
    let solver = Annealer { ledger, rng, until, width, began: 0.0, current };
    Executor::new((), solver).run().map(drop)
}

struct Annealer<'a, 'b> {
    ledger: &'a mut Ledger<'b>,
    rng: Random,
    /// The shares of the budget between which it cools.
    began: f64,
    until: f64,
    width: usize,
    /// The point that moves start from, and its cost.
    current: (Point, f64),
}

impl Solver<(), SearchState> for Annealer<'_, '_> {
    fn name(&self) -> &str {
        "annealing in rounds"
    }

    /// Scores the starts that have done well elsewhere; and if none beats the present parameters,
    /// points spread over the whole space.
    fn init(
        &mut self,
        _: &mut Problem<()>,
        state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let space = self.ledger.space;
        let affordable = self.ledger.room_until(EXPLORING).max(1).min(self.ledger.room_until(1.0));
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
        let mut tried = points.len();
        self.try_out(points, 0.0);
        if self.current.1 >= 0.0 {
            while let width @ 1.. = self.ledger.round_until(EXPLORING)
                && tried < MAX_STARTS
            {
                let points = starts::spread(&mut self.rng, width, space.dimensions());
                self.try_out(points, 0.0);
                tried += width;
            }
        }
        self.began = self.ledger.spent();
        Ok((self.record(state), None))
    }

    fn next_iter(
        &mut self,
        _: &mut Problem<()>,
        state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let width = self.ledger.round_until(self.until).min(self.width);
        if width == 0 || self.ledger.idle_rounds >= IDLE_ROUNDS {
            return Ok((state.terminate_with(TerminationReason::SolverConverged), None));
        }
        let heat = ((self.until - self.ledger.spent()) / (self.until - self.began)).clamp(0.0, 1.0);
        let reach = COLD_REACH + (HOT_REACH - COLD_REACH) * heat;
        let moves = (0..width).map(|_| nudge(&self.current.0, reach, &mut self.rng)).collect();
        self.try_out(moves, INITIAL_TEMPERATURE * heat);
        Ok((self.record(state), None))
    }
}

impl Annealer<'_, '_> {
    /// Scores a round of points, and moves by Metropolis's rule: to a worse one with probability exp(-worsening / T).
    fn try_out(&mut self, points: Vec<Point>, temperature: f64) {
        let ledger = &mut *self.ledger;
        let places = ledger.score(points.iter().map(|point| ledger.space.decode(point)).collect());
        for (point, place) in points.into_iter().zip(places) {
            let cost = ledger.panel().cost(&ledger.candidates[place].runs);
            let tolerance = -temperature * (1.0 - self.rng.random::<f64>()).ln();
            if cost < self.current.1 + tolerance {
                self.current = (point, cost);
            }
        }
    }

    fn record(&self, state: SearchState) -> SearchState {
        state.param(self.current.0.clone()).cost(self.current.1)
    }
}

/// Moves a few coordinates by up to `reach`, and more often by less.
fn nudge(point: &Point, reach: f64, rng: &mut Random) -> Point {
    let (mut axes, mut moved): (Vec<usize>, _) = ((0..point.len()).collect(), point.clone());
    let count = rng.random_range(AXES_IN_A_MOVE);
    for &mut axis in axes.partial_shuffle(rng, count).0 {
        let step = reach * (rng.random::<f64>() - rng.random::<f64>());
        let value =
            if rng.random_bool(JUMPS) { rng.random_range(-0.3..1.3) } else { moved[axis] + step };
        moved[axis] = value.clamp(0.0, 1.0);
    }
    moved
}
