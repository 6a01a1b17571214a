//! What the checks compare the fabric with.

use std::{collections::BTreeSet, sync::Arc};

use weir_model::{intent::Intent, plan::Change, topology::Topology, units::Timestamp};

/// What the fabric should be like.
#[derive(Clone, Default)]
pub struct Expected {
    /// Without it, the wiring is what the devices say of their neighbours.
    pub topology: Option<Arc<Topology>>,
    pub intent: Intent,
    /// The changes that plans made and did not take back, the latest last. They outrank intent.
    pub applied: Vec<Change>,
    /// Devices that a plan is changing or trying out. Their knobs and curves are held to nothing meanwhile.
    pub changing: BTreeSet<String>,
    /// The sites that other servers watch.
    pub elsewhere: BTreeSet<String>,
    pub measured_drop: Option<MeasuredDrop>,
}

/// A fall that was measured when a plan was applied or rolled back. With it, a short look is enough.
#[derive(Clone, Debug, PartialEq)]
pub struct MeasuredDrop {
    pub plan: String,
    pub time: Timestamp,
    pub hosts: Vec<String>,
    /// Of all those hosts together.
    pub before_bps: f64,
}
