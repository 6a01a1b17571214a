//! The main routing table and the interfaces' addresses, by rtnetlink.

use std::{io, net::IpAddr, time::Duration};

use netlink_packet_core::{Emitable, NLM_F_CREATE, NLM_F_REPLACE, Parseable};
use netlink_packet_route::{
    AddressFamily,
    address::{AddressAttribute, AddressMessage, AddressScope},
    route::{
        RouteAddress, RouteAttribute, RouteFlags, RouteHeader, RouteMessage, RouteNextHopFlags,
        RouteProtocol, RouteType,
    },
};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::netlink;

/// Marks our routes. No routing daemon in iproute2's `rt_protos` has it.
const PROTOCOL: u8 = 87;
/// Before FRR's, which have 20.
const METRIC: u32 = 9;

pub(crate) struct Route {
    pub(crate) destination: IpAddr,
    pub(crate) length: u8,
    pub(crate) metric: u32,
    pub(crate) is_ours: bool,
    pub(crate) is_by_hand: bool,
    /// Each gateway whose link is up. A connected route has one that is nothing.
    pub(crate) live_hops: Vec<Option<IpAddr>>,
}

/// News of any change to links or routes.
pub(crate) struct Watch(Socket);

pub(crate) fn table() -> io::Result<Vec<Route>> {
    let replies = netlink::dump(libc::RTM_GETROUTE, &emitted(&RouteMessage::default()))?;
    Ok(replies
        .iter()
        .filter_map(|reply| Route::of(&RouteMessage::parse(&reply[..]).ok()?))
        .collect())
}

/// Each that is not link-local, with its interface's index.
pub(crate) fn addresses() -> io::Result<Vec<(u32, IpAddr)>> {
    let replies = netlink::dump(libc::RTM_GETADDR, &emitted(&AddressMessage::default()))?;
    let messages = replies.iter().filter_map(|reply| AddressMessage::parse(&reply[..]).ok());
    let own = |message: AddressMessage| {
        // On a point-to-point link `Address` is the peer's, and `Local` follows it.
        let address = message.attributes.iter().rev().find_map(|attribute| match attribute {
            AddressAttribute::Address(address) | AddressAttribute::Local(address) => Some(*address),
            _ => None,
        });
        Some((
            message.header.index,
            address.filter(|_| message.header.scope == AddressScope::Universe)?,
        ))
    };
    Ok(messages.filter_map(own).collect())
}

pub(crate) fn replace(destination: IpAddr, gateway: IpAddr) -> io::Result<()> {
    let mut message = host_route(destination);
    message.attributes.push(RouteAttribute::Gateway(gateway.into()));
    netlink::command(libc::RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &emitted(&message))
}

pub(crate) fn remove(destination: IpAddr) -> io::Result<()> {
    netlink::command(libc::RTM_DELROUTE, 0, &emitted(&host_route(destination)))
}

fn host_route(destination: IpAddr) -> RouteMessage {
    let (address_family, destination_prefix_length) =
        if destination.is_ipv4() { (AddressFamily::Inet, 32) } else { (AddressFamily::Inet6, 128) };
    let mut message = RouteMessage::default();
    message.header = RouteHeader {
        address_family,
        destination_prefix_length,
        table: RouteHeader::RT_TABLE_MAIN,
        protocol: PROTOCOL.into(),
        kind: RouteType::Unicast,
        ..message.header
    };
    message.attributes =
        vec![RouteAttribute::Destination(destination.into()), RouteAttribute::Priority(METRIC)];
    message
}

fn emitted(message: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    bytes
}

impl Route {
    /// Nothing, for a default route or one of another table.
    fn of(RouteMessage { header, attributes, .. }: &RouteMessage) -> Option<Self> {
        let ip = |address: &RouteAddress| match *address {
            RouteAddress::Inet(address) => Some(IpAddr::V4(address)),
            RouteAddress::Inet6(address) => Some(IpAddr::V6(address)),
            _ => None,
        };
        let gateway = |attributes: &[RouteAttribute]| {
            attributes.iter().find_map(|attribute| {
                if let RouteAttribute::Gateway(address) = attribute { ip(address) } else { None }
            })
        };
        let is_live = header.kind == RouteType::Unicast
            && !header.flags.intersects(RouteFlags::Linkdown | RouteFlags::Dead);
        let (mut destination, mut metric, mut live_hops) =
            (None, 0, Vec::from_iter(is_live.then(|| gateway(attributes))));
        for attribute in attributes {
            match attribute {
                RouteAttribute::Destination(address) => destination = ip(address),
                RouteAttribute::Priority(priority) => metric = *priority,
                RouteAttribute::MultiPath(hops) => {
                    let live = hops.iter().filter(|hop| {
                        !hop.flags.intersects(RouteNextHopFlags::Linkdown | RouteNextHopFlags::Dead)
                    });
                    live_hops = live.map(|hop| gateway(&hop.attributes)).collect();
                }
                _ => {}
            }
        }
        Some(Self {
            destination: destination.filter(|_| header.table == RouteHeader::RT_TABLE_MAIN)?,
            length: header.destination_prefix_length,
            is_ours: u8::from(header.protocol) == PROTOCOL && metric == METRIC,
            // FRR's static routes have 196.
            is_by_hand: matches!(header.protocol, RouteProtocol::Boot | RouteProtocol::Static)
                || u8::from(header.protocol) == 196,
            metric,
            live_hops,
        })
    }

    pub(crate) fn is_to_one_host(&self) -> bool {
        self.length == if self.destination.is_ipv4() { 32 } else { 128 }
    }

    pub(crate) fn covers(&self, address: IpAddr) -> bool {
        let alike = match (self.destination, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        alike >= self.length.into()
    }
}

impl Watch {
    pub(crate) fn open(time_limit: Duration) -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind(&SocketAddr::new(
            0,
            (libc::RTMGRP_LINK | libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV6_ROUTE) as u32,
        ))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(time_limit))?;
        Ok(Self(socket))
    }

    /// Blocks until the kernel reports any change, or the time limit passes.
    pub(crate) fn wait(&self) {
        let mut flags = 0;
        while self.0.recv(&mut Vec::with_capacity(64), flags).is_ok() {
            flags = libc::MSG_DONTWAIT;
        }
    }
}
