//! What a search answers.

use serde::Serialize;
use weir_model::params::Params;
use weir_twin::{JobOutcome, Model, Reduction, Totals};

use crate::{
    Difference, Goal, Influence, Limits, Measurement, Strategy, Stress, ledger::Step,
    yardstick::mean,
};

/// The answer. "Change nothing" is one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    pub model: Model,
    pub goal: Goal,
    pub strategy: Strategy,
    pub limits: Limits,
    pub changed: bool,
    /// The conclusion, in a sentence.
    pub verdict: String,
    /// The share by which the goal fell, on `seeds`.
    pub gain: f64,
    /// These two are of the first workload.
    pub baseline: Summary,
    pub best: Summary,
    /// In the order given.
    pub workloads: Vec<WorkloadResult>,
    /// The search used none of these.
    pub seeds: Vec<u64>,
    /// The winner, or the start if there is none.
    pub params: Params,
    pub changes: Vec<Difference>,
    /// Empty if the budget had no room to learn them.
    pub influences: Vec<Influence>,
    /// Empty until [`Self::put_to_stress`].
    pub stresses: Vec<Stress>,
    /// The search's work in full-length runs. Confirmation is extra.
    pub evaluations: f64,
    pub interrupted: bool,
    pub caveats: Vec<String>,
    #[serde(skip)]
    pub(crate) start: Params,
    /// As it was simulated, guesses and all.
    #[serde(skip)]
    pub(crate) winner: Params,
    #[serde(skip)]
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkloadResult {
    pub gain: f64,
    pub baseline: Summary,
    pub best: Summary,
    /// On the first of the seeds. Absent if the runs were exact.
    pub reduction: Option<Reduction>,
}

/// Means over seeds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub jobs: Vec<JobOutcome>,
    #[serde(flatten)]
    pub totals: Totals,
    /// For a flow list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub small_flow_slowdown: Option<f64>,
}

impl Tuning {
    /// The name of a figure, with its workload's number if there are several.
    pub(crate) fn of_workload(&self, name: &str, place: usize) -> String {
        if self.workloads.len() > 1 {
            format!("{name} (workload {})", place + 1)
        } else {
            name.to_owned()
        }
    }

    /// What the goal measures, in words.
    pub(crate) fn subject(&self) -> &'static str {
        match self.goal {
            _ if self.workloads.len() > 1 => "the goal, as a mean over the workloads,",
            Goal::Finish if self.baseline.jobs.is_empty() => "mean completion time",
            Goal::Finish => "step time",
            Goal::Latency => "the 99th percentile of small flows' slowdown",
            Goal::Quiet if self.baseline.totals.paused_ns > 0 => "time paused",
            Goal::Quiet => "the peak queue",
        }
    }
}

impl Summary {
    pub(crate) fn of(runs: &[Measurement]) -> Self {
        // Rounded up, so that one drop in eight runs does not read as none.
        let count = |of: fn(&Totals) -> u64| mean(runs, |run| of(&run.totals) as f64).ceil() as u64;
        let jobs = runs[0].jobs.iter().enumerate().map(|(index, job)| JobOutcome {
            step_ns: mean(runs, |run| run.jobs[index].step_ns as f64).round() as u64,
            ..job.clone()
        });
        Self {
            jobs: jobs.collect(),
            totals: Totals {
                completion_ns: count(|totals| totals.completion_ns),
                mean_fct_ns: mean(runs, |run| run.totals.mean_fct_ns),
                pause_frames: count(|totals| totals.pause_frames),
                paused_ns: count(|totals| totals.paused_ns),
                peak_queue_bytes: count(|totals| totals.peak_queue_bytes),
                drops: count(|totals| totals.drops),
                packet_hops: count(|totals| totals.packet_hops),
                ecn_marked_packets: count(|totals| totals.ecn_marked_packets),
            },
            small_flow_slowdown: runs[0].jobs.is_empty().then(|| mean(runs, |run| run.slowdown)),
        }
    }
}
