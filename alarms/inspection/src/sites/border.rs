//! What one server tells the others after each inspection.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Finding, Severity},
    load::PortLoad,
    reading::{Description, PortInfo, Snapshot},
    topology::{PortId, Topology},
};

use crate::blame::CAUSES_OF_RETRANSMITS;

const MAX_CAUSES: usize = 200;
const MAX_AFFECTED: usize = 256;
const MAX_BUSY: usize = 1024;
/// A port that is less full than this, and does not mark, congests nobody.
const BUSY: f64 = 0.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Border {
    /// Its switches that have long-haul links, each with only what the far ends must agree with.
    pub ends: Vec<Arc<Description>>,
    /// The faults that may show at other sites, worst first.
    pub causes: Vec<Cause>,
    /// The switch ports at which a long link's congestion may begin.
    pub busy: Vec<PortLoad>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// Of what it affects, only the ports of switches that have long-haul links.
    pub finding: Finding,
    /// The site whose server pages for it, and then each that has passed it on. None takes it back.
    pub via: Vec<String>,
}

impl Border {
    /// `via` gives that of each finding, unless it is not to be passed on.
    pub(super) fn new(
        topology: &Topology,
        snapshot: &Snapshot,
        findings: &[Finding],
        via: impl Fn(&Finding) -> Option<Vec<String>>,
        loads: impl Iterator<Item = PortLoad>,
    ) -> Self {
        let mut long_links: BTreeMap<&str, Vec<PortId>> = BTreeMap::new();
        for port in topology.ports().filter(|&port| topology.link_of(port).long_haul) {
            long_links.entry(&topology.device_of(port).name).or_default().push(port);
        }
        let is_at_border = |device: &str| long_links.contains_key(device);
        let ends = snapshot.readings.iter().filter_map(|reading| {
            let ports = long_links.get(reading.device.name.as_str())?;
            let facing =
                topology.described(&reading.device).filter(|(port, _)| ports.contains(port));
            Some(Arc::new(Description {
                vendor: reading.device.vendor.clone(),
                ports: facing.map(|(_, info)| of_the_link(info)).collect(),
                ..Description::new(&reading.device.name, reading.device.kind)
            }))
        });
        let causes = findings
            .iter()
            .filter(|found| found.severity > Severity::Info && found.caused_by.is_none())
            .filter_map(|found| {
                let affected = found.affected.iter().filter(|port| is_at_border(&port.device));
                let affected: Vec<_> = affected.take(MAX_AFFECTED).cloned().collect();
                let may_show = is_at_border(&found.device)
                    || !affected.is_empty()
                    || CAUSES_OF_RETRANSMITS.contains(&found.check);
                let via = via(found).filter(|_| may_show)?;
                Some(Cause {
                    finding: Finding { affected, tree: Vec::new(), ..found.clone() },
                    via,
                })
            });
        let mut busy: Vec<PortLoad> =
            loads.filter(|port| port.marks > Some(0.0) || port.load > Some(BUSY)).collect();
        busy.sort_by(|a, b| {
            [b.marks, b.load].partial_cmp(&[a.marks, a.load]).unwrap_or(std::cmp::Ordering::Equal)
        });
        busy.truncate(MAX_BUSY);
        Self { ends: ends.collect(), causes: causes.take(MAX_CAUSES).collect(), busy }
    }
}

fn of_the_link(info: &PortInfo) -> PortInfo {
    let PortInfo {
        name,
        alias,
        up,
        enabled,
        speed,
        mtu,
        fec,
        pfc_priorities,
        trust,
        dscp_priorities,
        ..
    } = info.clone();
    PortInfo {
        name,
        alias,
        up,
        enabled,
        speed,
        mtu,
        fec,
        pfc_priorities,
        trust,
        dscp_priorities,
        ..PortInfo::default()
    }
}
