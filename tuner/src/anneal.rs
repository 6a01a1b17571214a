//! Simulated annealing in rounds, as an argmin solver.
//!
//! argmin's own annealer tries one move at a time from one start. This one tries a round of moves
//! at once, so that every core has work, and runs several chains from starts spread over the space.

use std::{borrow::Borrow, cell::RefCell, ops::RangeInclusive};

use argmin::{
    core::{
        CostFunction, Error, Executor, IterState, KV, Problem, Solver, State, TerminationReason,
    },
    solver::simulatedannealing::Anneal,
};
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{ledger::Ledger, space::Point};

/// The share of the budget that goes on finding starts.
const EXPLORING: f64 = 0.25;
/// Exploring ends here too, since a time budget sets no count of its own.
const MOST_STARTS: usize = 4096;
/// How many starts become chains. They are thinned to one as the search cools.
const CHAINS: usize = 4;
/// In the logarithm of the goal: at first a move that is 3% worse is taken one time in e.
const INITIAL_TEMPERATURE: f64 = 0.03;
/// The longest move along an axis, as a share of it, at the start and at the end.
const HOT_REACH: f64 = 0.6;
const COLD_REACH: f64 = 0.25;
const AXES_IN_A_MOVE: RangeInclusive<usize> = 2..=6;
/// A search that keeps finding only what it has tried has exhausted its space.
const IDLE_ROUNDS: u32 = 20;

type SearchState = IterState<Point, (), (), (), (), f64>;

/// Anneals until this share of the budget is spent. What was found is in the ledger.
pub(crate) fn anneal(ledger: &mut Ledger<'_>, until: f64) -> Result<(), Error> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(ledger.options.seed);
    let moves = RefCell::new(Xoshiro256PlusPlus::from_rng(&mut rng));
    let origin = ledger.space.origin();
    let solver = Chains { rng, until, chains: Vec::new(), idle_rounds: 0 };
    let landscape = Landscape { ledger: RefCell::new(ledger), moves };
    Executor::new(landscape, solver).configure(|state| state.param(origin)).run().map(drop)
}

/// The problem: what a point costs, and what is near it.
struct Landscape<'a, 'b> {
    ledger: RefCell<&'a mut Ledger<'b>>,
    moves: RefCell<Xoshiro256PlusPlus>,
}

impl CostFunction for Landscape<'_, '_> {
    type Param = Point;
    type Output = f64;

    fn cost(&self, point: &Point) -> Result<f64, Error> {
        Ok(self.bulk_cost(&[point])?[0])
    }

    fn bulk_cost<P: Borrow<Point>>(&self, points: &[P]) -> Result<Vec<f64>, Error> {
        let points: Vec<&Point> = points.iter().map(Borrow::borrow).collect();
        Ok(self.ledger.borrow_mut().score(&points))
    }
}

impl Anneal for Landscape<'_, '_> {
    type Param = Point;
    type Output = Point;
    type Float = f64;

    /// Moves a few coordinates by up to `reach`, more often by less.
    fn anneal(&self, point: &Point, reach: f64) -> Result<Point, Error> {
        let rng = &mut *self.moves.borrow_mut();
        let mut axes: Vec<usize> = (0..point.len()).collect();
        let count = rng.random_range(AXES_IN_A_MOVE);
        let mut moved = point.clone();
        for &mut axis in axes.partial_shuffle(rng, count).0 {
            moved[axis] =
                (moved[axis] + reach * (rng.random::<f64>() - rng.random::<f64>())).clamp(0.0, 1.0);
        }
        Ok(moved)
    }
}

struct Chain {
    point: Point,
    cost: f64,
}

struct Chains {
    rng: Xoshiro256PlusPlus,
    until: f64,
    /// Best first.
    chains: Vec<Chain>,
    idle_rounds: u32,
}

impl Solver<Landscape<'_, '_>, SearchState> for Chains {
    fn name(&self) -> &str {
        "annealing in rounds"
    }

