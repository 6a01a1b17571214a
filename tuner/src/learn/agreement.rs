//! What the twin predicts, beside what the fabric showed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_model::topology::{PortId, Topology};

use super::{Cohort, Measure, Window, cohorts::leaf};

/// One figure of one job. Both values are means over its ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Match {
    pub job: String,
    pub figure: String,
    /// `bps`, `bytes`, `share` or `per-second`.
    pub unit: String,
    pub observed: f64,
    pub predicted: f64,
    /// The difference, as a multiple of what is tolerated.
    pub misfit: f64,
}

#[derive(Clone, Copy)]
enum Place {
    Senders,
    Nics,
    /// Switch ports that lead to the NICs.
    Edge,
    /// Both ends of the other links of their leaves.
    Uplinks,
}

/// Each with a value below which differences mean little, and the factor that is tolerated.
/// Congestion comes and goes with the luck of the hash, so all but throughput is loose.
const FIGURES: [(&str, Place, Measure, f64, f64); 9] = [
    ("sent by each NIC", Place::Senders, Measure::Bits, 1.0, 1.2),
    ("CNPs at each NIC", Place::Senders, Measure::Cnps, 500.0, 8.0),
    ("marks received by each NIC", Place::Nics, Measure::Marks, 2000.0, 6.0),
    ("marks at each port to a NIC", Place::Edge, Measure::Marks, 2000.0, 8.0),
    ("marks at each uplink", Place::Uplinks, Measure::Marks, 2000.0, 8.0),
    ("time paused of each NIC", Place::Senders, Measure::Paused, 0.02, 4.0),
    ("pause frames to each NIC", Place::Senders, Measure::PauseFrames, 2000.0, 6.0),
    ("peak queue at each port to a NIC", Place::Edge, Measure::PeakQueueBytes, 300e3, 4.0),
    ("peak queue at each uplink", Place::Uplinks, Measure::PeakQueueBytes, 300e3, 4.0),
];

impl Match {
    pub fn agrees(&self) -> bool {
        self.misfit <= 1.0
    }

    pub fn show(&self, value: f64) -> String {
        use weir_model::units::{BitRate, Bytes};
        match self.unit.as_str() {
            "bps" => format!("{:#}", BitRate(value as u64)),
            "bytes" => format!("{:#}", Bytes(value as u64)),
            "share" => format!("{:.1}%", 100.0 * value),
            _ => format!("{value:.0}/s"),
        }
    }
}

/// Each figure that the fabric showed, over the ports that showed it.
pub(super) fn compare(
    topology: &Topology,
    job: &str,
    cohort: &Cohort,
    observed: &Window,
    predicted: &Window,
) -> Vec<Match> {
    let of_figure =
        |&(figure, place, measure, floor, tolerated): &(&str, Place, Measure, f64, f64)| {
            let mut ports = place.ports(topology, cohort);
            ports.retain(|&port| observed.mean(port, measure).is_some());
            let [observed, predicted] = [observed, predicted]
                .map(|window| window.mean_over(ports.iter().copied(), measure));
            let (observed, predicted) = observed.zip(predicted)?;
            let unit = match measure {
                Measure::Bits => "bps",
                Measure::PeakQueueBytes => "bytes",
                Measure::Paused => "share",
                _ => "per-second",
            };
            Some(Match {
                job: job.to_owned(),
                figure: figure.to_owned(),
                unit: unit.to_owned(),
                observed,
                predicted,
                misfit: ((predicted + floor) / (observed + floor)).ln().abs() / tolerated.ln(),
            })
        };
    FIGURES.iter().filter_map(of_figure).collect()
}

/// Whether anything marks or pauses a cohort's traffic. Nothing, if no device counts either.
pub fn is_congested(topology: &Topology, cohort: &Cohort, window: &Window) -> Option<bool> {
    let signs = FIGURES
        .iter()
        .filter(|(_, _, measure, ..)| !matches!(measure, Measure::Bits | Measure::PeakQueueBytes));
    let shown = signs.filter_map(|&(_, place, measure, ..)| {
        window.mean_over(place.ports(topology, cohort), measure)
    });
    shown.map(|mean| mean > 0.0).max()
}

impl Place {
    fn ports(self, topology: &Topology, cohort: &Cohort) -> Vec<PortId> {
        match self {
            Self::Senders => cohort.senders().collect(),
            Self::Nics => cohort.nics().collect(),
            Self::Edge => cohort.nics().map(PortId::peer).collect(),
            Self::Uplinks => {
                let leaves: BTreeSet<_> = cohort.nics().map(|nic| leaf(topology, nic)).collect();
                let ports = leaves.into_iter().flat_map(|leaf| topology.ports_of(leaf));
                ports
                    .filter(|port| !topology.is_nic(port.peer()))
                    .flat_map(|&port| [port, port.peer()])
                    .collect()
            }
        }
    }
}
