//! What a search minimises, and the limits that it must keep. All are relative to the start.

use std::{fmt, str::FromStr};

use serde::Serialize;
use weir_model::input::unknown;

use crate::Measurement;

/// A smaller gain is not worth a change to a production fabric.
const LEAST_GAIN: f64 = 0.01;
/// By how many standard errors a mean must clear its limit, so that it holds on other seeds too.
const CLEARANCE: f64 = 1.5;
/// What the search pays, in the logarithm of the goal, for crossing a limit at all.
const BREACH_COST: f64 = 0.15;
/// And for coming right up to one, where other seeds might cross it.
const BRINK_COST: f64 = 0.04;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    /// The jobs' step time, or the flows' mean completion time.
    #[default]
    Finish,
    /// The 99th percentile of small flows' slowdown.
    Latency,
    /// Time paused, and then the peak queue.
    Quiet,
}

/// The first three are multiples of what the starting parameters give.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limits {
    pub paused: Option<f64>,
    pub peak_queue: Option<f64>,
    pub completion: f64,
    /// Packets in a run.
    pub drops: u64,
    /// The highest `rpg_min_rate`, as a share of the slowest NIC's line rate. A higher one wins on
    /// the workload at hand, and is punished by any wider incast.
    pub min_rate: f64,
}

impl Goal {
    pub fn limits(self) -> Limits {
        let usual = Limits {
            paused: Some(1.0),
            peak_queue: Some(1.25),
            completion: 1.0,
            drops: 0,
            min_rate: 0.01,
        };
        match self {
            Self::Finish | Self::Latency => usual,
            Self::Quiet => Limits { paused: None, peak_queue: None, completion: 1.02, ..usual },
        }
    }
}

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

    /// What the search minimises: the logarithm of the ratio, with the limits as penalties.
    pub(crate) fn cost(&self, runs: &[Measurement]) -> f64 {
        if let Some(cut) = runs.iter().find(|run| !run.finished) {
            return 2.0 + (1.0 - cut.progress) + f64::from(u8::from(cut.stall.is_some()));
        }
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
        self.ratio(runs).ln() + penalties.sum::<f64>() + for_drops
    }

    /// The first limit that the means break.
    pub(crate) fn breach(&self, runs: &[Measurement]) -> Option<&'static str> {
        self.first_breach(runs, |excess| excess.iter().sum::<f64>() <= 0.0)
    }

    /// Why these runs are not clearly better and clearly within the limits, if they are not.
    pub(crate) fn objection(&self, runs: &[Measurement]) -> Option<String> {
        if let Some(name) = self.first_breach(runs, clearly_not_positive) {
            return Some(format!("was not clearly within the limit on {name}"));
        }
        let losses: Vec<f64> = runs
            .iter()
            .zip(self.baseline)
            .map(|(run, base)| self.value(run) - self.value(base))
            .collect();
        if self.ratio(runs) > 1.0 - LEAST_GAIN {
            Some(format!("gained less than {}%", 100.0 * LEAST_GAIN))
        } else {
            (!clearly_not_positive(&losses))
                .then(|| "gained less than the noise between seeds".to_owned())
        }
    }

    fn first_breach(
        &self,
        runs: &[Measurement],
        is_within: fn(&[f64]) -> bool,
    ) -> Option<&'static str> {
        if runs.iter().any(|run| !run.finished) {
            return Some("completion time");
        }
        if mean(runs, drops) > self.limits.drops as f64 {
            return Some("drops");
        }
        let broken = self.each_limit().find(|Limit { of, multiple, .. }| {
            let excess: Vec<f64> = runs
                .iter()
                .zip(self.baseline)
                .map(|(run, base)| of(run) - multiple * of(base))
                .collect();
            !is_within(&excess)
        });
        broken.map(|limit| limit.name)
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
        ]
        .into_iter()
        .flatten()
    }
}

fn paused(run: &Measurement) -> f64 {
    run.totals.paused_ns as f64
}

fn peak_queue(run: &Measurement) -> f64 {
    run.totals.peak_queue_bytes as f64
}

fn completion(run: &Measurement) -> f64 {
    run.totals.completion_ns as f64
}

fn drops(run: &Measurement) -> f64 {
    run.totals.drops as f64
}

pub(crate) fn mean(runs: &[Measurement], of: impl Fn(&Measurement) -> f64) -> f64 {
    runs.iter().map(of).sum::<f64>() / runs.len() as f64
}

fn clearly_not_positive(differences: &[f64]) -> bool {
    let count = differences.len() as f64;
    let mean = differences.iter().sum::<f64>() / count;
    let variance = differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>()
        / (count - 1.0);
    differences.iter().all(|&difference| difference <= 0.0)
        || mean + CLEARANCE * (variance / count).sqrt() <= 0.0
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "finish" => Ok(Self::Finish),
            "latency" => Ok(Self::Latency),
            "quiet" => Ok(Self::Quiet),
            _ => Err(unknown("goal", name, ["finish", "latency", "quiet"])),
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Finish => "finish",
            Self::Latency => "latency",
            Self::Quiet => "quiet",
        })
    }
}

#[cfg(test)]
mod tests {
    use weir_twin::Totals;

    use super::*;

    /// Each run is its mean completion time, time paused and peak queue.
    fn runs(figures: &[(u64, u64, u64)]) -> Vec<Measurement> {
        let run = |&(time, paused_ns, peak_queue_bytes): &(u64, u64, u64)| Measurement {
            totals: Totals {
                mean_fct_ns: time as f64,
                completion_ns: 1000,
                paused_ns,
                peak_queue_bytes,
                ..Totals::default()
            },
            jobs: Vec::new(),
            slowdown: 1.0,
            progress: 1.0,
            finished: true,
            stall: None,
        };
        figures.iter().map(run).collect()
    }

    #[test]
    fn a_winner_must_be_clearly_better_and_clearly_within_the_limits() {
        let baseline = runs(&[(500, 0, 100), (500, 90, 100), (500, 0, 100)]);
        let yardstick =
            Yardstick { goal: Goal::Finish, limits: Goal::Finish.limits(), baseline: &baseline };
        let objection = |figures| yardstick.objection(&runs(figures)).unwrap_or_default();
        assert_eq!(objection(&[(400, 0, 125); 3]), "");
        assert!(objection(&[(400, 0, 126); 3]).contains("peak queue"));
        assert!(objection(&[(400, 0, 100), (400, 0, 145), (400, 0, 125)]).contains("peak queue"));
        assert!(objection(&[(400, 31, 100); 3]).contains("time paused"));
        assert!(objection(&[(498, 0, 100); 3]).contains("less than 1%"));
        assert!(objection(&[(300, 0, 100), (600, 0, 100), (550, 0, 100)]).contains("noise"));
    }

    #[test]
    fn quiet_puts_pauses_before_queues() {
        let baseline = runs(&[(500, 100, 100)]);
        let yardstick =
            Yardstick { goal: Goal::Quiet, limits: Goal::Quiet.limits(), baseline: &baseline };
        let costs = [(500, 0, 50), (500, 0, 200), (500, 10, 10)]
            .map(|figures| yardstick.cost(&runs(&[figures])));
        assert!(costs.is_sorted(), "{costs:?}");
    }
}
