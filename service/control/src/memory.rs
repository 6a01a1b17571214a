//! What worked, and what did not, for each workload that the fabric has carried. It outlives the server.

use serde::{Deserialize, Serialize};
use weir_model::{params::Params, units::Timestamp};

use super::traffic::Traffic;

const MAX_WORKLOADS: usize = 32;
const MAX_FAILURES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub struct TuningMemory {
    /// When the last trial began or ended, so that a server that keeps restarting does not keep trying.
    pub(crate) last_trial: Option<Timestamp>,
    /// The latest is last.
    workloads: Vec<Workload>,
}

#[derive(Serialize, Deserialize)]
struct Workload {
    traffic: Traffic,
    kept: Option<Params>,
    undone: Vec<Params>,
}

impl TuningMemory {
    pub(crate) fn kept_for(&self, traffic: &Traffic) -> Option<&Params> {
        self.workloads[self.nearest(traffic)?].kept.as_ref()
    }

    pub(crate) fn has_undone(&self, traffic: &Traffic, params: &Params) -> bool {
        self.nearest(traffic).is_some_and(|place| self.workloads[place].undone.contains(params))
    }

    pub(crate) fn note(&mut self, traffic: &Traffic, params: &Params, was_kept: bool) {
        let known = self.nearest(traffic).map(|place| self.workloads.remove(place));
        let mut workload =
            known.unwrap_or(Workload { traffic: traffic.clone(), kept: None, undone: Vec::new() });
        if was_kept {
            workload.kept = Some(params.clone());
        } else {
            workload.kept.take_if(|kept| kept == params);
            workload.undone.insert(0, params.clone());
            workload.undone.truncate(MAX_FAILURES);
        }
        self.workloads.push(workload);
        self.workloads.drain(..self.workloads.len().saturating_sub(MAX_WORKLOADS));
    }

    fn nearest(&self, traffic: &Traffic) -> Option<usize> {
        let distances =
            self.workloads.iter().map(|workload| workload.traffic.distance(traffic)).enumerate();
        distances
            .filter(|&(_, distance)| distance < 1.0)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(place, _)| place)
    }
}
