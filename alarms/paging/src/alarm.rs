//! A finding that has lasted long enough to tell someone of.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Finding, Severity},
    units::Timestamp,
};

use crate::text::{cut, hash};

const MAX_AFFECTED: usize = 100;
const MAX_EVIDENCE: usize = 20;
const MAX_TEXT_BYTES: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alarm {
    /// Stands for the key, and is short enough to type.
    pub id: String,
    /// As last seen, and shortened. Its severity is the worst that the alarm has reached.
    #[serde(flatten)]
    pub finding: Finding,
    /// `affected` lists only the first of them.
    pub affected_ports: usize,
    /// The name of the server that opened it.
    pub source: String,
    #[schemars(with = "String")]
    pub opened: Timestamp,
    /// Whether the fault is still there is not known.
    pub stale: bool,
    /// Why it pages nobody.
    pub muted: Option<String>,
    pub acknowledged: Option<Acknowledgement>,
    /// The severity that each receiver was told of. Each of them is owed a resolve.
    pub paged: BTreeMap<String, Severity>,
    /// The devices that the fault was seen from. It is not over while one of them is silent.
    pub witnesses: BTreeSet<String>,
    /// It was found although its check could not cover the whole of its device.
    pub partly_checked: bool,
    /// For a wrong setting: the devices and ports that it stands for. Others get a page of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covers: Option<Arc<BTreeSet<String>>>,
    /// Its severity when it opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened_as: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub by: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub note: Option<String>,
    /// It lapses if the alarm gets worse than this.
    pub severity: Severity,
}

impl Alarm {
    pub const STATES: [&str; 5] = ["symptom", "muted", "acknowledged", "stale", "firing"];

    pub(crate) fn open(finding: &Finding, source: &str, now: Timestamp) -> Self {
        Self {
            id: hash(&finding.key, 8),
            finding: shortened(finding),
            affected_ports: finding.affected.len(),
            source: source.to_owned(),
            opened: now,
            stale: false,
            muted: None,
            acknowledged: None,
            paged: BTreeMap::new(),
            witnesses: BTreeSet::new(),
            partly_checked: false,
            covers: None,
            opened_as: None,
        }
    }

    /// Takes the new words and figures. What receivers know the alarm by stays as it is.
    pub(crate) fn update(&mut self, finding: &Finding) {
        let Finding { severity, since, .. } = self.finding;
        if self.paged.is_empty() && finding.left_to.is_some() {
            (self.finding.device, self.finding.port) =
                (finding.device.clone(), finding.port.clone());
        }
        let is_same_place =
            (&self.finding.device, &self.finding.port) == (&finding.device, &finding.port);
        self.finding = Finding {
            location: if is_same_place { finding } else { &self.finding }.location.clone(),
            severity,
            since: since.min(finding.since),
            device: std::mem::take(&mut self.finding.device),
            port: self.finding.port.take(),
            site: self.finding.site.take(),
            // A job that it has stopped is no longer running.
            jobs: if finding.jobs.is_empty() {
                std::mem::take(&mut self.finding.jobs)
            } else {
                shortened(finding).jobs
            },
            ..shortened(finding)
        };
        self.affected_ports = finding.affected.len();
    }

    /// `DEVICE` or `DEVICE:PORT`.
    pub fn place(&self) -> String {
        let Finding { device, port, .. } = &self.finding;
        port.as_ref().map_or_else(|| device.clone(), |port| format!("{device}:{port}"))
    }

    /// The first of `STATES` that holds.
    pub fn state(&self) -> &'static str {
        let (is_symptom, is_muted) = (self.finding.caused_by.is_some(), self.muted.is_some());
        let holds = [is_symptom, is_muted, self.acknowledged.is_some(), self.stale];
        Self::STATES[holds.iter().position(|&holds| holds).unwrap_or(holds.len())]
    }

    /// Its state in words, with who was paged.
    pub fn status(&self) -> String {
        let paged = Vec::from_iter(self.paged.keys().cloned()).join(", ");
        let parts = [
            self.stale.then(|| "stale".to_owned()),
            self.muted.as_ref().map(|why| format!("muted: {why}")),
            self.acknowledged.as_ref().map(|given| format!("acknowledged by {}", given.by)),
            (!paged.is_empty()).then(|| format!("routed to {paged}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() { "routed to nobody".to_owned() } else { parts.join("; ") }
    }

    /// Two servers that share a receiver do not close each other's alarms.
    pub(crate) fn identity(&self) -> String {
        format!("{}/{}", self.source, self.finding.key)
    }

    pub fn sort_worst_first(alarms: &mut [Self]) {
        alarms.sort_by_key(|alarm| {
            let gravity = (alarm.muted.is_none(), alarm.finding.severity, alarm.affected_ports);
            (std::cmp::Reverse(gravity), alarm.opened)
        });
    }
}

fn shortened(finding: &Finding) -> Finding {
    let evidence = finding.evidence.iter().take(MAX_EVIDENCE);
    Finding {
        key: finding.key.clone(),
        site: finding.site.clone(),
        location: finding.location.clone(),
        commands: finding.commands.clone(),
        summary: cut(&finding.summary, MAX_TEXT_BYTES),
        action: cut(&finding.action, MAX_TEXT_BYTES),
        evidence: evidence.map(|text| cut(text, MAX_TEXT_BYTES / 8)).collect(),
        affected: finding.affected.iter().take(MAX_AFFECTED).cloned().collect(),
        jobs: finding.jobs.iter().take(MAX_EVIDENCE).cloned().collect(),
        caused_by: finding.caused_by.clone(),
        left_to: finding.left_to.clone(),
        is_group: finding.is_group,
        expected_at: finding.expected_at,
        ..Finding::new(
            finding.check,
            finding.severity,
            &finding.device,
            finding.port.as_deref(),
            finding.since,
        )
    }
}
