//! RoCEv2 flows, as seen in packets.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::units::{BitRate, Timestamp};

/// One direction of one queue pair. From samples, its counts are estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenFlow {
    #[serde(flatten)]
    pub id: FlowId,
    pub dscp: u8,
    pub packets: u64,
    pub bytes: u64,
    pub ecn_marked_packets: u64,
    /// CNPs travel against the data, so these slow the queue pair at `destination`.
    pub cnps: u64,
    /// How many packets were looked at.
    pub samples: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    /// The mean from its first packet to its last. One packet gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_bps: Option<BitRate>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FlowId {
    /// Where it was seen: an interface, or an sFlow agent and its ifIndex.
    pub seen_at: String,
    pub source: IpAddr,
    pub destination: IpAddr,
    pub source_port: u16,
    pub destination_qp: u32,
}
