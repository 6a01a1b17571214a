//! Judges runs of one workload against those of the starting parameters.

use weir_model::units::Nanos;

use crate::{Cutoff, Goal, Limits, Measurement};

/// What the search pays, in the logarithm of the goal, for crossing a limit at all.
const BREACH_COST: f64 = 0.15;
/// And for coming right up to one, where other seeds might cross it.
const BRINK_COST: f64 = 0.04;
/// A run is cut at these multiples of its limits. Near misses run to the end, since the search
/// learns from them.
const PATIENCE: f64 = 1.3;
const QUEUE_PATIENCE: f64 = 1.1;
/// Pauses come and go far more steeply than queues, so their logarithm counts for this much.
const PAUSE_STRAIN: f64 = 0.25;
/// Local traffic that nothing congests takes the same time under any parameters, but for noise.
const LOCAL_SLACK: f64 = 1.05;

/// Judges runs against those of the starting parameters on the same seeds.
#[derive(Clone, Copy)]
pub(crate) struct Yardstick<'a> {
    pub(crate) goal: Goal,
    pub(crate) limits: Limits,
    pub(crate) baseline: &'a [Measurement],
}

/// One limited quantity.
struct Limit {
    name: &'static str,
    of: fn(&Measurement) -> f64,
    multiple: f64,
    /// How far below the limit, as a share of it, the search would like to stay.
    margin: f64,
}

