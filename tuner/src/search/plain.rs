//! argmin's own annealer, from the starting parameters, one move at a time.

use std::cell::RefCell;

use argmin::{
    core::{CostFunction, Error, Executor},
    solver::simulatedannealing::{Anneal, SATempFunc, SimulatedAnnealing},
};
use rand::{Rng, SeedableRng};

use super::{IDLE_ROUNDS, Random};
use crate::{ledger::Ledger, space::Point};

/// In the logarithm of the goal. It falls a hundredfold in 150 moves.
const INITIAL_TEMPERATURE: f64 = 0.1;
const COOLING: f64 = 0.97;
const AXES_IN_A_MOVE: usize = 3;
const REACH: f64 = 0.25;

struct Walk<'a, 'b> {
    ledger: RefCell<&'a mut Ledger<'b>>,
    moves: RefCell<Random>,
    until: f64,
}

/// argmin counts iterations, and our budget is in runs or in time.
#[derive(Debug, thiserror::Error)]
#[error("the budget is spent")]
struct Spent;

pub(super) fn search(ledger: &mut Ledger<'_>, mut rng: Random, until: f64) -> Result<(), Error> {
    let origin = ledger.space.origin();
    let walk = Walk { ledger: ledger.into(), moves: Random::from_rng(&mut rng).into(), until };
    let solver = SimulatedAnnealing::new_with_rng(INITIAL_TEMPERATURE, rng)?
        .with_temp_func(SATempFunc::Exponential(COOLING));
    match Executor::new(walk, solver).configure(|state| state.param(origin)).run() {
        Err(error) if !error.is::<Spent>() => Err(error),
        _ => Ok(()),
    }
}

impl CostFunction for Walk<'_, '_> {
    type Param = Point;
    type Output = f64;

    fn cost(&self, point: &Point) -> Result<f64, Error> {
        let ledger = &mut *self.ledger.borrow_mut();
        if ledger.round_until(self.until) == 0 || ledger.idle_rounds >= 8 * IDLE_ROUNDS {
            return Err(Spent.into());
        }
        let place = ledger.score(vec![ledger.space.decode(point)])[0];
        Ok(ledger.candidates[place].cost)
    }
}

impl Anneal for Walk<'_, '_> {
    type Param = Point;
    type Output = Point;
    type Float = f64;

    fn anneal(&self, point: &Point, _temperature: f64) -> Result<Point, Error> {
        let (rng, mut moved) = (&mut *self.moves.borrow_mut(), point.clone());
        for _ in 0..AXES_IN_A_MOVE.min(point.len()) {
            let axis = rng.random_range(0..point.len());
            moved[axis] = (moved[axis] + rng.random_range(-REACH..REACH)).clamp(0.0, 1.0);
        }
        Ok(moved)
    }
}
