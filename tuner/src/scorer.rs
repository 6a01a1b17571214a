//! Judges runs of one workload against those of the starting parameters.

use weir_model::units::Nanos;

use crate::{
    Cutoff, Goal, Limits, Measurement,
    limit::{
        Breach, Limit,
        Quantity::{self, Completion, Drops, LocalTime, Paused, PeakQueue, StepTime},
    },
};

/// What the search pays, in the logarithm of the goal, for crossing a limit at all.
const BREACH_COST: f64 = 0.15;
/// And for coming right up to one, where other seeds might cross it.
const BRINK_COST: f64 = 0.04;
/// A run is cut at these multiples of its limits. Near misses run to the end, since the search
/// learns from them.
const CUTOFF_FACTOR: f64 = 1.3;
const QUEUE_CUTOFF_FACTOR: f64 = 1.1;
/// By about this share one step of a congested job differs from the next.
const STEP_NOISE: f64 = 0.25;
/// Local traffic that nothing congests takes the same time under any parameters, but for noise.
const LOCAL_SLACK: f64 = 1.05;

/// Judges runs against those of the starting parameters on the same seeds.
#[derive(Clone, Copy)]
pub(crate) struct Scorer<'a> {
    pub(crate) goal: Goal,
    pub(crate) limits: Limits,
    pub(crate) baseline: &'a [Measurement],
}