impl Yardstick<'_> {
    /// The goal's value over the start's: below 1 is better.
    pub(crate) fn ratio(&self, runs: &[Measurement]) -> f64 {
        let total = |runs: &[Measurement]| runs.iter().map(|run| self.value(run)).sum::<f64>();
        (total(runs) + f64::EPSILON) / (total(&self.baseline[..runs.len()]) + f64::EPSILON)
    }

    /// What finished runs pay for coming near the limits or crossing them, in the logarithm of the goal.
    pub(crate) fn penalty(&self, runs: &[Measurement]) -> f64 {
        let baseline = &self.baseline[..runs.len()];
        let penalties = self.each_limit().map(|limit| {
            let (value, allowed) =
                (mean(runs, limit.of), limit.multiple * mean(baseline, limit.of));
            if value > allowed {
                // A thousandth of the run gives a scale where the start never paused.
                let scale = allowed.max(if allowed > 0.0 {
                    0.0
                } else {
                    mean(baseline, completion) / 1000.0
                });
                BRINK_COST + BREACH_COST + (1.0 + (value - allowed) / scale).ln().min(1.0)
            } else if value > 0.0 {
                BRINK_COST * (1.0 - (1.0 - value / allowed) / limit.margin).max(0.0)
            } else {
                0.0
            }
        });
        let excess_drops = (mean(runs, drops) - self.limits.drops as f64).max(0.0);
        let for_drops = if excess_drops > 0.0 { 1.0 + excess_drops.ln_1p() / 20.0 } else { 0.0 };
        penalties.sum::<f64>() + for_drops
    }

    /// How hard the runs press on the buffers, roughly in the logarithm of the queue. Above zero they
    /// break a limit. It is smooth where the penalty is a cliff, and is known of a run that was cut.
    pub(crate) fn strain(&self, runs: &[Measurement]) -> f64 {
        let baseline = &self.baseline[..runs.len()];
        let over = |of: fn(&Measurement) -> f64, multiple: f64| {
            let allowed = multiple * mean(baseline, of);
            (mean(runs, of) / allowed.max(1.0)).ln()
        };
        let of_queue = self.limits.peak_queue.map_or(-1.0, |most| over(peak_queue, most));
        let of_pauses = self.limits.paused.map_or(-1.0, |most| PAUSE_STRAIN * over(paused, most));
        let of_drops = if mean(runs, drops) > self.limits.drops as f64 { 0.5 } else { -1.0 };
        of_queue.max(of_pauses.min(0.3)).max(of_drops).min(0.7)
    }

    /// The logarithm of the ratio, with lateness against it. Nothing is known of a run that was cut before it was late.
    pub(crate) fn slowness(&self, runs: &[Measurement]) -> Option<f64> {
        let allowed = self.limits.completion * mean(&self.baseline[..runs.len()], completion);
        let lateness = (mean(runs, completion) / allowed).ln().max(0.0);
        if runs.iter().all(|run| run.finished) {
            Some(self.ratio(runs).ln() + 2.0 * lateness)
        } else {
            (lateness > 0.0).then_some(f64::INFINITY)
        }
    }

    /// For a run on the start's seed in this place.
    pub(crate) fn cutoff(&self, place: usize) -> Cutoff {
        let most = |of: fn(&Measurement) -> f64, multiple: Option<f64>, patience: f64| {
            let value = of(&self.baseline[place]).max(mean(self.baseline, of));
            multiple.map_or(u64::MAX, |multiple| (value * multiple * patience) as u64)
        };
        Cutoff {
            deadline: Nanos(most(completion, Some(self.limits.completion), PATIENCE)),
            peak_queue_bytes: most(peak_queue, self.limits.peak_queue, QUEUE_PATIENCE),
            paused_ns: most(paused, self.limits.paused, PATIENCE),
            drops: self.limits.drops,
        }
    }

    /// How far the start's run in this place is from their mean in what is limited. A lax one counts as further off.
    pub(crate) fn oddness(&self, place: usize) -> f64 {
        let of_limit = |Limit { of, margin, .. }| {
            let excess = (of(&self.baseline[place]) + 1.0) / (mean(self.baseline, of) + 1.0) - 1.0;
            (3.0 * excess).max(-excess) / margin
        };
        self.each_limit().map(of_limit).sum()
    }

    /// On each seed, what the goal rose by, as a share of the start's mean.
    pub(crate) fn losses(&self, runs: &[Measurement]) -> Vec<f64> {
        let usual = mean(self.baseline, |run| self.value(run)) + f64::EPSILON;
        let loss = |(run, base)| (self.value(run) - self.value(base)) / usual;
        runs.iter().zip(self.baseline).map(loss).collect()
    }

    /// The first limit that the means do not keep by so many standard errors.
    pub(crate) fn breach(&self, runs: &[Measurement], clearance: f64) -> Option<&'static str> {
        if mean(runs, drops) > self.limits.drops as f64 {
            return Some("drops");
        }
        let broken = self.each_limit().find(|Limit { of, multiple, .. }| {
            let excess: Vec<f64> = runs
                .iter()
                .zip(self.baseline)
                .map(|(run, base)| of(run) - multiple * of(base))
                .collect();
            !clearly_not_positive(&excess, clearance)
        });
        let is_cut = runs.iter().any(|run| !run.finished);
        broken.map(|limit| limit.name).or(is_cut.then_some("completion time"))
    }

    fn value(&self, run: &Measurement) -> f64 {
        match self.goal {
            Goal::Finish => run.totals.mean_fct_ns,
            Goal::Latency => run.slowdown,
            Goal::Quiet => {
                /// The queue counts for little until the pauses are gone.
                const QUEUE_WEIGHT: f64 = 0.01;
                let share =
                    |of: fn(&Measurement) -> f64| of(run) / mean(self.baseline, of).max(1.0);
                share(paused) + QUEUE_WEIGHT * share(peak_queue)
            }
        }
    }

    fn each_limit(&self) -> impl Iterator<Item = Limit> {
        let limit = |name, of, multiple: Option<f64>, margin| {
            Some(Limit { name, of, multiple: multiple?, margin })
        };
        [
            limit("time paused", paused as fn(&Measurement) -> f64, self.limits.paused, 0.25),
            limit("peak queue", peak_queue, self.limits.peak_queue, 0.12),
            limit("completion time", completion, Some(self.limits.completion), 0.05),
            limit(
                "the time of traffic within a site",
                local_time,
                self.baseline
                    .iter()
                    .any(|run| run.local_ns > 0.0)
                    .then_some(LOCAL_SLACK * self.limits.completion),
                0.05,
            ),
        ]
        .into_iter()
        .flatten()
    }
}

fn paused(run: &Measurement) -> f64 {
    run.totals.paused_ns as f64
}

pub(crate) fn peak_queue(run: &Measurement) -> f64 {
    run.totals.peak_queue_bytes as f64
}

fn completion(run: &Measurement) -> f64 {
    run.totals.completion_ns as f64
}

fn local_time(run: &Measurement) -> f64 {
    run.local_ns
}

fn drops(run: &Measurement) -> f64 {
    run.totals.drops as f64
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
