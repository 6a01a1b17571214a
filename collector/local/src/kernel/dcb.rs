//! PFC and DSCP settings, by DCB netlink (`include/uapi/linux/dcbnl.h`).
//!
//! Its pause counters are not read: on mlx5 they are only a cache of the driver's statistics.

use std::io;

use netlink_sys::protocols::NETLINK_ROUTE;
use weir_model::{
    reading::{PortInfo, Trust},
    units::Millimetres,
};

use super::{
    field,
    netlink::{self, find, find_all},
};

const RTM_GETDCB: u16 = 78;
const IEEE_GET: u8 = 21;
const IFNAME: u16 = 1;
const IEEE: u16 = 13;
const PFC: u16 = 2;
const APP_TABLE: u16 = 3;
const APP: u16 = 1;
const DSCP_SELECTOR: u8 = 5;

pub(super) fn read(interface: &str, port: &mut PortInfo) -> io::Result<()> {
    let request = [vec![0, IEEE_GET, 0, 0], netlink::text_attribute(IFNAME, interface)].concat();
    netlink::request(NETLINK_ROUTE, RTM_GETDCB, &request).map(|reply| parse(&reply, port))
}

/// Takes what it can from the payload of a reply to `IEEE_GET`.
pub fn parse(reply: &[u8], port: &mut PortInfo) {
    let Some(ieee) = reply.get(4..).and_then(|attributes| find(attributes, IEEE)) else { return };
    let is_mlx5 = port.driver.as_deref() == Some("mlx5_core");
    if let Some([_, enabled, _, _, delay @ ..]) = find(ieee, PFC).and_then(|pfc| field::<6>(pfc, 0))
    {
        port.pfc_priorities =
            Some((0..8).filter(|priority| enabled >> priority & 1 == 1).collect());
        // The standard has bits here, and mlx5 has the cable's metres.
        let metres = Some(u16::from_ne_bytes(delay)).filter(|&metres| is_mlx5 && metres > 0);
        port.cable_length = metres.map(|metres| Millimetres(1000 * u64::from(metres)));
    }
    let Some(table) = find(ieee, APP_TABLE) else { return };
    let mut priorities = ['-'; 64];
    for [selector, priority, dscp @ ..] in
        find_all(table, APP).filter_map(|entry| field::<4>(entry, 0))
    {
        let slot = priorities
            .get_mut(usize::from(u16::from_ne_bytes(dscp)))
            .filter(|_| selector == DSCP_SELECTOR);
        if let Some((slot, digit)) = slot.zip(char::from_digit(priority.into(), 8)) {
            *slot = digit;
        }
    }
    // Linux has no setting for trust: the first DSCP entry switches it.
    let trusts_dscp = priorities != ['-'; 64];
    port.trust = Some(if trusts_dscp { Trust::Dscp } else { Trust::Pcp });
    port.dscp_priorities = trusts_dscp.then(|| priorities.iter().collect());
}
