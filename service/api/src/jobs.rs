//! Jobs and their steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::units::Nanos;

/// A job's id; or hosts and a time.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobQuery {
    pub id: Option<String>,
    /// A hostlist.
    pub hosts: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepRequest {
    pub job: String,
    /// A hostlist.
    pub hosts: String,
    pub step_ns: Nanos,
}
