//! One netlink request and its reply, for the families that no crate has messages for.

use std::io;

use netlink_packet_core::{NLM_F_REQUEST, NLMSG_ERROR, NlasIterator};
use netlink_sys::Socket;

use super::field;

const HEADER: usize = 16;
pub(super) const NESTED: u16 = 0x8000;

/// Gives the reply's payload. The kernel has answered by the time that `send` returns.
pub(super) fn request(protocol: isize, kind: u16, payload: &[u8]) -> io::Result<Vec<u8>> {
    let length = (HEADER + payload.len()) as u32;
    let message = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        payload,
    ]
    .concat();
    let socket = Socket::new(protocol)?;
    socket.send(&message, 0)?;
    let mut reply = Vec::with_capacity(16 << 10);
    socket.recv(&mut reply, libc::MSG_DONTWAIT)?;
    match (field(&reply, 4).map(u16::from_ne_bytes), field(&reply, HEADER).map(i32::from_ne_bytes))
    {
        (Some(NLMSG_ERROR), Some(code)) => Err(io::Error::from_raw_os_error(code.saturating_neg())),
        (Some(_), Some(_)) => Ok(reply.split_off(HEADER)),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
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
