//! For how much of its time a job sends nothing.
//!
//! A mean rate cannot tell a job that mostly computes from one that the network starves, and only
//! the second has anything to gain. Counters that are read often can.

use std::{collections::HashMap, ops::RangeInclusive, time::Duration};

use weir_model::{
    counters::Counter,
    reading::Snapshot,
    topology::{PortId, Topology},
    units::Timestamp,
};

const MIN_SAMPLES: usize = 30;
/// A job is idle below this share of its mean rate. A last, slow queue pair sends more.
const IDLE: f64 = 0.001;
/// With fewer samples than this to a rise and fall of the rate, a gap may hide between them.
const MIN_SAMPLES_IN_A_STEP: f64 = 3.3;

/// What NICs had sent at each reading of their hosts.
#[derive(Clone, Debug, Default)]
pub struct Activity(HashMap<PortId, Vec<(Timestamp, u64)>>);

impl Activity {
    /// How often hosts should be read.
    pub const INTERVAL: Duration = Duration::from_millis(100);

    pub fn record(&mut self, topology: &Topology, snapshot: &Snapshot) {
        for reading in &snapshot.readings {
            for (row, port) in reading.device.ports.iter().enumerate() {
                let nic = topology.find_described(&reading.device.name, port);
                let Some(nic) = nic.filter(|&nic| topology.is_nic(nic)) else { continue };
                let sent = |counter: Counter| reading.counters.get(counter.of_port(), row);
                let Some(bytes) = sent(Counter::RdmaTxBytes).or(sent(Counter::TxBytes)) else {
                    continue;
                };
                let samples = self.0.entry(nic).or_default();
                if samples.last().is_none_or(|&(last, _)| last < reading.time) {
                    samples.push((reading.time, bytes));
                }
            }
        }
    }

    /// The least and the most that the share of time can be in which none of these NICs sends.
    pub(super) fn idle_share(&self, nics: impl Iterator<Item = PortId>) -> RangeInclusive<f64> {
        let series: Vec<_> = nics.filter_map(|nic| self.0.get(&nic)).collect();
        let Some(grid) = series.iter().max_by_key(|samples| samples.len()) else {
            return 0.0..=1.0;
        };
        let often = series.iter().filter(|samples| 2 * samples.len() > grid.len());
        let rate_between = |pair: &[(Timestamp, u64)]| -> Option<f64> {
            let middle = pair[0].0 + pair[1].0.duration_since(pair[0].0) / 2;
            often.clone().map(|samples| rate_at(samples, middle)).sum()
        };
        idle_share(&grid.windows(2).filter_map(rate_between).collect::<Vec<_>>())
    }
}

/// Nothing, across a restart of the counter.
fn rate_at(samples: &[(Timestamp, u64)], time: Timestamp) -> Option<f64> {
    let next = samples.partition_point(|&(read_at, _)| read_at <= time);
    let (&(from, before), &(to, after)) = (samples.get(next.checked_sub(1)?)?, samples.get(next)?);
    Some(after.checked_sub(before)? as f64 / to.duration_since(from).as_secs_f64())
}

/// A gap fills one sample fewer than it is long, on average, and a short one fills none.
/// Steps that are about as long as a sample alias to slow ones, so the upper bound can miss for them.
fn idle_share(rates: &[f64]) -> RangeInclusive<f64> {
    if rates.len() < MIN_SAMPLES {
        return 0.0..=1.0;
    }
    let count = rates.len() as f64;
    let mean = rates.iter().sum::<f64>() / count;
    let falls_to = |level: f64| {
        rates.windows(2).filter(|pair| pair[0] > level && pair[1] <= level).count() as f64 / count
    };
    let idle = rates.iter().filter(|&&rate| rate <= IDLE * mean).count() as f64 / count;
    let (gaps, steps) = (falls_to(IDLE * mean), falls_to(mean));
    let shows_steps = steps > 0.0 && steps * MIN_SAMPLES_IN_A_STEP < 1.0;
    idle + gaps..=if shows_steps { (idle + steps.max(gaps)).min(1.0) } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean rate in each sample of a job that computes for this share of each step.
    fn sampled(samples_in_a_step: f64, computing: f64) -> Vec<f64> {
        let sent_by = |time: f64| {
            let steps = time / samples_in_a_step;
            steps.floor() * (1.0 - computing) + steps.fract().min(1.0 - computing)
        };
        (0..600).map(f64::from).map(|time| sent_by(time + 1.0) - sent_by(time)).collect()
    }

    #[test]
    fn the_bounds_hold_the_true_share_and_are_close_where_the_steps_show() {
        for (samples, computing, widest) in [
            (40.3, 0.7, 0.01),
            (7.3, 0.5, 0.01),
            (9.1, 0.15, 0.1),
            (20.7, 0.02, 0.06),
            (1.73, 0.5, 1.0),
            (0.13, 0.9, 1.0),
        ] {
            let (low, high) = idle_share(&sampled(samples, computing)).into_inner();
            assert!(
                low - 0.02 < computing && computing < high + 0.02,
                "{samples}: {low} to {high}"
            );
            assert!(high - low <= widest, "{samples}: {low} to {high}");
        }
        assert_eq!(idle_share(&sampled(5.0, 0.5)[..12]), 0.0..=1.0);
    }
}
