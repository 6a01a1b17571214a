//! The ways to search: our annealing, and the peers that it is measured against. Each fills the
//! ledger with candidates, and all are scored, raced and confirmed alike.

mod anneal;
mod ecn_window;
mod paraleon;
mod plain;
mod starts;

use argmin::core::Error;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_model::params::Params;
use weir_twin::Scenario;

use crate::{
    Goal, Start,
    ledger::Ledger,
    options::Strategy,
    space::{Point, Space},
};

/// A search that keeps finding only what it has tried has exhausted its space.
const IDLE_ROUNDS: u32 = 20;

type Random = Xoshiro256PlusPlus;

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::Anneal, Self::Random, Self::Plain, Self::ParaleonPlus, Self::EcnWindow];

    /// Searches until this share of the budget is spent.
    pub(crate) fn search(
        self,
        ledger: &mut Ledger<'_>,
        scenarios: &[Scenario],
        until: f64,
    ) -> Result<(), Error> {
        let rng = Random::seed_from_u64(ledger.options.seed);
        match self {
            Self::Anneal => anneal::search(ledger, rng, until)?,
            Self::Random => at_random(ledger, rng, until),
            Self::Plain => plain::search(ledger, rng, until)?,
            Self::ParaleonPlus => paraleon::search(ledger, scenarios, rng, until),
            Self::EcnWindow => ecn_window::search(ledger, until),
        }
        Ok(())
    }
}

/// Parameter sets drawn evenly from the space that a search would cover.
pub fn draw_params(scenario: &Scenario, start: &Start, count: usize, seed: u64) -> Vec<Params> {
    let space = Space::new(scenario, &start.params, &start.bounds, &Goal::default().limits());
    draw(&space, count, &mut Random::seed_from_u64(seed))
}

fn draw(space: &Space, count: usize, rng: &mut Random) -> Vec<Params> {
    let mut point = || -> Point { (0..space.dimensions()).map(|_| rng.random()).collect() };
    (0..count).map(|_| space.decode(&point())).collect()
}

fn at_random(ledger: &mut Ledger<'_>, mut rng: Random, until: f64) {
    while let width @ 1.. = ledger.round_until(until)
        && ledger.idle_rounds < IDLE_ROUNDS
    {
        ledger.score(draw(ledger.space, width, &mut rng));
    }
}