impl Scorer<'_> {
    /// The goal's value over the start's: below 1 is better.
    pub(crate) fn ratio(&self, runs: &[Measurement]) -> f64 {
        let total = |runs: &[Measurement]| runs.iter().map(|run| self.value(run)).sum::<f64>();
        (total(runs) + f64::EPSILON) / (total(&self.baseline[..runs.len()]) + f64::EPSILON)
    }

    /// What finished runs pay for coming near the limits or crossing them, in the logarithm of the goal.
    pub(crate) fn penalty(&self, runs: &[Measurement]) -> f64 {
        let penalties = self.each_limit().map(|limit| {
            let (value, allowed) = (limit.quantity.mean(runs), self.allowed(limit, runs));
            if value > allowed {
                // A thousandth of the run gives a scale where the start never paused.
                let scale =
                    if allowed > 0.0 { allowed } else { self.baseline(Completion, runs) / 1000.0 };
                BRINK_COST + BREACH_COST + (1.0 + (value - allowed) / scale).ln().min(1.0)
            } else if value > 0.0 {
                BRINK_COST * (1.0 - (1.0 - value / allowed) / limit.margin).max(0.0)
            } else {
                0.0
            }
        });
        let excess_drops = (Drops.mean(runs) - self.limits.drops as f64).max(0.0);
        let for_drops = if excess_drops > 0.0 { 1.0 + excess_drops.ln_1p() / 20.0 } else { 0.0 };
        penalties.sum::<f64>() + for_drops
    }

    /// The cutoff for a run on the start's seed in this place.
    pub(crate) fn cutoff(&self, place: usize) -> Cutoff {
        let most = |quantity: Quantity, multiple: Option<f64>, factor: f64| {
            let value = quantity.of(&self.baseline[place]).max(quantity.mean(self.baseline));
            multiple.map_or(u64::MAX, |multiple| (value * multiple * factor) as u64)
        };
        let completion = if self.is_steady() { 1.0 } else { self.limits.completion };
        Cutoff {
            deadline: Nanos(most(Completion, Some(completion), CUTOFF_FACTOR)),
            peak_queue_bytes: most(PeakQueue, self.limits.peak_queue, QUEUE_CUTOFF_FACTOR),
            paused_ns: most(Paused, self.limits.paused, CUTOFF_FACTOR),
            drops: self.limits.drops,
        }
    }

    /// How far the start's run in this place is from their mean in what is limited. A lax one counts as further off.
    pub(crate) fn oddness(&self, place: usize) -> f64 {
        let of_limit = |Limit { quantity, margin, .. }| {
            let baseline = quantity.mean(self.baseline);
            let excess = (quantity.of(&self.baseline[place]) + 1.0) / (baseline + 1.0) - 1.0;
            (3.0 * excess).max(-excess) / margin
        };
        self.each_limit().map(of_limit).sum()
    }

    /// On each seed, what the goal rose by, as a share of the start's mean.
    pub(crate) fn losses(&self, runs: &[Measurement]) -> Vec<f64> {
        let baseline = mean(self.baseline, |run| self.value(run)) + f64::EPSILON;
        let loss = |(run, base)| (self.value(run) - self.value(base)) / baseline;
        runs.iter().zip(self.baseline).map(loss).collect()
    }

    /// The first limit that the means do not keep by so many standard errors.
    pub(crate) fn breach(&self, runs: &[Measurement], clearance: f64) -> Option<Breach> {
        let is_whole = runs.iter().all(|run| run.finished);
        let breach = |quantity: Quantity, allowed: f64| Breach {
            name: quantity.name(&runs[0]),
            quantity,
            workload: 0,
            figures: is_whole.then(|| [quantity.mean(runs), allowed]),
        };
        if Drops.mean(runs) > self.limits.drops as f64 {
            return Some(breach(Drops, self.limits.drops as f64));
        }
        let broken = self.each_limit().find(|Limit { quantity, multiple, .. }| {
            let pairs = runs.iter().zip(self.baseline);
            let excess = pairs.map(|(run, base)| quantity.of(run) - multiple * quantity.of(base));
            !clearly_not_positive(&excess.collect::<Vec<_>>(), clearance)
        });
        let broken = broken.map(|limit| breach(limit.quantity, self.allowed(limit, runs)));
        broken.or_else(|| (!is_whole).then(|| breach(Completion, 0.0)))
    }

    /// The start's mean, on the seeds of these runs.
    fn baseline(&self, quantity: Quantity, runs: &[Measurement]) -> f64 {
        quantity.mean(&self.baseline[..runs.len()])
    }

    fn allowed(&self, limit: Limit, runs: &[Measurement]) -> f64 {
        limit.multiple * self.baseline(limit.quantity, runs)
    }

    fn is_steady(&self) -> bool {
        self.baseline[0].is_steady
    }

    fn value(&self, run: &Measurement) -> f64 {
        match self.goal {
            Goal::Finish if run.jobs.is_empty() => run.totals.mean_fct_ns,
            // The time for a terabit. A mean of step times would hear only the job with the longest.
            Goal::Finish => 1e21 / run.throughput_bps,
            Goal::Latency => run.slowdown,
            Goal::Quiet => {
                /// The queue counts for little until the pauses are gone.
                const QUEUE_WEIGHT: f64 = 0.01;
                let share = |of: Quantity| of.of(run) / of.mean(self.baseline).max(1.0);
                share(Paused) + QUEUE_WEIGHT * share(PeakQueue)
            }
        }
    }

    fn each_limit(&self) -> impl Iterator<Item = Limit> {
        let Limits { paused, peak_queue, completion, step_time, .. } = self.limits;
        let has_local_traffic = self.baseline.iter().any(|run| run.local_ns > 0.0);
        let whole = [
            (Paused, paused, 0.25),
            (PeakQueue, peak_queue, 0.12),
            (Completion, (!self.is_steady()).then_some(completion), 0.05),
            (LocalTime, has_local_traffic.then_some(LOCAL_SLACK * completion), 0.05),
        ];
        // From a cold start, a job that is alone ends when the run does.
        let jobs = self.baseline[0].jobs.len();
        let jobs = (0..jobs).filter(move |_| jobs > 1 || self.is_steady());
        let first = &self.baseline[0];
        let margin = move |job: usize| {
            let steps = first.totals.completion_ns as f64 / first.jobs[job].step_ns as f64;
            if first.is_steady { STEP_NOISE / steps.sqrt() } else { step_time - 1.0 }
        };
        let steps = jobs.map(move |job| (StepTime(job), Some(step_time), margin(job)));
        whole.into_iter().chain(steps).filter_map(|(quantity, multiple, margin)| {
            Some(Limit { quantity, multiple: multiple?, margin: margin.clamp(0.02, 0.25) })
        })
    }
}

pub(crate) fn mean(runs: &[Measurement], of: impl Fn(&Measurement) -> f64) -> f64 {
    runs.iter().map(of).sum::<f64>() / runs.len() as f64
}

pub(crate) fn clearly_not_positive(differences: &[f64], clearance: f64) -> bool {
    let count = differences.len() as f64;
    let mean = differences.iter().sum::<f64>() / count;
    let variance = differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>()
        / (count - 1.0).max(1.0);
    differences.iter().all(|&difference| difference <= 0.0)
        || mean + clearance * (variance / count).sqrt() <= 0.0
}
