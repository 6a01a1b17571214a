//! What one frame is to us. pnet takes the usual headers apart; RoCE's and PFC's are read here.

use std::net::IpAddr;

use pnet_packet::{
    ethernet::EthernetPacket, ip::IpNextHeaderProtocols, ipv4::Ipv4Packet, ipv6::Ipv6Packet,
    udp::UdpPacket, vlan::VlanPacket,
};

const ROCE_PORT: u16 = 4791;
const CNP_OPCODE: u8 = 0x81;
const PFC_OPCODE: [u8; 2] = [0x01, 0x01];
/// Tags and tunnels, one inside another.
const MAX_LAYERS: usize = 8;

pub(super) const ETHERNET: u16 = 0x6558;
pub(super) const IPV4: u16 = 0x0800;
pub(super) const IPV6: u16 = 0x86dd;

pub(super) enum Frame {
    Roce(Roce),
    /// A bit for each priority that it pauses or resumes.
    Pfc {
        sender: String,
        priorities: u8,
    },
}

pub(super) struct Roce {
    pub(super) source: IpAddr,
    pub(super) destination: IpAddr,
    pub(super) source_port: u16,
    pub(super) destination_qp: u32,
    pub(super) dscp: u8,
    pub(super) is_marked: bool,
    pub(super) is_cnp: bool,
    /// The bytes of a mirror session's own headers, which the fabric never carried.
    pub(super) wrapping: usize,
}

/// `kind` is the EtherType of what `whole` begins with. The frame may be cut short after its headers.
pub(super) fn parse(mut kind: u16, whole: &[u8]) -> Option<Frame> {
    let (mut bytes, mut sender, mut wrapping) = (whole, None, 0);
    for _ in 0..MAX_LAYERS {
        let (next, length) = match kind {
            ETHERNET => {
                let ethernet = EthernetPacket::new(bytes)?;
                (sender, wrapping) = (Some(ethernet.get_source()), whole.len() - bytes.len());
                (ethernet.get_ethertype().0, 14)
            }
            0x8100 | 0x88a8 => (VlanPacket::new(bytes)?.get_ethertype().0, 4),
            0x8808 => {
                let [opcode @ .., _, priorities] = *bytes.first_chunk::<4>()?;
                return Some(Frame::Pfc { sender: sender?.to_string(), priorities })
                    .filter(|_| opcode == PFC_OPCODE);
            }
            // ERSPAN, types II and III.
            0x88be => (ETHERNET, 8),
            0x22eb => (ETHERNET, 12 + 8 * usize::from(bytes.get(11)? & 1)),
            IPV4 | IPV6 => {
                let ip = Ip::parse(kind, bytes)?;
                let payload = bytes.get(ip.length..)?;
                if !ip.is_gre {
                    return ip.roce(payload, wrapping).map(Frame::Roce);
                }
                let [flags, _, inner @ ..] = *payload.first_chunk::<4>()?;
                (
                    u16::from_be_bytes(inner),
                    ip.length + 4 + 4 * (flags & 0xb0).count_ones() as usize,
                )
            }
            _ => return None,
        };
        (kind, bytes) = (next, bytes.get(length..)?);
    }
    None
}

struct Ip {
    source: IpAddr,
    destination: IpAddr,
    traffic_class: u8,
    length: usize,
    is_gre: bool,
}

impl Ip {
    /// Nothing, unless it carries UDP or GRE.
    fn parse(kind: u16, bytes: &[u8]) -> Option<Self> {
        let (source, destination, traffic_class, length, protocol) = if kind == IPV4 {
            let ip = Ipv4Packet::new(bytes)
                .filter(|ip| ip.get_fragment_offset() == 0 && ip.get_header_length() >= 5)?;
            let class = ip.get_dscp() << 2 | ip.get_ecn();
            (
                ip.get_source().into(),
                ip.get_destination().into(),
                class,
                4 * usize::from(ip.get_header_length()),
                ip.get_next_level_protocol(),
            )
        } else {
            let ip = Ipv6Packet::new(bytes)?;
            (
                ip.get_source().into(),
                ip.get_destination().into(),
                ip.get_traffic_class(),
                40,
                ip.get_next_header(),
            )
        };
        let is_gre = protocol == IpNextHeaderProtocols::Gre;
        (is_gre || protocol == IpNextHeaderProtocols::Udp).then_some(Self {
            source,
            destination,
            traffic_class,
            length,
            is_gre,
        })
    }

    fn roce(&self, payload: &[u8], wrapping: usize) -> Option<Roce> {
        let udp = UdpPacket::new(payload).filter(|udp| udp.get_destination() == ROCE_PORT)?;
        let [opcode, _, _, _, _, high, middle, low] = *payload[8..].first_chunk::<8>()?;
        Some(Roce {
            source: self.source,
            destination: self.destination,
            source_port: udp.get_source(),
            destination_qp: u32::from_be_bytes([0, high, middle, low]),
            dscp: self.traffic_class >> 2,
            is_marked: self.traffic_class & 3 == 3,
            is_cnp: opcode == CNP_OPCODE,
            wrapping,
        })
    }
}
