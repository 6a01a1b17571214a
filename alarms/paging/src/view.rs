//! One inspection, arranged for the questions that alarms ask of it.

use std::collections::{HashMap, HashSet};

use weir_model::{
    finding::{Check, CheckTag, Finding, Inspection, Severity},
    topology::{DeviceState, PortName, Topology},
};

/// No chain of causes is longer, unless it is a loop.
const MAX_CAUSES: usize = 8;

/// What an inspection does not say.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub topology: Option<&'a Topology>,
    /// The keys of the findings that are waived.
    pub waived: HashSet<String>,
    /// Devices that are neither read nor silent, since they have not been tried yet.
    pub untried: Vec<String>,
}

pub(crate) struct View<'a> {
    findings: HashMap<&'a str, &'a Finding>,
    /// For each root, the severity of its worst symptom.
    worst_symptoms: HashMap<&'a str, Severity>,
    unheard: HashSet<&'a str>,
    unchecked: HashSet<(Check, &'a str)>,
    surroundings: &'a Surroundings<'a>,
}

impl<'a> View<'a> {
    pub(crate) fn new(inspection: &'a Inspection, surroundings: &'a Surroundings<'a>) -> Self {
        let Inspection { findings, coverage, unchecked, .. } = inspection;
        let silent = coverage.silent.iter().map(|silent| &silent.name);
        let unchecked = unchecked
            .iter()
            .flat_map(|gap| gap.devices.iter().map(move |device| (gap.check, device.as_str())));
        let mut view = Self {
            findings: findings.iter().map(|finding| (finding.key.as_str(), finding)).collect(),
            worst_symptoms: HashMap::new(),
            unheard: silent.chain(&surroundings.untried).map(String::as_str).collect(),
            unchecked: unchecked.collect(),
            surroundings,
        };
        for symptom in findings.iter().filter(|finding| !surroundings.waived.contains(&finding.key))
        {
            if let Some(root) = view.root_of(symptom) {
                let worst = view.worst_symptoms.entry(&root.key).or_insert(symptom.severity);
                *worst = symptom.severity.max(*worst);
            }
        }
        view
    }

    pub(crate) fn add(&mut self, findings: &'a [Finding]) {
        self.findings.extend(findings.iter().map(|finding| (finding.key.as_str(), finding)));
    }

    pub(crate) fn finding(&self, key: &str) -> Option<&'a Finding> {
        self.findings.get(key).copied()
    }

    pub(crate) fn is_waived(&self, key: &str) -> bool {
        self.surroundings.waived.contains(key)
    }

    /// Whether that check could have found a fault on that device.
    pub(crate) fn was_checked(&self, check: Check, device: &str) -> bool {
        !self.is_unheard(device) && !self.unchecked.contains(&(check, device))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.findings.contains_key(key)
    }

    /// Returns `None` if it is no symptom of anything in this inspection.
    pub(crate) fn root_of(&self, finding: &Finding) -> Option<&'a Finding> {
        let cause_of =
            |finding: &Finding| self.findings.get(finding.caused_by.as_deref()?).copied();
        std::iter::successors(cause_of(finding), |cause| cause_of(cause))
            .take(MAX_CAUSES)
            .find(|cause| cause_of(cause).is_none())
    }

    /// A root pages in its symptoms' place, so it must reach whoever they would have.
    pub(crate) fn severity_of(&self, finding: &Finding) -> Severity {
        let worst = self.worst_symptoms.get(finding.key.as_str());
        worst.map_or(finding.severity, |&worst| worst.max(finding.severity))
    }

    /// Its device, and the one next to it, from which a device that is not read is seen.
    pub(crate) fn witnesses(&self, finding: &Finding) -> Vec<String> {
        if finding.check == Check::Unreachable {
            return vec![finding.device.clone()];
        }
        let nearest = finding.tree.first().map(|paused| &paused.port).or(finding.affected.first());
        let neighbour = self.peer(finding).or_else(|| nearest.cloned());
        let needs_two = finding.check.has(CheckTag::Link)
            || !finding.tree.is_empty()
            || matches!(finding.check, Check::PauseStorm | Check::SlowReceiver);
        let neighbour = neighbour.filter(|_| needs_two).map(|port| port.device);
        let both = [finding.device.clone()].into_iter().chain(neighbour);
        both.filter(|device| !self.is_unheard(device)).collect()
    }

    /// Splits one finding for many silent devices into what each would have had alone.
    pub(crate) fn parts_of_outage(&self, key: &str) -> impl Iterator<Item = Finding> {
        let outage = self.findings.get(key).filter(|finding| {
            finding.check == Check::Unreachable && !self.is_unheard(&finding.device)
        });
        outage.into_iter().flat_map(|Finding { check, severity, since, site, affected, .. }| {
            affected.iter().map(move |lost| Finding {
                site: site.clone(),
                ..Finding::new(*check, *severity, &lost.device, None, *since)
            })
        })
    }

    /// The findings that a group stands for.
    pub(crate) fn members_of(&self, group: &Finding) -> impl Iterator<Item = &'a Finding> {
        let all = group.is_group.then(|| self.findings.values().copied()).into_iter().flatten();
        all.filter(|member| member.caused_by.as_ref() == Some(&group.key))
    }

    pub(crate) fn is_unheard(&self, device: &str) -> bool {
        self.unheard.contains(device)
    }

    pub(crate) fn is_unchecked(&self, finding: &Finding) -> bool {
        self.unchecked.contains(&(finding.check, finding.device.as_str()))
    }

    /// Where work on either end of a link would cause this finding, the other end.
    pub(crate) fn far_end(&self, finding: &Finding) -> Option<PortName> {
        self.peer(finding).filter(|_| finding.check.has(CheckTag::Link))
    }

    /// Why a waiver or the topology excuses it.
    pub(crate) fn excuse(&self, finding: &Finding) -> Option<String> {
        if self.surroundings.waived.contains(&finding.key) {
            return Some("waived".to_owned());
        }
        let topology = self.surroundings.topology?;
        let far_end = self.far_end(finding).map(|port| port.device);
        [&finding.device].into_iter().chain(&far_end).find_map(|name| {
            match topology[topology.find_device(name)?].state {
                DeviceState::Active => None,
                DeviceState::Commissioning => Some(format!("{name} is being commissioned")),
                DeviceState::Maintenance => Some(format!("{name} is in maintenance")),
                DeviceState::Planned => Some(format!("{name} is only planned")),
            }
        })
    }

    fn peer(&self, finding: &Finding) -> Option<PortName> {
        let topology = self.surroundings.topology?;
        let port = topology.find_port(&finding.device, finding.port.as_deref()?)?;
        Some(topology.name_of(port.peer()))
    }
}
