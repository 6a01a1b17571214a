//! PFC and DSCP settings, and the rate of a traffic class, by DCB netlink (`include/uapi/linux/dcbnl.h`).
//!
//! Its pause counters are not read: on mlx5 they are only a cache of the driver's statistics.

use std::io;

use netlink_sys::protocols::NETLINK_ROUTE;
use weir_model::{
    reading::{PortInfo, Trust},
    units::{Millimetres, ROCE_PRIORITY},
};

use super::{
    field,
    netlink::{self, find, find_all},
};

const RTM_GETDCB: u16 = 78;
const IEEE_GET: u8 = 21;
const RTM_SETDCB: u16 = 79;
const IEEE_SET: u8 = 20;
const IFNAME: u16 = 1;
const IEEE: u16 = 13;
const ETS: u16 = 1;
/// Where `prio_tc` is in `struct ieee_ets`.
const CLASSES_AT: usize = 27;
const MAXRATE: u16 = 7;
const PFC: u16 = 2;
const APP_TABLE: u16 = 3;
const APP: u16 = 1;
const DSCP_SELECTOR: u8 = 5;

pub(super) fn read(interface: &str, port: &mut PortInfo) -> io::Result<()> {
    settings(interface).map(|reply| parse(&reply, port))
}

pub(super) fn set_rate_cap(interface: &str, mbps: u32) -> io::Result<()> {
    let request =
        capping(interface, &settings(interface)?, mbps).ok_or(io::ErrorKind::Unsupported)?;
    // The driver's verdict comes as one byte: the negative of an errno.
    match netlink::request(NETLINK_ROUTE, RTM_SETDCB, &request)?
        .get(4..)
        .and_then(|attributes| field(find(attributes, IEEE)?, 0))
    {
        Some([0]) => Ok(()),
        Some([code]) => Err(io::Error::from_raw_os_error(code.wrapping_neg().into())),
        None => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// The payload of an `IEEE_SET` that caps RoCE's class, and leaves the others as the reply to `IEEE_GET` has them.
pub fn capping(interface: &str, reply: &[u8], mbps: u32) -> Option<Vec<u8>> {
    let (mut rates, at) = class_rates(find(reply.get(4..)?, IEEE)?)?;
    rates[at..at + 8].copy_from_slice(&(1000 * u64::from(mbps)).to_ne_bytes());
    let nested = netlink::attribute(IEEE | netlink::NESTED, &netlink::attribute(MAXRATE, &rates));
    Some([vec![0, IEEE_SET, 0, 0], netlink::text_attribute(IFNAME, interface), nested].concat())
}

fn settings(interface: &str) -> io::Result<Vec<u8>> {
    let request = [vec![0, IEEE_GET, 0, 0], netlink::text_attribute(IFNAME, interface)].concat();
    netlink::request(NETLINK_ROUTE, RTM_GETDCB, &request)
}

/// Each class's rate in kb/s, and where RoCE's is. Its priority is the usual one, or else the only one with PFC.
fn class_rates(ieee: &[u8]) -> Option<([u8; 64], usize)> {
    let [_, lossless] = field(find(ieee, PFC)?, 0)?;
    let priority = if lossless.is_power_of_two() {
        lossless.ilog2() as u8
    } else {
        (lossless >> ROCE_PRIORITY & 1 == 1).then_some(ROCE_PRIORITY)?
    };
    let class =
        *find(ieee, ETS)?.get(CLASSES_AT + usize::from(priority)).filter(|&&class| class < 8)?;
    Some((field(find(ieee, MAXRATE)?, 0)?, 8 * usize::from(class)))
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
    // Only of mlx5 do we know what it rounds a rate to.
    let kbps = class_rates(ieee)
        .filter(|_| is_mlx5)
        .and_then(|(rates, at)| field(&rates, at))
        .map(u64::from_ne_bytes);
    port.rate_cap_mbps = kbps.and_then(|kbps| (kbps / 1000).try_into().ok());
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
