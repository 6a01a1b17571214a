//! Paraleon+ as it was published: each candidate is set on the running fabric, and judged there.

use std::cell::RefCell;

use anyhow::{Result, anyhow};
use weir_model::{
    counters::Counter,
    knobs::{Knob, Knobs},
    params::Params,
    reading::Snapshot,
};
use weir_tuner::{
    Budget, Evaluator, Goal, Measurement, Options, Progress, Strategy, Trial, Watcher, tune,
};
use weir_twin::Totals;

use super::{
    fabrics::Fabric,
    rig::{Lab, POLLS_A_MINUTE},
};

/// Its schedule has 72 trials, and the start is measured four times.
const EVALUATIONS: u32 = 76;

struct Live<'a> {
    lab: RefCell<&'a mut Lab>,
    start: Params,
    trials: RefCell<Vec<Measurement>>,
    /// Once the search has ended. What follows is our confirmation, which is not its own.
    best: RefCell<Option<Params>>,
}

/// Gives the best that it found, and how many trials it ran. Each settles for a minute and is measured for one.
pub(super) fn search(fabric: &Fabric, lab: &mut Lab) -> Result<(Params, usize)> {
    let start = fabric.start()?;
    let live = Live {
        lab: lab.into(),
        start: start.params.clone(),
        trials: RefCell::default(),
        best: RefCell::default(),
    };
    let options = Options {
        strategy: Strategy::ParaleonPlus,
        ..Options::new(Goal::Finish, Budget::Evaluations(EVALUATIONS))
    };
    tune(&[fabric.scenario()?], &start, &options, &live, &live)?;
    Ok((live.best.take().unwrap_or(start.params), live.trials.take().len()))
}

/// With the defaults written out, so that nothing stays of the last trial.
pub(super) fn whole(params: &Params) -> Params {
    let knobs = Knob::ALL.iter().map(|&knob| (knob, params.mlx5.or_default(knob)));
    Params { mlx5: Knobs(knobs.collect()), ..params.clone() }
}

impl Live<'_> {
    fn measure(&self, params: &Params) -> Result<Measurement> {
        let mut lab = self.lab.borrow_mut();
        lab.set(&whole(params))?;
        let before = lab.poll()?;
        let step_ns = 1e9 * lab.step_time(POLLS_A_MINUTE - 3)?;
        let after = lab.poll()?;
        let grown =
            |counter| values(&after, counter).sum::<u64>() - values(&before, counter).sum::<u64>();
        let totals = Totals {
            mean_fct_ns: step_ns,
            completion_ns: step_ns as u64,
            paused_ns: grown(Counter::RxPauseNanos),
            drops: grown(Counter::RxDrops),
            peak_queue_bytes: values(&after, Counter::PeakQueueBytes)
                .max()
                .ok_or(anyhow!("no watermark"))?,
            ..Totals::default()
        };
        Ok(Measurement {
            totals,
            jobs: Vec::new(),
            throughput_bps: 0.0,
            is_steady: false,
            slowdown: 1.0,
            local_ns: 0.0,
            progress: 1.0,
            finished: step_ns.is_finite(),
            stall: None,
        })
    }
}

fn values(snapshot: &Snapshot, counter: Counter) -> impl Iterator<Item = u64> {
    let columns =
        snapshot.readings.iter().flat_map(move |reading| reading.counters.of_counter(counter));
    columns.flat_map(|(_, column)| column.values().map(|(_, value)| value))
}

impl Evaluator for Live<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        let measure = |trial: &Trial| {
            let is_over =
                self.best.borrow().is_some() || self.trials.borrow().len() >= EVALUATIONS as usize;
            let measured = if is_over { None } else { self.measure(&trial.params).ok() };
            self.trials.borrow_mut().extend(measured.clone());
            let unmeasured = || Measurement {
                finished: trial.params == self.start,
                ..self.trials.borrow()[0].clone()
            };
            measured.unwrap_or_else(unmeasured)
        };
        trials.iter().map(measure).collect()
    }
}

impl Watcher for Live<'_> {
    fn report(&self, progress: Progress<'_>) {
        if let Progress::Confirming { candidate } = progress {
            self.best.replace(Some(candidate.clone()));
        }
    }
}
