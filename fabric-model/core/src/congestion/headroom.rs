//! The buffer that a lossless port needs for what still arrives after it sends a pause.

use crate::units::{BitRate, Bytes, Nanos};

/// A pause quantum is the time of 512 bits.
pub const QUANTUM: Bytes = Bytes(64);
/// A slot of pulsed PFC is the time of this: a thirty-second of the longest pause.
pub const PULSE: Bytes = Bytes(2048 * QUANTUM.0);

/// The least that physics allows: the cable's round trip, the frame that delays the pause, the
/// frame that the peer has begun, and the frame that crossed the threshold.
pub fn minimum(speed: BitRate, delay: Nanos, frame: Bytes) -> Bytes {
    Bytes(2 * speed.bytes_in(delay).0 + 3 * frame.0)
}

/// The minimum, plus the time that a peer may take to obey.
pub fn recommended(speed: BitRate, delay: Nanos, frame: Bytes) -> Bytes {
    Bytes(minimum(speed, delay, frame).0 + peer_response(speed).0)
}

/// The whole buffer with which pulsed PFC keeps a link full: a round trip, and a few slots.
pub fn pulsed(speed: BitRate, delay: Nanos) -> Bytes {
    Bytes(2 * speed.bytes_in(delay).0 + 4 * PULSE.0)
}

/// The quanta are those of SONiC's headroom calculation (sonic-swss, `cfgmgr/buffer_headroom_mellanox.lua`).
pub(crate) fn peer_response(speed: BitRate) -> Bytes {
    let quanta = match speed.0 / BitRate::gbps(1).0 {
        0..=100 => 394,
        101..=200 => 453,
        _ => 905,
    };
    Bytes(quanta * QUANTUM.0)
}
