//! Jobs name a NIC's address by its index, so each NIC needs a routable RoCEv2 GID at the same one.

use weir_model::{finding::Check, settings::Setting};

use super::{
    complaints::{Complaint, Complaints},
    survey::Survey,
};

pub(super) fn check<'a>(survey: &Survey<'a>, complaints: &mut Complaints<'a>) {
    for nic in survey.ports().filter(|port| port.is_nic()) {
        let norm = match survey.norm(nic, Setting::GidIndex) {
            _ if nic.info.gids.is_empty() => Err("it does not show its GIDs"),
            norm => norm.ok_or("neither the intent nor similar NICs give an index"),
        };
        let Ok(norm) = norm.map_err(|why| complaints.unchecked(Check::GidIndex, why, nic)) else {
            continue;
        };
        if nic.info.routable_gids().any(|gid| gid.index.to_string() == norm.value) {
            continue;
        }
        let (summary, found, action) = match nic.info.routable_gids().next() {
            Some(gid) => (
                format!(
                    "The routable RoCEv2 GID is at index {}, and not {},",
                    gid.index, norm.value
                ),
                format!("{} is at index {}", gid.address, gid.index),
                format!(
                    "Leave NCCL_IB_GID_INDEX unset, or use index {} on this host. To move it back, remove the NIC's addresses and add them again",
                    gid.index
                ),
            ),
            None => (
                "There is no routable RoCEv2 GID".to_owned(),
                "it has only link-local or RoCEv1 GIDs".to_owned(),
                "Give the NIC its IP address".to_owned(),
            ),
        };
        let evidence = format!("{found}; {}", norm.describe());
        complaints.add(
            nic,
            Some(Setting::GidIndex),
            Complaint { check: Check::GidIndex, summary, evidence, action },
        );
    }
}
