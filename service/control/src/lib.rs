//! The loops that watch a fabric and change it by themselves. Each is given every snapshot with its
//! time, and hands its actions to an [`Executor`]. None has a clock, a file or a socket.

mod actor;
pub mod balancing;
pub mod brake;
mod control_loop;
mod executor;
mod memory;
pub mod repair;
mod status;
mod traffic;
pub mod trial;
pub mod tuning;
mod view;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{cluster::Cluster, finding::Finding, reading::Snapshot, workload::StepReport};

pub use crate::{
    actor::Actor,
    control_loop::{ControlLoop, LoopSignals},
    executor::{Action, ActivePlan, Executor, ExecutorError, TrialLock},
    memory::TuningMemory,
    status::{Event, LoopStatus, Outcome, State},
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Off,
    /// It makes plans, and applies none.
    #[default]
    Advise,
    Auto,
}

/// What a loop is given at each poll. The snapshot's time is the loop's clock.
#[derive(Clone, Copy)]
pub struct LoopInput<'a> {
    pub snapshot: &'a Snapshot,
    /// Without those that are waived.
    pub findings: &'a [Finding],
    pub steps: &'a [StepReport],
    /// Absent with no scheduler, and while it does not answer.
    pub cluster: Option<&'a Cluster>,
}
