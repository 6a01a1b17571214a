//! What the twin predicts, beside what the fabric showed.

use std::{collections::BTreeSet, ops::RangeInclusive};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::topology::{PortId, Topology};

use super::{Cohort, Measure, Window, cohorts::leaf};

/// One figure of one job. Both values are means over its ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    pub job: String,
    pub figure: String,
    /// `bps`, `bytes`, `share` or `per-second`.
    pub unit: String,
    pub observed: f64,
    pub predicted: f64,
    /// The difference, as a multiple of what is tolerated.
    pub misfit: f64,
    /// How much that counts in choosing between fits.
    #[serde(skip)]
    pub(super) weight: f64,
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

/// Each with a value below which differences mean little, the factor that is tolerated, and its weight.
/// Congestion comes and goes from one second to the next, so all but throughput is loose.
const FIGURES: [(&str, Place, Measure, f64, f64, f64); 9] = [
    ("sent by each NIC", Place::Senders, Measure::Bits, 4e9, 1.2, 1.5),
    ("CNPs at each NIC", Place::Senders, Measure::Cnps, 500.0, 4.0, 3.0),
    ("marks received by each NIC", Place::Nics, Measure::Marks, 2000.0, 4.0, 3.0),
    ("marks at each port to a NIC", Place::Edge, Measure::Marks, 2000.0, 6.0, 2.0),
    ("marks at each uplink", Place::Uplinks, Measure::Marks, 2000.0, 4.0, 1.0),
    ("time paused of each NIC", Place::Senders, Measure::Paused, 0.02, 4.0, 3.0),
    ("pause frames to each NIC", Place::Senders, Measure::PauseFrames, 2000.0, 4.0, 2.0),
    ("peak queue at each port to a NIC", Place::Edge, Measure::PeakQueueBytes, 300e3, 4.0, 1.0),
    ("peak queue at each uplink", Place::Uplinks, Measure::PeakQueueBytes, 300e3, 4.0, 1.0),
];
/// By how much the share of time in which a job is idle may differ.
const IDLE_TOLERANCE: f64 = 0.3;
const IDLE_WEIGHT: f64 = 4.0;
/// The same for the share of a job's CNPs that the quieter half of its NICs hears. It is at most a half.
const EVENNESS_TOLERANCE: f64 = 0.5;
const EVENNESS_WEIGHT: f64 = 8.0;

impl Match {
    fn of_shares(
        job: &str,
        figure: &str,
        [observed, predicted]: [f64; 2],
        tolerated: f64,
        weight: f64,
    ) -> Self {
        let (job, figure, unit) = (job.to_owned(), figure.to_owned(), "share".to_owned());
        Self {
            job,
            figure,
            unit,
            observed,
            predicted,
            misfit: (predicted - observed).abs() / tolerated,
            weight,
        }
    }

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
    let of_figure = |&(figure, place, measure, floor, tolerated, weight): &(
        &str,
        Place,
        Measure,
        f64,
        f64,
        f64,
    )| {
        let mut ports = place.ports(topology, cohort);
        ports.retain(|&port| observed.mean(port, measure).is_some());
        let [observed, predicted] =
            [observed, predicted].map(|window| window.mean_over(ports.iter().copied(), measure));
        let (observed, predicted) = observed.zip(predicted)?;
        let unit = match measure {
            Measure::Bits => "bps",
            Measure::PeakQueueBytes => "bytes",
            Measure::Paused => "share",
            _ => "per-second",
        };
        // A watermark is of a far longer time than a replay, and so of rarer bursts.
        let is_rarer = measure == Measure::PeakQueueBytes && observed > predicted;
        let tolerated = if is_rarer { tolerated * tolerated } else { tolerated };
        Some(Match {
            weight,
            job: job.to_owned(),
            figure: figure.to_owned(),
            unit: unit.to_owned(),
            observed,
            predicted,
            misfit: ((predicted + floor) / (observed + floor)).ln().abs() / tolerated.ln(),
        })
    };
    let evenness = evenness(cohort, observed).zip(evenness(cohort, predicted));
    let evenness = evenness.map(|(observed, predicted)| {
        let figure = "share of CNPs at the quieter half of the NICs";
        Match::of_shares(job, figure, [observed, predicted], EVENNESS_TOLERANCE, EVENNESS_WEIGHT)
    });
    FIGURES.iter().filter_map(of_figure).chain(evenness).collect()
}

/// How evenly a job's senders hear CNPs. In a ring only the senders on congested links hear CNPs. In an all-to-all
/// every one does.
pub(super) fn evenness(cohort: &Cohort, window: &Window) -> Option<f64> {
    let mut cnps: Vec<f64> =
        cohort.senders().filter_map(|nic| window.mean(nic, Measure::Cnps)).collect();
    cnps.sort_by(f64::total_cmp);
    let all: f64 = cnps.iter().sum();
    (!cnps.is_empty()).then(|| cnps[..cnps.len() / 2].iter().sum::<f64>() / all.max(1.0))
}

/// Returns `None` if the counters were not read often enough to show it. The observed value is the nearest possible.
pub(super) fn compare_idleness(
    job: &str,
    seen: &RangeInclusive<f64>,
    predicted: f64,
) -> Option<Match> {
    let observed = predicted.max(*seen.start()).min(*seen.end());
    let figure = "time with nothing to send";
    (*seen != (0.0..=1.0))
        .then(|| Match::of_shares(job, figure, [observed, predicted], IDLE_TOLERANCE, IDLE_WEIGHT))
}

/// Whether anything marks or pauses a cohort's traffic. Returns `None` if no device counts either.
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
