//! Alarms, acknowledgements and silences.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Check, Severity},
    units::{Nanos, Timestamp},
};
use weir_paging::{Alarm, Silence};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AlarmList {
    /// Worst first.
    pub alarms: Vec<Alarm>,
    pub silences: Vec<Silence>,
    /// If no server is running, these are the alarms that the last one left.
    pub live: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AckRequest {
    /// Ids or keys.
    pub alarms: Vec<String>,
    pub note: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SilenceRequest {
    pub alarms: Vec<String>,
    pub checks: Vec<Check>,
    pub sites: Vec<String>,
    /// A hostlist.
    pub devices: Option<String>,
    pub ports: Vec<String>,
    /// Needed if nothing else is given, so that nobody silences everything by accident.
    pub all: bool,
    #[schemars(with = "Option<String>")]
    pub from: Option<Timestamp>,
    #[serde(rename = "for_ns")]
    pub lasts: Nanos,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestRequest {
    /// All, if empty.
    pub receivers: Vec<String>,
    pub severity: Option<Severity>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TestResults {
    pub receivers: Vec<TestResult>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub name: String,
    pub kind: String,
    /// Absent if it accepted the test.
    pub error: Option<String>,
}
