//! The reports that a server makes: on a schedule, or on request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::units::{Nanos, Timestamp};

use crate::fabric::DeviceFilter;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TuningRequest {
    /// A workload file's text. Without it, the workload is learnt from counters.
    pub workload: Option<String>,
    /// These are as for `weir tune`.
    pub goal: Option<String>,
    pub evaluations: Option<u32>,
    pub for_ns: Option<Nanos>,
    pub only: DeviceFilter,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InspectionRequest {
    /// Soak for this long, and give each link pass, fail or unknown.
    pub for_ns: Option<Nanos>,
    pub only: DeviceFilter,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReportRow {
    pub id: String,
    pub kind: ReportKind,
    pub state: ReportState,
    /// Its headline, why there is none, or what is being done now.
    pub headline: String,
    /// While it runs: the share of its present stage that is done.
    pub share: Option<f64>,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// Who asked for it, or the schedule's name.
    pub by: String,
    /// The devices that it was narrowed to.
    pub only: DeviceFilter,
    /// Where to get each of its files, from the server's URL. Only a winner has `params.yaml`.
    pub files: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ReportKind {
    Tuning,
    Inspection,
    Scheduled,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReportState {
    Running,
    Done,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReportFileParams {
    pub id: String,
    pub file: String,
}
