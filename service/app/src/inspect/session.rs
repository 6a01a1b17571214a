//! One run: snapshots in, from wherever they come, and a report out.

use std::{collections::BTreeSet, sync::Arc};

use weir_api::Failure;
use weir_inspection::{
    Expected, Inspector,
    report::{Period, Report, Soak, Waivers, fold_names},
};
use weir_model::{
    finding::{Finding, Inspection},
    reading::Snapshot,
    selection::Selection,
    topology::{Device, DeviceKind, DeviceState, Topology},
    units::Nanos,
};

use super::naming::Names;
use crate::latest::Latest;

pub(super) struct Session {
    inspector: Inspector,
    pub(super) topology: Option<Arc<Topology>>,
    /// Everything that was read is inspected, since a cause may lie outside. This narrows the report.
    selection: Selection,
    /// The devices so far that fit the selection.
    devices: BTreeSet<String>,
    /// Those that are known, selected or not.
    pub(super) all_devices: BTreeSet<String>,
    names: Names,
    latest: Latest,
    period: Period,
    soak: Option<Soak>,
    pub(super) notes: Vec<String>,
}

impl Session {
    pub(super) fn new(expected: Expected, selection: Selection, soak: Option<Nanos>) -> Self {
        Self {
            topology: expected.topology.clone(),
            inspector: Inspector::new(expected),
            selection,
            devices: BTreeSet::new(),
            all_devices: BTreeSet::new(),
            names: Names::default(),
            latest: Latest::default(),
            period: Period::default(),
            soak: soak.map(Soak::new),
            notes: Vec::new(),
        }
    }

    /// Whether a soak has had its time.
    pub(super) fn is_over(&self) -> bool {
        self.soak.as_ref().is_some_and(Soak::is_over)
    }

    pub(super) fn add_recorded(&mut self, snapshot: Snapshot) {
        if self.is_over() {
            return;
        }
        let snapshot = self.named(snapshot);
        let read = snapshot.readings.iter().map(|reading| Device {
            site: reading.device.site.clone(),
            role: reading.device.role.clone(),
            ..Device::new(&reading.device.name, reading.device.kind)
        });
        let silent = snapshot.silent.iter().map(|silent| Device::new(&silent.name, silent.kind));
        for device in read.chain(silent) {
            let planned = self
                .topology
                .as_ref()
                .and_then(|topology| topology.find_device(&device.name).map(|id| &topology[id]));
            self.all_devices.insert(device.name.clone());
            if planned.into_iter().chain([&device]).any(|device| self.selection.matches(device)) {
                self.devices.insert(device.name);
            }
        }
        let whole = self.latest.complete(snapshot);
        self.inspect(&whole);
    }

    pub(super) fn named(&mut self, snapshot: Snapshot) -> Snapshot {
        self.names.apply(snapshot, self.topology.as_deref())
    }

    /// The report is to cover the devices of this snapshot.
    pub(super) fn expect(&mut self, snapshot: &Snapshot) {
        let read = snapshot.readings.iter().map(|reading| &reading.device.name);
        self.devices.extend(read.chain(snapshot.silent.iter().map(|silent| &silent.name)).cloned());
    }

    pub(super) fn add_inspection(&mut self, mut inspection: Inspection) {
        if !self.selection.is_everything() {
            self.narrow(&mut inspection);
        }
        self.period.add(&inspection);
    }

    pub(super) fn report(mut self, waivers: &Waivers) -> Result<Report, Failure> {
        let nothing = || Failure::incomplete("there are no readings from that time");
        let mut report = self.period.report().ok_or_else(nothing)?;
        if !self.selection.is_everything() && self.devices.is_empty() {
            return Err(Failure::usage(
                "no device that was read fits --site, --role and --devices",
            ));
        }
        self.notes.extend(self.absent_devices());
        report.waive(waivers);
        let is_chosen = |device: &str| self.devices.contains(device);
        report.soak = self.soak.map(|soak| soak.result(&report.findings, is_chosen));
        if !self.selection.is_everything() {
            let planned = self.topology.iter().flat_map(|topology| topology.devices());
            let planned = planned.filter(|(_, device)| device.state != DeviceState::Planned);
            self.all_devices.extend(planned.map(|(_, device)| device.name.clone()));
            report.not_selected = &self.all_devices - &self.devices;
        }
        (report.notes, report.devices) = (self.notes, self.devices);
        Ok(report)
    }

    pub(super) fn inspect(&mut self, snapshot: &Snapshot) {
        let inspection = self.inspector.inspect(snapshot);
        if let Some(soak) = &mut self.soak {
            soak.add(&self.inspector, snapshot, &inspection);
        }
        self.add_inspection(inspection);
    }

    /// A finding stays if it touches a chosen device, and so does its cause.
    fn narrow(&self, inspection: &mut Inspection) {
        let Inspection { findings, coverage, unchecked, .. } = inspection;
        let is_chosen = |device: &String| self.devices.contains(device);
        let touches = |finding: &Finding| {
            is_chosen(&finding.device)
                || finding.affected.iter().any(|port| is_chosen(&port.device))
        };
        let touching = findings.iter().filter(|finding| touches(finding));
        let causes: BTreeSet<String> =
            touching.filter_map(|found| found.caused_by.clone()).collect();
        findings.retain(|finding| touches(finding) || causes.contains(&finding.key));
        coverage.silent.retain(|silent| is_chosen(&silent.name));
        coverage.expected = self.devices.len();
        coverage.checked = coverage.expected.saturating_sub(coverage.silent.len());
        unchecked.iter_mut().for_each(|unchecked| unchecked.devices.retain(is_chosen));
        unchecked.retain(|unchecked| !unchecked.devices.is_empty());
    }

    /// Those that were asked for by name, and the topology's switches. Hosts often have no agent.
    fn absent_devices(&self) -> Option<String> {
        let planned = self.topology.iter().flat_map(|topology| topology.devices());
        let switches = planned.map(|(_, device)| device).filter(|device| {
            device.kind == DeviceKind::Switch
                && device.state != DeviceState::Planned
                && self.selection.matches(device)
        });
        let wanted = switches.map(|device| &device.name).chain(&self.selection.names);
        let absent = fold_names(wanted.filter(|name| !self.devices.contains(*name)));
        (!absent.is_empty() && !self.devices.is_empty())
            .then(|| format!("this run had no source of readings for {absent}"))
    }
}
