//! Link state and the kernel's own statistics, by rtnetlink.

use std::io;

use netlink_packet_core::{Emitable, Parseable};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_sys::protocols::NETLINK_ROUTE;
use weir_model::counters::Counter;

use super::{Values, netlink};

#[derive(Clone, Debug, Default)]
pub struct Link {
    pub index: u32,
    pub up: bool,
    pub enabled: bool,
    pub errors: Values,
    /// Counted in software, so RDMA is not in it.
    pub traffic: Values,
}

pub(crate) fn set_enabled(interface: &str, enabled: bool) -> io::Result<()> {
    let mut request = LinkMessage::default();
    (request.header.index, request.header.change_mask) = (read(interface)?.index, LinkFlags::Up);
    request.header.flags.set(LinkFlags::Up, enabled);
    let mut payload = vec![0; request.buffer_len()];
    request.emit(&mut payload);
    netlink::command(libc::RTM_SETLINK, 0, &payload)
}

pub(super) fn read(interface: &str) -> io::Result<Link> {
    let mut request = LinkMessage::default();
    request.attributes.push(LinkAttribute::IfName(interface.to_owned()));
    let mut payload = vec![0; request.buffer_len()];
    request.emit(&mut payload);
    let reply = netlink::request(NETLINK_ROUTE, libc::RTM_GETLINK, &payload)?;
    let message = LinkMessage::parse(&reply[..]).map_err(io::Error::other)?;

    let flags = message.header.flags;
    let mut link = Link {
        index: message.header.index,
        up: flags.contains(LinkFlags::LowerUp),
        enabled: flags.contains(LinkFlags::Up),
        ..Link::default()
    };
    let keyed = |(counter, value): (Counter, u64)| (counter.of_port(), value);
    for attribute in message.attributes {
        use Counter::*;
        match attribute {
            LinkAttribute::CarrierDownCount(downs) => {
                link.errors.push(keyed((LinkDowns, downs.into())))
            }
            LinkAttribute::Stats64(s) => {
                link.errors.extend(
                    [
                        (RxErrors, s.rx_errors),
                        (TxErrors, s.tx_errors),
                        (RxCrcErrors, s.rx_crc_errors),
                    ]
                    .map(keyed),
                );
                let traffic = [
                    (RxBytes, s.rx_bytes),
                    (TxBytes, s.tx_bytes),
                    (RxPackets, s.rx_packets),
                    (TxPackets, s.tx_packets),
                    (RxDrops, s.rx_dropped),
                    (Drops, s.tx_dropped),
                ];
                link.traffic.extend(traffic.map(keyed));
            }
            _ => {}
        }
    }
    Ok(link)
}
