//! What the servers of two sites say to each other.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_inspection::sites::Border;
use weir_model::{cluster::Run, units::Nanos};
use weir_rollout::AuditEntry;

pub const PEER_VERSION: u32 = 1;

/// What a server tells the others, at each of their intervals.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SiteReport {
    pub version: u32,
    pub sites: Vec<String>,
    #[serde(rename = "interval_ns")]
    pub interval: Nanos,
    #[schemars(with = "serde_json::Value")]
    pub border: Arc<Border>,
    pub frozen: Option<AuditEntry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// The one that is being written or tried.
    pub plan: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Runs {
    pub runs: Vec<Run>,
}
