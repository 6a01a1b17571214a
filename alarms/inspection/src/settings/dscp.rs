//! Whether RDMA's packets land in a lossless priority at every hop.

use weir_model::{
    finding::Check,
    reading::{PortInfo, Trust},
    settings::Setting,
};

use super::{
    commonest,
    complaints::{Complaint, Complaints},
    ends::disagreement,
    survey::{Survey, Surveyed},
};

/// The DSCP values that vendors' guides give for RoCE.
const CUSTOMARY_DSCP: [u8; 2] = [24, 26];

pub(super) fn check<'a>(survey: &Survey<'a>, complaints: &mut Complaints<'a>) {
    let typical = commonest(survey.ports().filter_map(traffic_class));
    for nic in survey
        .ports()
        .filter(|port| port.is_nic() && !complaints.mentions(port, Setting::PfcPriorities))
        .collect::<Vec<_>>()
    {
        let Some(complaint) = outside_the_class(nic, survey.far_end(nic)) else { continue };
        complaints.add(nic, Some(Setting::TrafficClass), complaint);
    }
    for link @ [near, far] in survey.links() {
        let is_explained = complaints.mentions(near, Setting::PfcPriorities)
            || complaints.mentions(far, Setting::TrafficClass);
        if is_explained || !near.is_lossless() {
            continue;
        }
        let (setting, action) = if near
            .info
            .trust
            .zip(far.info.trust)
            .is_some_and(|(ours, theirs)| ours != theirs)
        {
            (
                Setting::Trust,
                "Have both ends trust DSCP. A packet with no VLAN tag has no PCP, and so goes in a lossy priority",
            )
        } else if !maps_agree(
            near.info,
            far,
            traffic_class(far).or(typical).map(|class| class >> 2),
        ) {
            (
                Setting::LosslessDscp,
                "Map RDMA's DSCP to the same lossless priority at both ends, or a pause stops the wrong queue",
            )
        } else {
            continue;
        };
        let finding = disagreement(survey, link, (Check::DscpMismatch, setting), action);
        complaints.add_link(near.port, &[Setting::Trust, Setting::LosslessDscp], finding);
    }
}

/// What the NIC forces, or else what the intent says that jobs ask for.
fn traffic_class(port: &Surveyed<'_>) -> Option<u8> {
    let intended = || port.wanted.get(&Setting::TrafficClass)?.value.parse().ok();
    port.info.traffic_class.or_else(intended).filter(|_| port.is_nic())
}

/// Where RDMA's DSCP is not known, a NIC needs one that it shares with its switch, and two switches need all.
fn maps_agree(near: &PortInfo, far: &Surveyed<'_>, in_use: Option<u8>) -> bool {
    let Some((ours, theirs)) = near.lossless_dscp().zip(far.info.lossless_dscp()) else {
        return true;
    };
    let agrees = |&dscp: &u8| near.priority_of(dscp) == far.info.priority_of(dscp);
    match in_use {
        Some(dscp) => agrees(&dscp),
        None if far.is_nic() => ours.iter().any(agrees),
        None => ours == theirs && ours.iter().all(agrees),
    }
}

/// If the ends disagree about its DSCP, the fault is the link's.
fn outside_the_class(nic: &Surveyed<'_>, switch: Option<&Surveyed<'_>>) -> Option<Complaint> {
    let class = traffic_class(nic)?;
    let maps = [Some(nic), switch]
        .into_iter()
        .flatten()
        .filter(|end| end.is_lossless() && end.info.trust != Some(Trust::Pcp));
    let maps: Vec<Vec<u8>> = maps.filter_map(|end| end.info.lossless_dscp()).collect();
    let (dscp, is_lossless) = (class >> 2, |dscp: u8| maps.iter().any(|map| map.contains(&dscp)));
    let is_mixed_up = is_lossless(class) || CUSTOMARY_DSCP.contains(&class);
    if is_lossless(dscp) || (maps.is_empty() && !is_mixed_up) {
        return None;
    }
    let action = if is_mixed_up {
        format!(
            "This is probably DSCP {class} given as a traffic class: set the traffic class to {}",
            4 * class + 2
        )
    } else {
        "Set the traffic class to four times a lossless DSCP, plus 2".to_owned()
    };
    Some(Complaint {
        check: Check::DscpMismatch,
        summary: format!("RDMA is sent with DSCP {dscp}, which is not lossless,"),
        evidence: format!("traffic class {class} is DSCP {dscp}"),
        action,
    })
}
