//! What tells one workload from another.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_model::{params::Params, topology::Topology};
use weir_tuner::learn::{Measure, Window};

/// Traffic is another when more than this share of it is at other hosts.
const MAX_MOVED: f64 = 0.2;
/// The factors by which its amount may differ: under the same parameters, and under others.
const AMOUNT: [f64; 2] = [1.2, 1.8];
/// The same for its marks, which is all that tells other bursts at the same mean rate.
const BURSTINESS: f64 = 2.5;
/// Marks in a gigabit, below which a factor means nothing.
const FEW_MARKS: f64 = 30.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traffic {
    /// Each host's share of all that is sent, and of all that is received.
    shares: BTreeMap<String, [f32; 2]>,
    total_bps: f64,
    /// Absent if no port counts them.
    marks_in_a_gigabit: Option<f64>,
    pub(crate) under: Params,
}

impl Traffic {
    pub(crate) fn of(topology: &Topology, window: &Window, under: Params) -> Self {
        let mean = |port, measure| window.mean(port, measure).unwrap_or(0.0);
        let total_bps = topology.nics().map(|nic| mean(nic, Measure::Bits)).sum::<f64>().max(1.0);
        let mut shares: BTreeMap<String, [f32; 2]> = BTreeMap::new();
        for nic in topology.nics() {
            let host = shares.entry(topology.device_of(nic).name.clone()).or_default();
            for (share, end) in host.iter_mut().zip([nic, nic.peer()]) {
                *share += (mean(end, Measure::Bits) / total_bps) as f32;
            }
        }
        let marks = topology
            .ports()
            .filter_map(|port| window.mean(port, Measure::Marks))
            .reduce(|a, b| a + b);
        Self {
            shares,
            total_bps,
            marks_in_a_gigabit: marks.map(|marks| 1e9 * marks / total_bps),
            under,
        }
    }

    /// The difference between two kinds of traffic, as a multiple of what is tolerated, so the same traffic is below 1.
    pub(crate) fn distance(&self, other: &Self) -> f64 {
        let shared = self.shares.iter().filter_map(|(host, own)| {
            let theirs = other.shares.get(host)?;
            Some(f64::from(own[0].min(theirs[0]) + own[1].min(theirs[1])) / 2.0)
        });
        let apart = |a: f64, b: f64, tolerated: f64| (a / b).ln().abs() / tolerated.ln();
        let is_comparable = self.under == other.under;
        let marks = self.marks_in_a_gigabit.zip(other.marks_in_a_gigabit).filter(|_| is_comparable);
        let of_bursts = marks
            .map_or(0.0, |(own, theirs)| apart(own + FEW_MARKS, theirs + FEW_MARKS, BURSTINESS));
        let of_amount = apart(self.total_bps, other.total_bps, AMOUNT[usize::from(!is_comparable)]);
        ((1.0 - shared.sum::<f64>()) / MAX_MOVED).max(of_amount).max(of_bursts)
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.distance(other) < 1.0
    }
}
