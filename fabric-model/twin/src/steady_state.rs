//! Runs that measure a fabric which has been carrying its jobs for long.
//!
//! From a cold start every NIC is at line rate, and DCQCN on vendors' defaults takes tens of
//! milliseconds to forget that. A fabric in use is never in that state.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use serde::{Deserialize, Serialize};
use weir_model::{
    params::{Params, PortClass},
    units::Nanos,
};

use crate::{JobOutcome, NEVER, Scenario, Totals, Twin};

/// With fewer whole steps in the window, a job's step time is worked out from its data.
const MIN_WHOLE_STEPS: u32 = 4;

/// The jobs never end. They warm up under `running`, a run's own parameters are then written, and
/// after `settling` they are measured for `window`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyState {
    pub running: Params,
    pub warm_up: Nanos,
    pub settling: Nanos,
    pub window: Nanos,
    /// The jobs' step times on the fabric itself under `running`, if they are known.
    pub observed_steps: Vec<Nanos>,
}

/// The twin after its warm-up on each seed, which all parameters share.
pub(crate) struct WarmUps {
    pub(crate) steady: SteadyState,
    by_seed: Mutex<HashMap<u64, Arc<OnceLock<Twin>>>>,
}

/// The state when the window began.
#[derive(Clone)]
pub(crate) struct Window {
    written_at: u64,
    pub(crate) end: u64,
    pub(crate) totals: Totals,
    /// Jobs may have been timed for longer.
    jobs_since: u64,
    jobs: Vec<JobProgress>,
}

#[derive(Clone, Copy)]
struct JobProgress {
    steps_done: u32,
    /// The data delivered, in steps.
    delivered: f64,
    computing_ns: u64,
}

impl Scenario {
    /// For a workload of jobs alone.
    pub fn in_steady_state(&self, steady: SteadyState) -> Self {
        let warm_ups = WarmUps { steady, by_seed: Mutex::default() };
        Self { warm_ups: Some(warm_ups.into()), selections: None, ..self.clone() }
    }

    pub fn steady_state(&self) -> Option<&SteadyState> {
        Some(&self.warm_ups.as_ref()?.steady)
    }

    /// From a cold start, with jobs that never end.
    pub fn endless(&self) -> Self {
        let mut endless = Self { warm_ups: None, selections: None, ..self.clone() };
        endless.workload.jobs.iter_mut().for_each(|job| job.steps = u32::MAX);
        endless
    }
}

impl WarmUps {
    /// A twin at the start of its window.
    pub(crate) fn resume(&self, scenario: &Scenario, params: &Params, seed: u64) -> Twin {
        let SteadyState { running, warm_up, settling, window, .. } = &self.steady;
        let mut by_seed = self.by_seed.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = by_seed.entry(seed).or_default().clone();
        drop(by_seed);
        let warm = cell.get_or_init(|| {
            let mut twin = Twin::new(&scenario.endless(), running, seed);
            twin.run_until(Nanos(warm_up.0 * 3 / 5));
            twin.open_window(Nanos(1 << 60));
            // Steps that are as regular as a clock would otherwise meet every window in one phase.
            twin.run_until(Nanos(warm_up.0 + window.0 * (seed % 8) / 29));
            twin
        });
        let (mut twin, topology) = (warm.clone(), scenario.topology());
        for port in topology.ports() {
            if topology.is_nic(port) {
                twin.set_knobs(port, &params.mlx5);
            } else {
                twin.set_ecn(port, params.simulated_curve(PortClass::of(topology, port)));
            }
        }
        let written_at = twin.now().0;
        twin.run_until(Nanos(written_at + settling.0));
        // Every candidate is judged against the running parameters, whose step times wander the
        // most. So those are timed from within the warm-up.
        if params == running {
            twin.restart_totals(*window);
        } else {
            twin.open_window(*window);
        }
        twin.window.iter_mut().for_each(|window| window.written_at = written_at);
        twin
    }
}

impl std::fmt::Debug for WarmUps {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.steady.fmt(f)
    }
}

impl Window {
    /// The share of the run's work that is done.
    pub(crate) fn progress(&self, now: u64) -> f64 {
        (now - self.written_at) as f64 / (self.end - self.written_at).max(1) as f64
    }
}

impl Twin {
    /// From now on the outcome is that of the next `length` alone, and the run ends with it.
    pub fn open_window(&mut self, length: Nanos) {
        self.traffic.jobs.iter_mut().for_each(|job| job.first_end = None);
        let (Nanos(now), jobs) = (self.now(), 0..self.traffic.jobs.len());
        let jobs = jobs.map(|job| self.job_progress(job)).collect();
        self.window = Some(Window {
            written_at: now,
            end: now,
            totals: Totals::default(),
            jobs_since: now,
            jobs,
        });
        self.restart_totals(length);
    }

    fn restart_totals(&mut self, length: Nanos) {
        self.clear_watermarks();
        let window = self.window.take();
        let (end, totals) = (self.now().0 + length.0, self.totals());
        self.window = window.map(|window| Window { end, totals, ..window });
    }

    /// A job whose steps are long is judged by the data that it delivered while it was not computing.
    pub(crate) fn job_in_window(&self, window: &Window, job: usize) -> JobOutcome {
        let (run, before, after) =
            (&self.traffic.jobs[job], window.jobs[job], self.job_progress(job));
        let steps = after.steps_done - before.steps_done;
        let step_ns = match run.first_end {
            Some(first) if steps > MIN_WHOLE_STEPS => (run.end - first) / u64::from(steps - 1),
            _ => {
                let computing = after.computing_ns.saturating_sub(before.computing_ns);
                let sending = (self.now().0 - window.jobs_since).saturating_sub(computing);
                // One that has stopped is slow, and not infinitely so.
                let delivered = (after.delivered - before.delivered).max(1e-6);
                run.compute + (sending as f64 / delivered) as u64
            }
        };
        JobOutcome { name: run.name.clone(), step_ns, steps }
    }

    fn job_progress(&self, job: usize) -> JobProgress {
        let run = &self.traffic.jobs[job];
        let is_computing = run.phase == 0 && run.phase_due != NEVER;
        let remaining = if is_computing { run.phase_due - self.now().0 } else { 0 };
        JobProgress {
            steps_done: run.steps_done,
            delivered: self.steps_delivered(run),
            computing_ns: (run.compute * (u64::from(run.steps_done) + 1)).saturating_sub(remaining),
        }
    }
}
