//! The loops that watch a fabric and change it by themselves, and the checks around a person's plan. Each is handed every snapshot with its
//! time, owns no clock or socket, and writes only through `rollout`.

pub mod applying;
pub mod balancing;
pub mod brake;
mod conductor;
mod hands;
pub mod repair;
mod sight;
mod standing;
mod trial;
pub mod tuning;

use serde::{Deserialize, Serialize};
use weir_model::{cluster::Cluster, finding::Finding, reading::Snapshot, workload::StepReport};

pub use crate::{
    conductor::Conductor,
    hands::Hands,
    standing::{Event, Outcome, Standing, State},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    /// It makes plans, and applies none.
    #[default]
    Advise,
    Auto,
}

/// One poll's news. The snapshot's time is the loop's clock.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub snapshot: &'a Snapshot,
    /// Without those that are waived.
    pub findings: &'a [Finding],
    pub steps: &'a [StepReport],
    /// Absent with no scheduler, and while it does not answer.
    pub cluster: Option<&'a Cluster>,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["off", "advise", "auto"][*self as usize])
    }
}
