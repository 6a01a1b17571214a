//! Polling switches on workers. The server keeps the schedule and the rates, so a switch can change hands at any poll.
//! Workers read `weir.yaml` themselves, and no secret crosses NATS.

mod reader;
mod worker;

use serde::{Deserialize, Serialize};
use weir_local::messages::Packed;
use weir_model::reading::Timestamp;

pub(crate) use self::reader::{Poll, Reader};
pub use self::worker::Shard;
use crate::{Endpoint, Member};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Request {
    version: u32,
    device: String,
    /// A worker whose configuration gives another would read the wrong switch.
    address: String,
    /// The server has no description from this worker.
    fresh: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Read {
        reading: Packed,
        epoch: Option<String>,
        /// When the request came and the reply left, by the worker's clock.
        span: [Timestamp; 2],
    },
    /// The device's fault, as far as the worker can tell.
    Failed(String),
    /// The worker's.
    Declined(String),
}

/// Nothing, for a device that only the server's own machine can read.
fn shared_address(member: &Member) -> Option<String> {
    matches!(member.endpoint, Endpoint::Gnmi { .. } | Endpoint::Snmp { .. })
        .then(|| member.endpoint.address())?
}
