//! The fabric, or one thing in it, as the console shows it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_inspection::report::PauseTree;
use weir_model::{
    load::PortLoad,
    topology::PortName,
    units::{Nanos, Timestamp},
};
use weir_paging::{Alarm, AlarmEvent};
use weir_rollout::{AuditEntry, Measurement, PlanOrigin};

use crate::{
    Role,
    lists::{AlarmMark, AlarmRow, DeviceRow, LinkRow, PlanRow, UncheckedRow},
};

#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// Whether the server has `tokens`.
    pub needs_token: bool,
    /// These two are absent if the request may not read.
    pub name: Option<String>,
    pub role: Option<Role>,
    /// Why it may not.
    pub refusal: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub server: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub interval_ns: Nanos,
    /// The time since the last inspection ended. Absent before the first.
    pub inspection_age_ns: Option<Nanos>,
    pub switches: usize,
    pub hosts: usize,
    pub nics: usize,
    pub links: usize,
    /// Devices, by how fresh their readings are.
    pub fresh: usize,
    pub old: usize,
    pub not_read: usize,
    pub not_watched: usize,
    /// The age of the oldest last reading, of the devices that are old or not read.
    pub oldest_ns: Option<Nanos>,
    /// Open alarms that are no symptoms. The first three leave out the muted ones.
    pub critical: usize,
    pub warning: usize,
    pub info: usize,
    pub muted: usize,
    /// Warnings that have not lasted long enough to be alarms.
    pub pending: usize,
    /// How many kinds of check cannot be made on some device.
    pub checks_not_made: usize,
    pub running_jobs: usize,
    pub frozen: Option<AuditEntry>,
    pub has_receivers: bool,
    /// Whether the configuration has `write`.
    pub may_write: bool,
    /// What is wrong with the server itself.
    pub troubles: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeviceParams {
    pub device: String,
}

#[derive(Serialize, JsonSchema)]
pub struct DeviceView {
    #[serde(flatten)]
    pub row: DeviceRow,
    /// Its address, vendor, firmware and labels, each with a label.
    pub facts: Vec<[String; 2]>,
    /// The parts of it that could not be read.
    pub unavailable: Vec<String>,
    pub unchecked: Vec<UncheckedRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct LinkView {
    #[serde(flatten)]
    pub row: LinkRow,
    /// The one that was asked for is first.
    pub ends: Vec<EndView>,
}

#[derive(Serialize, JsonSchema)]
pub struct EndView {
    pub device: DeviceRow,
    pub port: String,
    pub rates: Option<PortLoad>,
    /// Its settings, each with a label.
    pub facts: Vec<[String; 2]>,
}

#[derive(Serialize, JsonSchema)]
pub struct AlarmView {
    #[serde(flatten)]
    pub row: AlarmRow,
    pub alarm: Alarm,
    /// Who was told, and who has acknowledged it.
    pub status: String,
    pub far_end: Option<PortName>,
    /// The alarm that this one is a symptom of.
    pub cause: Option<AlarmMark>,
    /// The ports that it affects, as hostlists.
    pub affected: Vec<String>,
    /// The id and the label of each job that it hit.
    pub jobs: Vec<[String; 2]>,
    /// Only while the pauses last.
    pub tree: Option<PauseTree>,
    pub timeline: Vec<AlarmEvent>,
}

#[derive(Serialize, JsonSchema)]
pub struct PlanView {
    #[serde(flatten)]
    pub row: PlanRow,
    pub reasons: Vec<String>,
    /// How many changes are in each state.
    pub states: BTreeMap<String, usize>,
    pub waves: usize,
    pub needs_approval: bool,
    /// Why it could never be applied, if it could not.
    pub objection: Option<String>,
    /// Whether it can be applied as a trial.
    pub can_be_tried: bool,
    /// The last lines of its latest apply, trial or rollback, since this server started.
    pub progress: Vec<String>,
    /// Whether that did not go through.
    pub has_failed: bool,
    pub origin: Option<PlanOrigin>,
    pub measurements: Vec<MeasurementView>,
}

#[derive(Serialize, JsonSchema)]
pub struct MeasurementView {
    #[serde(flatten)]
    pub measurement: Measurement,
    /// Each figure's name, its values before and after, their change, and what was predicted.
    pub rows: Vec<[String; 5]>,
    pub remark: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Chart {
    #[schemars(with = "String")]
    pub start: Timestamp,
    pub step_ns: Nanos,
    /// For the port, and then for its far end: each rate's mean in each step. It is null where nothing was measured.
    pub ends: Vec<BTreeMap<&'static str, Vec<Option<f32>>>>,
    pub marks: Vec<ChartMark>,
    /// Whether damaged files may have held more.
    pub is_damaged: bool,
}

/// A plan that was applied or undone, or an alarm that opened on the link.
#[derive(Serialize, JsonSchema)]
pub struct ChartMark {
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// `plan` or `alarm`.
    pub kind: &'static str,
    pub id: String,
    pub what: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MapParams {
    /// `load`, `paused`, `pause_frames`, `marks` or `errors`. `paused`, if it is left out.
    pub figure: Option<String>,
    /// The `layout_id` of an earlier answer. If it still holds, the layout is left out.
    pub layout: Option<String>,
    /// What `chosen` is to have: a device, or the hosts of a job.
    pub device: Option<String>,
    pub job: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Map {
    pub layout_id: String,
    pub layout: Option<MapLayout>,
    /// For each link: the figure to two digits, or null if it is unknown.
    pub values: Vec<Option<f32>>,
    /// Places in the layout's `links`, and for the next two in its `devices`.
    pub down: Vec<usize>,
    pub unread: Vec<u32>,
    pub chosen: Vec<u32>,
    /// Worst first: a device's place, perhaps a link's, and whether the alarm is critical.
    pub alarms: Vec<(u32, Option<usize>, bool)>,
}

#[derive(Hash, Serialize, JsonSchema)]
pub struct MapLayout {
    /// Each has a name, a site, and a tier: 0 for a host, 1 for a leaf, and so on.
    pub devices: Vec<(String, Option<String>, u32)>,
    /// Each has two ends, as a place in `devices` and a port.
    pub links: Vec<[(u32, String); 2]>,
}
