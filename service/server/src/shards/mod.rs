//! Polling switches on workers. The server keeps the schedule and the rates, so a switch can change hands at any poll.
//! Workers read `weir.yaml` themselves, and no secret crosses NATS.

mod protocol;
mod reader;
mod worker;

pub(crate) use self::reader::{Poll, Reader};
pub use self::worker::Shard;
