//! Tells readings from what devices give when they have none.

use crate::units::BitRate;

/// Drivers give the top of a signed or unsigned number for a counter that they could not read.
/// A real count is there for one poll at most.
pub fn is_count(raw: &u64) -> bool {
    ![u64::MAX, i64::MAX as u64, u32::MAX.into()].contains(raw)
}

/// An unknown speed comes as 0, or as the top of 16 or 32 bits of Mb/s or of 32 bits of b/s.
pub fn is_port_speed(speed: &BitRate) -> bool {
    let mbps = speed.0 / 1_000_000;
    (1..=3_200_000).contains(&mbps) && ![4294, 4295, 65_535].contains(&mbps)
}

/// Whether it can be an MTU: from IPv4's least to more than any Ethernet ASIC takes.
pub fn is_mtu(bytes: &u32) -> bool {
    (68..=16_384).contains(bytes)
}
