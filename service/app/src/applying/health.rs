//! Decides after each wave whether the fabric is still healthy.

use std::{collections::BTreeSet, time::Duration};

use weir_model::{plan::Change, units::BitRate};
use weir_rollout::{Comparison, Journal, Monitor};

use super::{Observer, samples::Quantity, watch::Watch};

/// The falls in throughput that undo a plan. Between waves they are larger, since old and new NICs
/// can be unfair to each other: over all the devices, and over those written so far.
const FINAL_FALL: f64 = 0.1;
const INTERIM_FALL: f64 = 0.25;
const STEEP_FALL: f64 = 0.5;
/// A change is no noise if it is so many times the error of its 95% interval.
const SIGNIFICANT: f64 = 1.5;
/// A fall that is not steep must last so many windows, and so must a gap in the telemetry.
const CONFIRMING_WINDOWS: u32 = 3;
/// Samples of throughput after a wave that is not the last.
const INTERIM_SAMPLES: usize = 3;
/// Drops may double, and grow by so many packets. Every switch discards a stray packet now and then.
const STRAY_DROPS: f64 = 10.0;
/// Of the devices that gave their throughput before, this share must go on giving it.
const STILL_READ: f64 = 0.9;

pub(super) struct WaveChecks<'a, O> {
    watch: Watch<'a, O>,
    journal: &'a Journal,
    window: Duration,
    /// How long the fabric was measured before the first write.
    baseline: Duration,
    force: bool,
}

/// What the polls since a wave show.
enum Health {
    Good,
    /// Too few polls yet.
    Unclear,
    Bad(String),
}

impl<'a, O: Observer> WaveChecks<'a, O> {
    pub(super) fn new(
        watch: Watch<'a, O>,
        journal: &'a Journal,
        window: Duration,
        force: bool,
    ) -> Self {
        Self { watch, journal, window, baseline: window, force }
    }

    pub(super) fn into_watch(self) -> Watch<'a, O> {
        self.watch
    }

    fn health(&self, written: &BTreeSet<&str>, is_last: bool) -> Health {
        let watch = &self.watch;
        if watch.is_still() {
            return if !is_last || watch.stays_idle() { Health::Good } else { Health::Unclear };
        }
        if let Some(why) = self.new_drops() {
            return Health::Bad(why);
        }
        let is_overdue = watch
            .has_lasted(self.baseline.max(CONFIRMING_WINDOWS * self.window), 2 * INTERIM_SAMPLES);
        let is_long_enough = watch.has_lasted(
            if is_last { self.baseline.max(self.window) } else { Duration::ZERO },
            INTERIM_SAMPLES + 2,
        );
        if !watch.before.has_traffic() {
            return if is_long_enough { Health::Good } else { Health::Unclear };
        }
        let all = watch.compare(Quantity::Throughput, |_| true);
        let (read, needed) = (all.devices.len(), all.known_before);
        if (read as f64) < STILL_READ * needed as f64
            || all.values.after.is_none_or(|after| after.samples < INTERIM_SAMPLES)
        {
            let why =
                format!("the telemetry stopped: {read} of {needed} devices give their throughput");
            return if is_overdue { Health::Bad(why) } else { Health::Unclear };
        }
        let own = watch.compare(Quantity::Throughput, |name| written.contains(name));
        let falls = [
            ("throughput", all.values, if is_last { FINAL_FALL } else { INTERIM_FALL }),
            ("the throughput of the devices written so far", own.values, STEEP_FALL),
        ];
        let mut health = if is_long_enough { Health::Good } else { Health::Unclear };
        for (subject, values, allowed) in falls {
            let Some(change) = values.change().filter(|change| change.mean < -allowed) else {
                continue;
            };
            let is_steep = change.mean < -STEEP_FALL && watch.elapsed() >= self.baseline;
            if is_significant_fall(values) && (is_overdue || is_steep) {
                return Health::Bad(describe_fall(subject, values, change.mean));
            } else if !is_overdue {
                health = Health::Unclear;
            }
        }
        health
    }

    fn new_drops(&self) -> Option<String> {
        let Comparison { before, after } = self.watch.compare(Quantity::Drops, |_| true).values;
        let (before, after) = before.zip(after)?;
        // The spread of single polls, since a burst that was seen once may come again.
        let spread = before.error.unwrap_or(0.0) * (before.samples as f64).sqrt();
        let excess = after.mean - 2.0 * before.mean - spread;
        (excess * self.watch.elapsed().as_secs_f64().max(1.0) > STRAY_DROPS).then(|| {
            format!(
                "{:.1} packets a second were dropped, against {:.1} before",
                after.mean, before.mean
            )
        })
    }
}

impl<O: Observer> Monitor for WaveChecks<'_, O> {
    fn is_interrupted(&self) -> bool {
        self.watch.is_interrupted()
    }

    async fn before_writes(&mut self) -> Result<(), String> {
        self.baseline = self.watch.measure_baseline(self.window, self.force).await?;
        if !self.watch.before.has_traffic() {
            self.watch.report("no traffic is seen, so throughput is not checked");
        }
        Ok(())
    }

    async fn after_wave(
        &mut self,
        made: &[Vec<Change>],
        waves: usize,
        is_last: bool,
    ) -> Result<(), String> {
        let written = made.iter().flatten().map(|change| change.target.device.as_str()).collect();
        self.watch.report(&format!("wave {} of {waves} is written; checking health", made.len()));
        self.watch.note_write(true);
        loop {
            self.watch.poll_for_faults().await?;
            if let Some(freeze) = self.journal.frozen().map_err(|error| error.to_string())? {
                return Err(format!("{} froze all changes", freeze.actor));
            }
            match self.health(&written, is_last) {
                Health::Good => return Ok(()),
                Health::Unclear => {}
                Health::Bad(why) => return Err(why),
            }
        }
    }
}

/// The error of a ratio shrinks with the ratio. So the fall must also leave the interval from before.
fn is_significant_fall(values: Comparison) -> bool {
    let beyond = |fall: f64, error: Option<f64>| error.is_some_and(|error| fall > error);
    let both = values.before.zip(values.after);
    values.change().is_some_and(|change| beyond(-change.mean / SIGNIFICANT, change.error))
        && both.is_some_and(|(before, after)| beyond(before.mean - after.mean, before.error))
}

fn describe_fall(subject: &str, Comparison { before, after }: Comparison, change: f64) -> String {
    let [before, after] =
        [before, after].map(|known| BitRate(known.map_or(0.0, |known| known.mean) as u64));
    format!("{subject} fell by {:.0}%, from {before:#} to {after:#}", -100.0 * change)
}

#[cfg(test)]
mod tests {
    use weir_rollout::Estimate;

    use super::*;

    #[test]
    fn a_fall_within_the_noise_from_before_is_not_significant() {
        let fall = |before, after| {
            let estimate = |(mean, error)| Some(Estimate { mean, error: Some(error), samples: 9 });
            is_significant_fall(Comparison { before: estimate(before), after: estimate(after) })
        };
        assert!(!fall((322.7, 522.3), (72.5, 102.3)));
        assert!(!fall((100.0, 10.0), (85.0, 10.0)));
        assert!(fall((100.0, 70.0), (5.0, 1.0)));
        assert!(fall((100.0, 5.0), (85.0, 5.0)));
    }
}
