//! What a search minimises, and the limits that it must keep. All are relative to the start.

use serde::Serialize;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Goal {
    /// The jobs' step time, each weighing as much as it sends, or the flows' mean completion time.
    #[default]
    Finish,
    /// The 99th percentile of small flows' slowdown.
    Latency,
    /// Time paused, and then the peak queue.
    Quiet,
}
weir_model::parse_by_name!(Goal, "goal");

/// The first four are multiples of what the starting parameters give.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limits {
    pub paused: Option<f64>,
    pub peak_queue: Option<f64>,
    pub completion: f64,
    /// Of each job.
    pub step_time: f64,
    /// Packets in a run.
    pub drops: u64,
    /// The highest `rpg_min_rate`, as a share of the slowest NIC's line rate. A higher one wins on
    /// the workload at hand, and is punished by any wider incast.
    pub min_rate: f64,
}

impl Goal {
    pub fn limits(self) -> Limits {
        let baseline = Limits {
            paused: Some(1.0),
            peak_queue: Some(1.25),
            completion: 1.0,
            step_time: 1.02,
            drops: 0,
            min_rate: 0.01,
        };
        match self {
            Self::Finish | Self::Latency => baseline,
            Self::Quiet => Limits { paused: None, peak_queue: None, completion: 1.02, ..baseline },
        }
    }
}
