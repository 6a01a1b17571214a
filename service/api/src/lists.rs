//! Long lists, which are filtered, sorted and paged on the server.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Check, Severity},
    topology::{DeviceKind, PortName},
    units::{BitRate, Nanos, Timestamp},
};
use weir_rollout::Status;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListParams {
    /// Words that a row's text must all hold.
    pub filter: String,
    /// A field of the rows. Those that lack it come last. Without it, the worst or the latest come first.
    pub sort: Option<String>,
    pub descending: bool,
    pub offset: usize,
    /// 100, if it is left out, and at most 1,000.
    pub limit: Option<usize>,
    /// For alarms, links and jobs: those of this device.
    pub device: Option<String>,
    /// For alarms, with `device`: those of this port's link.
    pub port: Option<String>,
    /// For alarms and links: those of the job with this id.
    pub job: Option<String>,
    /// For alarms: the symptoms of the one with this id.
    pub cause: Option<String>,
    /// For alarms: those that have ended, in place of the open ones.
    pub resolved: bool,
    /// For jobs and reports: this one. For the audit trail and a diff: this plan's.
    pub id: Option<String>,
    /// For a search: what to find.
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListOf{T}")]
pub struct Listing<T> {
    /// How many rows there are, and how many of them pass the filter.
    pub total: usize,
    pub matching: usize,
    pub rows: Vec<T>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct DeviceRow {
    pub name: String,
    pub kind: DeviceKind,
    pub role: Option<String>,
    pub site: Option<String>,
    pub rack: Option<String>,
    pub reading: Freshness,
    /// The age of its last reading, unless that is fresh.
    pub age_ns: Option<Nanos>,
    /// Why it was not read.
    pub error: Option<String>,
    /// The worst that is on it or on one of its links.
    pub alarm: Option<AlarmMark>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Freshness {
    Fresh,
    /// The topology has it, and this server is not set to read it.
    NotWatched,
    /// Its last reading is from over one and a half intervals ago, and its poll has not failed yet.
    Old,
    NotRead,
}

/// Enough of an alarm to show it beside something else.
#[derive(Clone, Serialize, JsonSchema)]
pub struct AlarmMark {
    pub id: String,
    pub check: Check,
    pub severity: Severity,
}

/// Each figure is that of the worse end, and is absent if neither end gives it freshly.
#[derive(Serialize, JsonSchema)]
pub struct LinkRow {
    pub a: PortName,
    /// Absent for a port whose cable is not known.
    pub b: Option<PortName>,
    pub cable: Option<String>,
    pub speed_bps: Option<BitRate>,
    /// `up`, `down`, or `unknown`.
    pub state: &'static str,
    #[serde(flatten)]
    pub figures: LinkFigures,
    /// An end whose figures are left out, since they are old or were not read.
    pub unread: Option<UnreadEnd>,
    pub alarm: Option<AlarmMark>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct LinkFigures {
    /// These two are shares, and the rest events in a second.
    pub load: Option<f32>,
    pub paused: Option<f32>,
    pub pause_frames: Option<f32>,
    pub marks: Option<f32>,
    /// Errors or drops.
    pub errors: Option<f32>,
}

#[derive(Serialize, JsonSchema)]
pub struct UnreadEnd {
    pub device: String,
    pub age_ns: Option<Nanos>,
}

#[derive(Serialize, JsonSchema)]
pub struct AlarmRow {
    pub id: String,
    pub severity: Severity,
    pub check: Check,
    pub device: String,
    pub port: Option<String>,
    /// `DEVICE` or `DEVICE:PORT`.
    pub place: String,
    pub is_group: bool,
    pub rack: Option<String>,
    pub summary: String,
    /// `firing`, `acknowledged`, `muted`, `stale`, `symptom` or `resolved`.
    pub state: &'static str,
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "Option<String>")]
    pub resolved: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub struct SilenceRow {
    pub id: u32,
    pub covers: String,
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    pub by: String,
    pub reason: Option<String>,
}

/// One run of a job.
#[derive(Serialize, JsonSchema)]
pub struct JobRow {
    pub id: String,
    pub name: String,
    pub user: Option<String>,
    /// A hostlist. It is cut short unless the job was asked for by its id.
    pub hosts: String,
    pub host_count: usize,
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[schemars(with = "Option<String>")]
    pub end: Option<Timestamp>,
    /// `running`, `ended`, or the scheduler's word for how it ended.
    pub state: String,
    /// The worst open alarm that hits it.
    pub alarm: Option<AlarmMark>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct PlanRow {
    pub id: String,
    pub status: Status,
    /// When it came to that status.
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub author: String,
    /// The settings that it changes, or its one change.
    pub what: String,
    pub changes: usize,
    pub devices: usize,
}

/// Devices and ports that change alike.
#[derive(Serialize, JsonSchema)]
pub struct DiffRow {
    /// A hostlist.
    pub devices: String,
    /// Their ports, profiles or destinations.
    pub parts: String,
    pub lines: Vec<DiffLine>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct DiffLine {
    pub setting: String,
    pub old: String,
    pub new: String,
    pub state: String,
    pub note: Option<String>,
}

/// Checks that can say nothing of some devices.
#[derive(Serialize, JsonSchema)]
pub struct UncheckedRow {
    pub checks: String,
    pub why: String,
    /// A hostlist, which may be cut short.
    pub devices: String,
}

#[derive(Serialize, JsonSchema)]
pub struct SearchRow {
    /// `device`, `port`, `job`, `alarm`, `plan` or `report`.
    pub kind: &'static str,
    /// The name of a device or a port's device, or else an id.
    pub id: String,
    pub port: Option<String>,
    pub detail: String,
}