    /// Scores the start and points spread over the whole space. The best become the chains.
    fn init(
        &mut self,
        problem: &mut Problem<Landscape<'_, '_>>,
        mut state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let origin = state.take_param().unwrap_or_default();
        let mut unscored = vec![origin.clone()];
        while let width @ 1.. =
            round(problem, EXPLORING).width.min(MOST_STARTS.saturating_sub(self.chains.len()))
        {
            if unscored.len() < width {
                unscored.splice(..0, latin_hypercube(&mut self.rng, 6 * width, origin.len()));
            }
            let points = unscored.split_off(unscored.len() - width);
            let costs = problem.bulk_cost(&points)?;
            self.chains
                .extend(points.into_iter().zip(costs).map(|(point, cost)| Chain { point, cost }));
        }
        if self.chains.is_empty() {
            self.chains.push(Chain { point: origin, cost: f64::INFINITY });
        }
        self.keep_best(CHAINS);
        Ok((self.record(state), None))
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<Landscape<'_, '_>>,
        state: SearchState,
    ) -> Result<(SearchState, Option<KV>), Error> {
        let before = round(problem, self.until);
        if before.width == 0 || self.idle_rounds == IDLE_ROUNDS {
            return Ok((state.terminate_with(TerminationReason::SolverConverged), None));
        }

        let heat = ((self.until - before.spent) / (self.until - EXPLORING)).clamp(0.0, 1.0);
        self.keep_best((CHAINS as f64 * heat * heat).ceil().max(1.0) as usize);
        let reach = COLD_REACH + (HOT_REACH - COLD_REACH) * heat;
        let owners: Vec<usize> = (0..before.width).map(|turn| turn % self.chains.len()).collect();
        let moves = owners.iter().map(|&owner| problem.anneal(&self.chains[owner].point, reach));
        let moves = moves.collect::<Result<Vec<Point>, Error>>()?;
        let costs = problem.bulk_cost(&moves)?;

        let temperature = INITIAL_TEMPERATURE * heat;
        for (owner, (point, cost)) in owners.into_iter().zip(moves.into_iter().zip(costs)) {
            // Metropolis's rule: a worse move is taken with probability exp(-worsening / T).
            let chain = &mut self.chains[owner];
            if cost < chain.cost - temperature * self.rng.random::<f64>().ln() {
                *chain = Chain { point, cost };
            }
        }
        self.keep_best(self.chains.len());
        self.idle_rounds =
            if round(problem, self.until).tried == before.tried { self.idle_rounds + 1 } else { 0 };
        Ok((self.record(state), None))
    }
}

impl Chains {
    fn keep_best(&mut self, count: usize) {
        self.chains.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        self.chains.truncate(count);
    }

    fn record(&self, state: SearchState) -> SearchState {
        state.param(self.chains[0].point.clone()).cost(self.chains[0].cost)
    }
}

/// Where the search stands before a round.
#[derive(Default)]
struct Round {
    /// How many points it may try.
    width: usize,
    spent: f64,
    tried: usize,
}

fn round(problem: &Problem<Landscape<'_, '_>>, until: f64) -> Round {
    problem.problem.as_ref().map_or_else(Round::default, |landscape| {
        let ledger = landscape.ledger.borrow();
        Round {
            width: ledger.room_until(until).min(ledger.options.width),
            spent: ledger.spent(),
            tried: ledger.candidates.len(),
        }
    })
}

/// Points that between them visit each `count`th of every axis once.
fn latin_hypercube(rng: &mut impl Rng, count: usize, dimensions: usize) -> Vec<Point> {
    let mut points = vec![Point::new(); count];
    for _ in 0..dimensions {
        points.shuffle(rng);
        for (stratum, point) in points.iter_mut().enumerate() {
            point.push((stratum as f64 + rng.random::<f64>()) / count as f64);
        }
    }
    points.shuffle(rng);
    points
}
