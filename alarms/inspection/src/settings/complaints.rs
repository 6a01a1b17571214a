//! What is wrong with single ports. The same fault on many ports of a device is one finding.

use std::collections::{BTreeMap, HashSet};

use weir_model::{
    finding::{Check, Finding, Severity},
    settings::Setting,
};

use super::survey::Surveyed;
use crate::{fabric::Port, findings::Findings, words::LISTED};

#[derive(Default)]
pub(super) struct Complaints<'a> {
    findings: Findings,
    by_key: BTreeMap<String, Gathered<'a>>,
    /// By port: the settings that a finding already speaks of.
    mentioned: HashSet<(usize, Setting)>,
}

pub(super) struct Complaint {
    pub(super) check: Check,
    /// `on PORT` is put after it.
    pub(super) summary: String,
    pub(super) evidence: String,
    pub(super) action: String,
}

struct Gathered<'a> {
    first: Complaint,
    ports: Vec<Port<'a>>,
    evidence: Vec<String>,
}

impl<'a> Complaints<'a> {
    pub(super) fn add(
        &mut self,
        port: &Surveyed<'a>,
        setting: Option<Setting>,
        complaint: Complaint,
    ) {
        self.mentioned.extend(setting.map(|setting| (port.port.index, setting)));
        let mut key = format!("{}/{}", complaint.check, port.device.name);
        key.extend(
            setting
                .filter(|_| complaint.check == Check::ConfigDrift)
                .map(|setting| format!("/{setting}")),
        );
        let line = format!("{}: {}", port.info.name, complaint.evidence);
        let new = || Gathered { first: complaint, ports: Vec::new(), evidence: Vec::new() };
        let gathered = self.by_key.entry(key).or_insert_with(new);
        gathered.ports.push(port.port);
        gathered.evidence.extend((gathered.evidence.len() < LISTED).then_some(line));
    }

    /// Adds a finding of one link, which stands for both of its ends.
    pub(super) fn add_link(&mut self, port: Port<'a>, settings: &[Setting], finding: Finding) {
        self.mentioned.extend(
            port.ends().flat_map(|end| settings.iter().map(move |&setting| (end.index, setting))),
        );
        self.findings.add(finding);
    }

    pub(super) fn mentions(&self, port: &Surveyed<'a>, setting: Setting) -> bool {
        self.mentioned.contains(&(port.port.index, setting))
    }

    pub(super) fn unchecked(&mut self, check: Check, why: &'static str, port: &Surveyed<'a>) {
        self.findings.unchecked(check, why, &port.device.name);
    }

    pub(super) fn finish(mut self) -> Findings {
        for (key, Gathered { first, ports, evidence }) in self.by_key {
            let (blank, place) = match ports[..] {
                [port] => (port.finding(first.check, Severity::Warning), port.name().to_string()),
                _ => {
                    let device = ports[0].device();
                    (
                        device.finding(first.check, Severity::Warning),
                        format!("{} ports of {}", ports.len(), device.name()),
                    )
                }
            };
            self.findings.add(Finding {
                key,
                summary: format!("{} on {place}", first.summary),
                action: first.action,
                evidence,
                affected: ports.into_iter().map(Port::name).collect(),
                ..blank
            });
        }
        self.findings
    }
}
