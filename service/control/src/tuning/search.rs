//! The loop's one long task, as a value, so that its caller chooses where it runs.

use weir_model::{params::Params, routes::Routes, workload::Workload};
use weir_tuner::{
    Budget, Evaluator, Goal, INCAST_SENDERS, LocalEvaluator, Options, Start, Watcher,
    incast_objection,
    learn::{Learnt, Window, learn},
    tune,
};
use weir_twin::{Equipment, Scenario};

type Helpers<'a> = &'a (dyn for<'s> Fn(&'s [Scenario]) -> Option<Box<dyn Evaluator + 's>> + Sync);

pub struct Search {
    pub(super) routes: Routes,
    pub(super) equipment: Equipment,
    pub(super) start: Start,
    pub(super) observed: Window,
    pub(super) remembered: Option<Params>,
    pub(super) evaluations: u32,
    pub(super) seed: u64,
}

pub struct Found {
    pub learnt: Option<Learnt>,
    /// Or why there is none.
    pub candidate: Result<Candidate, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub params: Params,
    /// Simulated. Absent for what is remembered.
    pub gain: Option<f64>,
}

impl Search {
    /// On the threads of the current rayon pool.
    pub fn run(self, watcher: &dyn Watcher) -> Found {
        self.run_with(watcher, &|_| None)
    }

    /// `helpers` may give something else to make the runs of the twin.
    pub fn run_with(self, watcher: &dyn Watcher, helpers: Helpers<'_>) -> Found {
        let remembered = self.remembered.clone().filter(|params| self.check_incast(params).is_ok());
        if let Some(params) = remembered {
            return Found { learnt: None, candidate: Ok(Candidate { params, gain: None }) };
        }
        let (best, other) =
            match learn(&self.routes, self.equipment, &self.start.params, &self.observed) {
                Ok(fits) => fits,
                Err(refusal) => return Found { learnt: None, candidate: Err(refusal.to_string()) },
            };
        // The counters do not tell the fits apart, and a trial can. So every other attempt stakes all on one.
        let (learnt, doubts) = match self.seed % 4 {
            2 => (other.unwrap_or(best), None),
            0 => (best, None),
            _ => (best, Some(other)),
        };
        Found {
            candidate: self.tune_for(
                &learnt,
                doubts.as_ref().map(Option::as_slice),
                watcher,
                helpers,
            ),
            learnt: Some(learnt),
        }
    }

    fn tune_for(
        &self,
        learnt: &Learnt,
        doubts: Option<&[Learnt]>,
        watcher: &dyn Watcher,
        helpers: Helpers<'_>,
    ) -> Result<Candidate, String> {
        learnt.check().map_err(|refusal| refusal.to_string())?;
        let scenarios = learnt
            .scenarios(&self.routes, self.equipment, doubts)
            .map_err(|error| error.to_string())?;
        let usual = Options::new(
            Goal::Finish,
            Budget::Evaluations(scenarios.len() as u32 * self.evaluations),
        );
        let options = Options { seed: self.seed, safeguards: 1, ..usual };
        let evaluator = helpers(&scenarios).unwrap_or_else(|| Box::new(LocalEvaluator(&scenarios)));
        let tuning = tune(&scenarios, &self.start, &options, &*evaluator, watcher);
        let tuning = tuning.map_err(|error| error.to_string())?;
        if !tuning.changed {
            return Err(tuning.verdict);
        }
        self.check_incast(&tuning.params)?;
        Ok(Candidate { params: tuning.params, gain: Some(tuning.gain) })
    }

    fn check_incast(&self, params: &Params) -> Result<(), String> {
        let fabric = Scenario::new(self.routes.clone(), Workload::default(), self.equipment);
        let incast = fabric
            .and_then(|fabric| fabric.incast(INCAST_SENDERS))
            .map_err(|error| error.to_string())?;
        let (running, mut whole) = (&self.start.params, params.clone());
        whole.mlx5.0 = running.mlx5.0.clone().into_iter().chain(whole.mlx5.0).collect();
        whole.ecn = whole.ecn.or_else(|| running.ecn.clone());
        incast_objection(&incast, running, &whole).map_or(Ok(()), |limit| {
            Err(format!("in an incast from {INCAST_SENDERS} hosts the winner is worse in {limit}"))
        })
    }
}
