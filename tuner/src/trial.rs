//! One run of the twin as a value, so that it can be run anywhere.

use std::time::Duration;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use weir_model::{
    params::Params,
    topology::PortId,
    units::{Bytes, Nanos},
    workload::Workload,
};
use weir_twin::{JobOutcome, Outcome, Scenario, Stall, Totals, Twin};

/// The flows whose delay the `latency` goal is about.
const SMALL_FLOW: Bytes = Bytes::kilobytes(100);

/// How often a run is held to its cutoff before the deadline.
const LOOKS: u64 = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub params: Params,
    /// Its place among the scenarios that are tuned together.
    pub workload: usize,
    pub seed: u64,
    pub cutoff: Option<Cutoff>,
}

/// A run that passes any of these has lost, since none of them can fall again, and is cut.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    pub deadline: Nanos,
    pub peak_queue_bytes: u64,
    pub paused_ns: u64,
    pub drops: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub totals: Totals,
    pub jobs: Vec<JobOutcome>,
    /// The payload that the jobs send, at those step times.
    pub throughput_bps: f64,
    /// Whether it measured a window of fixed length, and so has no completion time.
    pub is_steady: bool,
    /// The 99th percentile of small flows' time over their time on an empty fabric.
    pub slowdown: f64,
    /// The mean time of the jobs and flows that stay within a site, where others leave it. Otherwise 0.
    pub local_ns: f64,
    /// The share of the workload that was delivered, and so of a full run's work.
    pub progress: f64,
    pub finished: bool,
    /// Why it could never have finished.
    pub stall: Option<String>,
}

/// Runs a batch of trials, and gives the results in the same order.
pub trait Evaluator {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement>;

    /// For one that replays an earlier search: how long that had taken by its last answer.
    fn elapsed(&self) -> Option<Duration> {
        None
    }
}

/// Makes the runs on the threads of the current rayon pool.
pub struct LocalEvaluator<'a>(pub &'a [Scenario]);

impl Evaluator for LocalEvaluator<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        trials.par_iter().with_max_len(1).map(|trial| trial.run(&self.0[trial.workload])).collect()
    }
}

impl Trial {
    pub fn run(&self, scenario: &Scenario) -> Measurement {
        let mut twin = Twin::new(scenario, &self.params, self.seed);
        let stall = match self.cutoff {
            Some(cutoff) => cutoff.run(&mut twin).err(),
            None => twin.run_watched(Nanos(u64::MAX)).err(),
        };
        let outcome = twin.outcome();
        let mut run = Measurement {
            throughput_bps: 0.0,
            is_steady: scenario.steady_state().is_some(),
            slowdown: small_flow_slowdown(scenario, &outcome),
            local_ns: local_time(scenario, &outcome),
            totals: outcome.totals,
            jobs: outcome.jobs,
            progress: twin.progress(),
            finished: twin.is_finished() && stall.is_none(),
            stall: stall.map(|stall| stall.to_string()),
        };
        // Where the twin is slower than the fabric under the same parameters, beating it is no gain.
        let is_running = scenario.steady_state().is_some_and(|it| it.running == self.params);
        run.retime(scenario, |twin, observed| if is_running { twin.min(observed) } else { twin });
        run
    }
}

impl Measurement {
    /// Chooses between each job's step time and any that was observed, and works out the throughput.
    pub(crate) fn retime(&mut self, scenario: &Scenario, choose: impl Fn(u64, u64) -> u64) {
        let observed = scenario.steady_state().into_iter().flat_map(|it| &it.observed_steps);
        for (job, observed) in self.jobs.iter_mut().zip(observed) {
            job.step_ns = choose(job.step_ns, observed.0);
        }
        let steps = scenario.step_bytes().into_iter().zip(&self.jobs);
        self.throughput_bps =
            steps.map(|(bytes, job)| 8e9 * bytes / job.step_ns.max(1) as f64).sum();
    }
}

impl Cutoff {
    pub(crate) fn at(deadline: Nanos) -> Self {
        Self { deadline, peak_queue_bytes: u64::MAX, paused_ns: u64::MAX, drops: u64::MAX }
    }

    fn run(self, twin: &mut Twin) -> Result<(), Stall> {
        let Nanos(began) = twin.now();
        for look in 1..=LOOKS {
            twin.run_watched(Nanos(began + self.deadline.0.div_ceil(LOOKS) * look))?;
            let totals = twin.totals();
            if twin.is_finished()
                || totals.peak_queue_bytes > self.peak_queue_bytes
                || totals.paused_ns > self.paused_ns
                || totals.drops > self.drops
            {
                break;
            }
        }
        Ok(())
    }
}

/// Where no flow is small, the smallest count as such.
fn small_flow_slowdown(scenario: &Scenario, outcome: &Outcome) -> f64 {
    let flows = &scenario.workload().flows;
    let small = flows.iter().map(|flow| flow.size).min().unwrap_or_default().max(SMALL_FLOW);
    let small_flows = flows.iter().zip(&outcome.flows).filter(|(flow, _)| flow.size <= small);
    let mut slowdowns: Vec<f64> =
        small_flows.map(|(_, run)| run.fct_ns as f64 / run.unloaded_ns.max(1) as f64).collect();
    slowdowns.sort_by(f64::total_cmp);
    slowdowns.get((slowdowns.len() * 99).div_ceil(100).saturating_sub(1)).copied().unwrap_or(1.0)
}

/// They hear of congestion first, and a mean over all would let them take the whole slowdown.
fn local_time(scenario: &Scenario, outcome: &Outcome) -> f64 {
    let (topology, Workload { flows, jobs }) = (scenario.topology(), scenario.workload());
    if topology.links().all(|(_, link)| !link.long_haul) {
        return 0.0;
    }
    let halls = topology.halls();
    let hall = |nic: &PortId| halls[topology[*nic].device.0 as usize];
    let of_flows = flows
        .iter()
        .zip(&outcome.flows)
        .map(|(flow, run)| (hall(&flow.from) == hall(&flow.to), run.fct_ns));
    let of_jobs = jobs.iter().zip(&outcome.jobs).map(|(job, run)| {
        let mut nics = job
            .hosts
            .iter()
            .chain(job.phases.iter().map(|phase| &phase.storage))
            .flatten()
            .map(hall);
        (nics.next().is_some_and(|first| nics.all(|other| other == first)), run.step_ns)
    });
    let local: Vec<u64> =
        of_flows.chain(of_jobs).filter_map(|(is_local, time)| is_local.then_some(time)).collect();
    if local.len() == flows.len() + jobs.len() {
        0.0
    } else {
        local.iter().sum::<u64>() as f64 / local.len().max(1) as f64
    }
}
