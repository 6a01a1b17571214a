//! The buffer that a lossless port needs for what still arrives after it sends a pause.

use crate::units::{BitRate, Bytes, Nanos};

/// A pause quantum is the time of 512 bits.
pub const QUANTUM: Bytes = Bytes(64);

/// The least that physics allows: the cable's round trip, the frame that delays the pause, the
/// frame that the peer has begun, and the frame that crossed the threshold.
pub fn minimum(speed: BitRate, delay: Nanos, frame: Bytes) -> Bytes {
    Bytes(2 * speed.bytes_in(delay).0 + 3 * frame.0)
}

/// The minimum, plus the time that a peer may take to obey. The quanta are those of SONiC's
/// headroom calculation (sonic-swss, `cfgmgr/buffer_headroom_mellanox.lua`).
pub fn recommended(speed: BitRate, delay: Nanos, frame: Bytes) -> Bytes {
    let response_quanta = match speed.0 / BitRate::gbps(1).0 {
        0..=100 => 394,
        101..=200 => 453,
        _ => 905,
    };
    Bytes(minimum(speed, delay, frame).0 + response_quanta * QUANTUM.0)
}
