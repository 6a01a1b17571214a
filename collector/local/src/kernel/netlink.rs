//! Netlink requests and their replies, and the attributes of families that no crate has messages for.

use std::io;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NlasIterator,
};
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};

use super::field;

const HEADER: usize = 16;
pub(super) const NESTED: u16 = 0x8000;

/// Gives the reply's payload.
pub(super) fn request(protocol: isize, kind: u16, payload: &[u8]) -> io::Result<Vec<u8>> {
    let replies = receive(&send(protocol, kind, 0, payload)?)?;
    replies
        .into_iter()
        .next()
        .map(|(_, payload)| payload)
        .ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Sends one rtnetlink command.
pub(super) fn command(kind: u16, flags: u16, payload: &[u8]) -> io::Result<()> {
    receive(&send(NETLINK_ROUTE, kind, flags | NLM_F_ACK, payload)?).map(drop)
}

/// The payload of each message of an rtnetlink listing.
pub(super) fn dump(kind: u16, payload: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let (socket, mut payloads) = (send(NETLINK_ROUTE, kind, NLM_F_DUMP, payload)?, Vec::new());
    loop {
        for (kind, payload) in receive(&socket)? {
            if kind == NLMSG_DONE {
                return Ok(payloads);
            }
            payloads.push(payload);
        }
    }
}

fn send(protocol: isize, kind: u16, flags: u16, payload: &[u8]) -> io::Result<Socket> {
    let (length, socket) = ((HEADER + payload.len()) as u32, Socket::new(protocol)?);
    socket.send(
        &[
            &length.to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &(NLM_F_REQUEST | flags).to_ne_bytes(),
            &[0; 8],
            payload,
        ]
        .concat(),
        0,
    )?;
    Ok(socket)
}

/// The kind and payload of each message of one datagram. The kernel has it ready by the time that it is asked for.
fn receive(socket: &Socket) -> io::Result<Vec<(u16, Vec<u8>)>> {
    let (mut datagram, mut messages, mut at) = (Vec::with_capacity(32 << 10), Vec::new(), 0);
    socket.recv(&mut datagram, libc::MSG_DONTWAIT)?;
    while let Some((length, kind)) = field(&datagram, at)
        .map(u32::from_ne_bytes)
        .zip(field(&datagram, at + 4).map(u16::from_ne_bytes))
    {
        let payload =
            datagram.get(at + HEADER..at + length as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
        if let Some(code @ ..0) =
            field(payload, 0).map(i32::from_ne_bytes).filter(|_| kind == NLMSG_ERROR)
        {
            return Err(io::Error::from_raw_os_error(code.saturating_neg()));
        }
        messages.push((kind, payload.to_vec()));
        at += (length as usize).next_multiple_of(4);
    }
    Ok(messages)
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(super) fn text_attribute(kind: u16, text: &str) -> Vec<u8> {
    attribute(kind, format!("{text}\0").as_bytes())
}

/// The values of one kind of attribute, as far as the list is sound.
pub(super) fn find_all(bytes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    let of_kind =
        NlasIterator::new(bytes).map_while(Result::ok).filter(move |found| found.kind() == kind);
    of_kind.filter_map(|found| {
        let length = found.length().into();
        found.into_inner().get(4..length)
    })
}

pub(super) fn find(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    find_all(bytes, kind).next()
}
