//! The faults that can be repaired, and what the fabric shows of their links.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use weir_model::{
    counters::Counter,
    finding::{Check, Finding, Severity},
    plan::{Part, Target},
    reading::{Reading, Snapshot},
    topology::{DeviceState, PortId, Topology},
};

const ERRORS: [Counter; 4] =
    [Counter::RxCrcErrors, Counter::RxErrors, Counter::FecUncorrectable, Counter::LinkDowns];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Storm,
    NicLink,
    FabricLink,
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) check: Check,
    /// Such as `pause-storm at gpu001:eth0`.
    pub(super) reason: String,
    /// Whether it holds up other ports than its own.
    pub(super) has_spread: bool,
}

/// The repairable faults by link, which is named by its NIC or else by its first port. Of several on one link, the
/// gravest stands.
pub(super) fn find(topology: &Topology, findings: &[Finding]) -> BTreeMap<PortId, Fault> {
    use Check::*;
    let mut faults: BTreeMap<PortId, Fault> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| {
        finding.severity > Severity::Info && finding.until.is_none() && finding.left_to.is_none()
    }) {
        let Some(port) =
            finding.port.as_ref().and_then(|port| topology.locate(&finding.device, port))
        else {
            continue;
        };
        let link = link_of(topology, port);
        let kind = match (topology.is_nic(link), finding.check) {
            (true, PauseStorm) if port == link => Kind::Storm,
            // All the links of a dead switch are down, and none of them is to blame.
            (true, LinkDown) if finding.caused_by.is_none() => Kind::NicLink,
            (true, LinkFlap | CrcErrors | FecUncorrectable | FecForecast | OpticsForecast) => {
                Kind::NicLink
            }
            (false, LinkFlap | CrcErrors | FecUncorrectable) => Kind::FabricLink,
            _ => continue,
        };
        let is_active = [link, link.peer()]
            .iter()
            .all(|&end| topology.device_of(end).state == DeviceState::Active);
        if is_active && faults.get(&link).is_none_or(|known| kind < known.kind) {
            faults.insert(
                link,
                Fault {
                    kind,
                    check: finding.check,
                    has_spread: finding.affected.len() > 1,
                    reason: format!("{} at {}", finding.check, topology.name_of(port)),
                },
            );
        }
    }
    faults
}

pub(super) fn link_of(topology: &Topology, port: PortId) -> PortId {
    [port, port.peer()]
        .into_iter()
        .find(|&end| topology.is_nic(end))
        .unwrap_or(port.min(port.peer()))
}

/// The ports that this poll has read, from devices whose counters move.
pub(super) struct Ports<'a> {
    topology: &'a Topology,
    rows: HashMap<PortId, (&'a Reading, usize)>,
}

impl<'a> Ports<'a> {
    pub(super) fn new(
        topology: &'a Topology,
        snapshot: &'a Snapshot,
        findings: &[Finding],
    ) -> Self {
        let frozen = findings.iter().filter(|finding| {
            finding.check == Check::CountersFrozen && finding.severity > Severity::Info
        });
        let (frozen, mut rows) =
            (BTreeSet::from_iter(frozen.map(|finding| &finding.device)), HashMap::new());
        for reading in
            snapshot.readings.iter().filter(|reading| !frozen.contains(&reading.device.name))
        {
            let found = reading.device.ports.iter().enumerate().filter_map(|(row, info)| {
                Some((topology.find_described(&reading.device.name, info)?, (reading, row)))
            });
            rows.extend(found);
        }
        Self { topology, rows }
    }

    /// Its switch's end, or one of them, must have been read.
    pub(super) fn is_seen(&self, link: PortId) -> bool {
        self.switch_ends(link).next().is_some()
    }

    pub(super) fn is_up(&self, link: PortId) -> bool {
        let mut ends = [link, link.peer()]
            .into_iter()
            .filter_map(|end| self.rows.get(&end))
            .map(|(reading, row)| &reading.device.ports[*row]);
        self.is_seen(link) && ends.all(|info| info.up != Some(false) && info.enabled != Some(false))
    }

    /// All that both ends have counted.
    pub(super) fn errors(&self, link: PortId) -> [Option<u64>; 2] {
        [link, link.peer()].map(|end| {
            self.rows.get(&end).map(|(reading, row)| {
                ERRORS.iter().filter_map(|&counter| reading.counters.total(counter, *row)).sum()
            })
        })
    }

    /// Where the link can be shut.
    pub(super) fn switch_port(&self, link: PortId) -> Option<Target> {
        let (reading, row) = self
            .switch_ends(link)
            .find(|(reading, row)| reading.device.ports[*row].enabled == Some(true))?;
        Some(Target {
            device: reading.device.name.clone(),
            part: Part::Port(reading.device.ports[row].name.clone()),
        })
    }

    /// Both ends of each link that is not known to be up.
    pub(super) fn out(&self) -> BTreeSet<PortId> {
        self.topology.ports().filter(|&port| !self.is_up(port)).collect()
    }

    fn switch_ends(&self, link: PortId) -> impl Iterator<Item = (&'a Reading, usize)> {
        [link, link.peer()]
            .into_iter()
            .filter(|&end| !self.topology.is_nic(end))
            .filter_map(|end| self.rows.get(&end).copied())
    }
}
