//! Whether the winner still wins if the scenario was described wrongly, and how it takes a wide incast.

use rayon::prelude::*;
use weir_model::{input::InputError, params::Params};
use weir_twin::Scenario;

use crate::{
    Breach, Goal, Measurement, Trial, Tuning,
    panel::{Panel, Runs},
    scorer::Scorer,
    tuning::Stress,
};

pub const INCAST_SENDERS: usize = 32;
const INCAST_SEEDS: std::ops::Range<u64> = 1..9;

/// The limit that `candidate` breaks in an incast, against `running`, if it breaks one.
pub fn incast_objection(incast: &Scenario, running: &Params, candidate: &Params) -> Option<Breach> {
    let runs = |params: &Params| -> Runs {
        let trial = |seed| Trial { params: params.clone(), workload: 0, seed, cutoff: None };
        vec![INCAST_SEEDS.into_par_iter().map(|seed| trial(seed).run(incast)).collect()]
    };
    let (goal, baseline) = (Goal::Finish, &runs(running));
    Panel { goal, limits: goal.limits(), safeguards: 1, baseline }.breach(&runs(candidate))
}

impl Tuning {
    /// If there is a winner, makes two more runs of the twin for each variation of each workload, and for the incast.
    pub fn put_to_stress(&mut self, scenarios: &[Scenario]) -> Result<(), InputError> {
        let Some(first) = scenarios.first().filter(|_| self.changed) else { return Ok(()) };
        let mut others = Vec::new();
        for (place, scenario) in scenarios.iter().enumerate() {
            let variations = [
                ("buffers of half the size", scenario.with_buffers_scaled(0.5)),
                ("buffers of twice the size", scenario.with_buffers_scaled(2.0)),
                ("a quarter less data", scenario.with_sizes_scaled(0.75)),
                ("a quarter more data", scenario.with_sizes_scaled(1.25)),
            ];
            let rehashed =
                scenario.has_given_paths().then(|| ("other paths", scenario.with_hashed_paths()));
            let variations = variations.into_iter().chain(rehashed);
            others.extend(variations.map(|(name, other)| (self.of_workload(name, place), other)));
        }
        others.push((
            format!("an incast from {INCAST_SENDERS} hosts"),
            first.incast(INCAST_SENDERS)?,
        ));
        self.stresses =
            others.into_par_iter().map(|(name, other)| self.stress(name, &other)).collect();
        self.verdict = self.conclusion();
        Ok(())
    }

    fn stress(&self, name: String, scenario: &Scenario) -> Stress {
        let run = |params: &Params| -> [Measurement; 1] {
            [Trial { params: params.clone(), workload: 0, seed: self.seeds[0], cutoff: None }
                .run(scenario)]
        };
        let (baseline, best) = rayon::join(|| run(&self.start), || run(&self.winner));
        let scorer = Scorer { goal: self.goal, limits: self.limits, baseline: &baseline };
        Stress {
            name,
            gain: (baseline[0].finished && best[0].finished).then(|| 1.0 - scorer.ratio(&best)),
            breaks: scorer.breach(&best, 0.0),
            baseline: baseline[0].totals,
            best: best[0].totals,
        }
    }
}
