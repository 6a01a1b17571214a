//! RoCEv2 flows, marks, CNPs and PFC frames, from packets: a capture, a mirror port, or sFlow.

mod capture;
mod frame;
mod live;
mod sflow;
mod tally;
mod tunnels;

pub use self::{
    capture::read_capture,
    live::{Listener, Tap},
    sflow::add_datagram,
    tally::Tally,
};
