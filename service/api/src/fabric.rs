//! The devices, their readings and their history.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_inspection::report::Waivers;
use weir_model::{
    ecn::CurveBounds,
    finding::Coverage,
    history::{Query, parse_time},
    hostlist::{Hostlist, compress},
    input::Invalid,
    knobs::Knob,
    load::{Order, PortLoad},
    plan::Change,
    rates::Rates,
    reading::Snapshot,
    selection::Selection,
    tested::TestedRanges,
    units::Timestamp,
};

/// Which devices a request is about. Sites and roles are lists with commas, and devices a hostlist.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct DeviceFilter {
    pub site: Option<String>,
    pub role: Option<String>,
    pub devices: Option<String>,
}

impl DeviceFilter {
    pub fn selection(&self) -> Result<Selection, Invalid> {
        let list = |text: &Option<String>| {
            text.iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()
        };
        let names = self.devices.as_deref().map(str::parse).transpose()?;
        Ok(Selection {
            sites: list(&self.site),
            roles: list(&self.role),
            kind: None,
            names: names.into_iter().flat_map(|Hostlist(names)| names).collect(),
        })
    }

    pub fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { devices: Some(compress(&Vec::from_iter(names))), ..Self::default() }
    }

    pub fn is_given(&self) -> bool {
        self.site.is_some() || self.role.is_some() || self.devices.is_some()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PortsParams {
    #[serde(flatten)]
    pub devices: DeviceFilter,
    #[serde(default)]
    pub order: Order,
    /// 100, if it is left out.
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WorstPorts {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub coverage: Coverage,
    pub ports: Vec<PortLoad>,
}

impl WorstPorts {
    pub fn new(snapshot: &Snapshot, rates: &[Rates], params: &PortsParams) -> Self {
        let mut ports: Vec<PortLoad> = rates.iter().flat_map(Rates::loads).collect();
        params.order.sort(&mut ports);
        ports.truncate(params.limit.unwrap_or(100));
        Self { time: snapshot.time, coverage: Coverage::of(snapshot), ports }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TimeRange {
    /// RFC 3339, or such as `2h ago`. An hour ago, if it is left out.
    pub since: Option<String>,
    pub until: Option<String>,
}

impl TimeRange {
    /// A query for every device.
    pub fn query(&self, now: Timestamp) -> Result<Query, Invalid> {
        let since = parse_time(self.since.as_deref().unwrap_or("1h ago"), now)?;
        let until = parse_time(self.until.as_deref().unwrap_or("now"), now)?;
        Ok(Query { since, until, devices: [].into(), ports: [].into() })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HistoryParams {
    #[serde(flatten)]
    pub range: TimeRange,
    /// A hostlist.
    pub devices: Option<String>,
    /// Each as DEVICE:PORT, with commas between.
    pub ports: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SeriesParams {
    #[serde(flatten)]
    pub range: TimeRange,
    pub device: String,
    pub port: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Series {
    pub points: Vec<SeriesPoint>,
    /// The damaged files that may have held more.
    pub damaged: BTreeSet<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SeriesPoint {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub rates: Option<PortLoad>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MetricsParams {
    /// One share of the series, as `2/8`.
    pub part: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ScrapeTarget {
    pub targets: [String; 1],
    pub labels: BTreeMap<&'static str, String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerStatus {
    pub version: String,
    pub coverage: Coverage,
    pub history: Option<weir_model::history::Health>,
    pub paging: Value,
    pub peers: Vec<PeerStatus>,
    /// Each worker that holds a lease, with how many devices it was the last to read.
    pub workers: Option<BTreeMap<String, usize>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PeerStatus {
    /// Its sites, with commas between.
    pub site: String,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopologyFile {
    pub yaml: String,
}

/// What a command must keep to, whether the configuration is here or on a server.
#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub waivers: Waivers,
    pub knob_bounds: BTreeMap<Knob, RangeInclusive<u32>>,
    pub curve_bounds: CurveBounds,
    pub tested: TestedRanges,
}
weir_model::schema_as!(Rules, {"type": "object"});

/// How the devices should be set, for a client that inspects their readings.
#[derive(Serialize, Deserialize)]
pub struct Intended {
    /// The intent file's name and text.
    pub intent: Option<[String; 2]>,
    pub applied: Vec<Change>,
    pub changing: BTreeSet<String>,
}
weir_model::schema_as!(Intended, {"type": "object"});

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReportParams {
    pub schedule: String,
    /// Such as `2027-01-04T070000Z.html`.
    pub file: String,
}
