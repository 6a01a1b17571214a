//! Traffic that shows a setting not to be in effect, whatever the configuration says.

use weir_model::{
    counters::Counter::{EcnMarkedPackets, QueueBytes, RdmaTxBytes, TxBytes},
    finding::{Check, Finding, Severity},
    settings::list,
    units::{BitRate, Bytes, PRIORITIES},
};

use super::{episodes::Episodes, graph::Graph};
use crate::fabric::Port;

/// Of a NIC's speed. Less may be only acknowledgements and CNPs.
const SENDING: f64 = 0.05;
/// Marks may be refreshed only every 10 s.
const UNMARKED_SECONDS: f64 = 30.0;

pub(super) fn find(graph: &Graph<'_>, episodes: &mut Episodes) -> Vec<Finding> {
    let nics = || graph.fabric.ports().filter(|port| port.device().is_host());
    let others_are_counted = nics().any(|nic| lossless_bytes(nic) > Some(0.0));
    let strays = nics()
        .filter_map(|nic| outside_the_class(nic, others_are_counted))
        .map(|finding| (finding, 0.0));
    let unmarked = graph
        .fabric
        .ports()
        .filter_map(|port| unmarked(graph, port))
        .map(|finding| (finding, UNMARKED_SECONDS));
    let lasting = |(finding, seconds): (Finding, f64)| {
        let episode = episodes.note(&finding.key, None);
        episode.report(finding, 0.0).filter(|_| episode.seconds() >= seconds)
    };
    strays.chain(unmarked).filter_map(lasting).collect()
}

fn lossless_bytes(nic: Port<'_>) -> Option<f64> {
    let priorities = nic.lossless_priorities().filter(|all| !all.is_empty())?;
    priorities.iter().map(|&priority| nic.rate(TxBytes.at(priority))).sum()
}

fn outside_the_class(nic: Port<'_>, others_are_counted: bool) -> Option<Finding> {
    let lossless = nic.lossless_priorities().filter(|all| !all.is_empty())?;
    let least = SENDING * nic.speed()?.0 as f64 / 8.0;
    let rdma = nic.rate(RdmaTxBytes.of_port()).filter(|&rdma| rdma >= least)?;
    let inside = lossless_bytes(nic);
    let mut lossy = (0..PRIORITIES as u8).filter(|priority| !lossless.contains(priority));
    let taken = lossy.find(|&priority| nic.rate(TxBytes.at(priority)) >= Some(rdma / 2.0));
    // A card that never fills in its priorities' counts is not sending outside them.
    let is_outside = match inside {
        Some(inside) => inside < rdma / 2.0 && (taken.is_some() || others_are_counted),
        None => taken.is_some(),
    };
    let bits = |bytes: f64| BitRate((8.0 * bytes) as u64);
    let priority = taken.map(|priority| format!(" in priority {priority},")).unwrap_or_default();
    is_outside.then(|| Finding {
        summary: format!("{} sends RDMA{priority} outside its lossless priorities {}", nic.name(), list(lossless)),
        action: "Check the job's traffic class (NCCL_IB_TC is 0 unless set), and the NIC's trust mode and DSCP map".to_owned(),
        evidence: vec![format!(
            "It sends {:#} of RDMA, and {} in lossless priorities",
            bits(rdma),
            inside.map_or("counts nothing".to_owned(), |bytes| format!("{:#}", bits(bytes)))
        )],
        affected: nic.ends().map(Port::name).collect(),
        ..nic.finding(Check::DscpMismatch, Severity::Warning)
    })
}

/// Beyond kmax every packet should be marked.
fn unmarked(graph: &Graph<'_>, port: Port<'_>) -> Option<Finding> {
    let (info, device) = port
        .info()
        .zip(port.device().description())
        .filter(|_| graph.flow(port).load > Some(0.5))?;
    let (kmax, depth) = info.lossless_bindings().find_map(|bound| {
        let kmax =
            device.ecn_profiles.get(&bound.profile).filter(|profile| profile.marking)?.curve.kmax?;
        let depth = Bytes(port.value(QueueBytes.at(bound.priority))?);
        (depth > kmax && port.rate(EcnMarkedPackets.at(bound.priority))? == 0.0)
            .then_some((kmax, depth))
    })?;
    Some(Finding {
        summary: format!("{} marks nothing, though its queue stands above kmax", port.name()),
        action: "Check that the ASIC took the profile, and that the NICs send their packets as ECN-capable".to_owned(),
        evidence: vec![format!("Its queue holds {depth:#}, and kmax is {kmax:#}")],
        affected: vec![port.name()],
        ..port.finding(Check::EcnNotInEffect, Severity::Warning)
    })
}
