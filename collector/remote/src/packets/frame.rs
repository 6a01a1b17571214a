//! What one frame is to us, inside whatever tags and tunnels a mirror session has put around it.

use std::{fmt, net::IpAddr};

use pnet_datalink::MacAddr;
use pnet_packet::{ethernet::EthernetPacket, ipv4::Ipv4Packet, ipv6::Ipv6Packet};

use super::tunnels::{self, ETHERNET, IPV4, IPV6, Payload};

const ROCE_PORT: u16 = 4791;
const CNP_OPCODE: u8 = 0x81;
const PFC_OPCODE: [u8; 2] = [0x01, 0x01];
const ETHERNET_HEADER: usize = 14;
/// Tags and headers, one inside another.
const MAX_LAYERS: usize = 24;
const MAX_TUNNELS: u8 = 3;

/// ARP, LLDP, LACP, PTP and 802.1X.
const CONTROL_TYPES: [u16; 5] = [0x0806, 0x88cc, 0x8809, 0x88f7, 0x888e];

pub(super) enum Frame {
    Roce(Roce),
    /// A bit for each priority that it pauses or resumes.
    Pfc {
        sender: Option<MacAddr>,
        priorities: u8,
    },
    Other(Other),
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
    /// By its IP header, which holds even if the switch mirrored only the frame's start.
    pub(super) stated_length: usize,
}

/// What a frame is, if not RoCEv2 or PFC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Other {
    EtherType(u16),
    IpProtocol(u8),
    Udp(u16),
    /// With this protocol type, and no frame where switches are known to put one.
    Gre(u16),
    Truncated,
}

/// `kind` is the EtherType of what `bytes` begins with. The frame may be cut short after its headers.
pub(super) fn parse(kind: u16, bytes: &[u8]) -> Frame {
    parse_at(bytes, (kind, 0), MAX_TUNNELS).unwrap_or(Frame::Other(Other::Truncated))
}

fn parse_at(whole: &[u8], (mut kind, mut at): Payload, tunnels_left: u8) -> Option<Frame> {
    // A tunnel that carries bare IP has left out the Ethernet header.
    let wrapping = if kind == ETHERNET { at } else { at.saturating_sub(ETHERNET_HEADER) };
    let mut sender = None;
    for _ in 0..MAX_LAYERS {
        let bytes = whole.get(at..)?;
        let (next, length) = match kind {
            ETHERNET => {
                let ethernet = EthernetPacket::new(bytes)?;
                sender = Some(ethernet.get_source());
                (ethernet.get_ethertype().0, ETHERNET_HEADER)
            }
            0x8808 => {
                let [opcode @ .., _, priorities] = *bytes.first_chunk::<4>()?;
                let other = Frame::Other(Other::EtherType(kind));
                return Some(if opcode == PFC_OPCODE {
                    Frame::Pfc { sender, priorities }
                } else {
                    other
                });
            }
            IPV4 | IPV6 => {
                let ip = Ip::parse(kind, bytes)?;
                let (payload, start) = (bytes.get(ip.header..)?, at + ip.header);
                let (other, places) = match ip.protocol {
                    17 if tunnels::number(payload, 2)? == ROCE_PORT => {
                        return ip.roce(payload, wrapping, at - wrapping).map(Frame::Roce);
                    }
                    17 => (Other::Udp(tunnels::number(payload, 2)?), tunnels::in_udp(payload)?),
                    47 => (Other::Gre(tunnels::number(payload, 2)?), tunnels::in_gre(payload)?),
                    4 => (Other::IpProtocol(4), vec![(IPV4, 0)]),
                    41 => (Other::IpProtocol(41), vec![(IPV6, 0)]),
                    protocol => (Other::IpProtocol(protocol), Vec::new()),
                };
                let inner = places.into_iter().filter_map(|(kind, offset)| {
                    parse_at(whole, (kind, start + offset), tunnels_left.checked_sub(1)?)
                });
                return Some(
                    inner
                        .filter(Frame::is_recognised)
                        .min_by_key(|frame| matches!(frame, Frame::Other(_)))
                        .unwrap_or(Frame::Other(other)),
                );
            }
            _ => match tunnels::after_tag(kind, bytes) {
                // What follows labels or a vendor's header is the frame that was mirrored.
                Some((ETHERNET, length)) => {
                    return parse_at(whole, (ETHERNET, at + length), tunnels_left.checked_sub(1)?);
                }
                Some(next) => next,
                None => return Some(Frame::Other(Other::EtherType(kind))),
            },
        };
        (kind, at) = (next, at + length);
    }
    None
}

impl Frame {
    /// Bytes at the wrong offset of a tunnel seldom look like any protocol.
    fn is_recognised(&self) -> bool {
        match self {
            // Below 1536 it is the length of an 802.3 frame, as spanning tree sends.
            Self::Other(Other::EtherType(kind)) => {
                CONTROL_TYPES.contains(kind)
                    || [0x8808, 0x8915].contains(kind)
                    || (38..=1500).contains(kind)
            }
            _ => true,
        }
    }
}

struct Ip {
    source: IpAddr,
    destination: IpAddr,
    traffic_class: u8,
    header: usize,
    length: usize,
    protocol: u8,
}

impl Ip {
    fn parse(kind: u16, bytes: &[u8]) -> Option<Self> {
        const FRAGMENT: u8 = 44;
        if kind == IPV4 {
            let ip = Ipv4Packet::new(bytes)
                .filter(|ip| ip.get_version() == 4 && ip.get_header_length() >= 5)?;
            return Some(Self {
                source: ip.get_source().into(),
                destination: ip.get_destination().into(),
                traffic_class: ip.get_dscp() << 2 | ip.get_ecn(),
                header: 4 * usize::from(ip.get_header_length()),
                length: ip.get_total_length().into(),
                protocol: if ip.get_fragment_offset() == 0 {
                    ip.get_next_level_protocol().0
                } else {
                    FRAGMENT
                },
            });
        }
        let ip = Ipv6Packet::new(bytes).filter(|ip| ip.get_version() == 6)?;
        let (mut protocol, mut header) = (ip.get_next_header().0, 40);
        loop {
            // Hop-by-hop, routing and destination options, and the first fragment.
            let length = match protocol {
                0 | 43 | 60 => 8 + 8 * usize::from(*bytes.get(header + 1)?),
                FRAGMENT if tunnels::number(bytes, header + 2)? >> 3 == 0 => 8,
                _ => break,
            };
            (protocol, header) = (*bytes.get(header)?, header + length);
        }
        Some(Self {
            source: ip.get_source().into(),
            destination: ip.get_destination().into(),
            traffic_class: ip.get_traffic_class(),
            header,
            length: 40 + usize::from(ip.get_payload_length()),
            protocol,
        })
    }

    fn roce(&self, udp: &[u8], wrapping: usize, link_header: usize) -> Option<Roce> {
        let [opcode, _, _, _, _, high, middle, low] = *udp.get(8..)?.first_chunk::<8>()?;
        Some(Roce {
            source: self.source,
            destination: self.destination,
            source_port: tunnels::number(udp, 0)?,
            destination_qp: u32::from_be_bytes([0, high, middle, low]),
            dscp: self.traffic_class >> 2,
            is_marked: self.traffic_class & 3 == 3,
            is_cnp: opcode == CNP_OPCODE,
            wrapping,
            stated_length: link_header + self.length,
        })
    }
}

impl fmt::Display for Other {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EtherType(0x8915) => f.write_str("RoCEv1"),
            Self::EtherType(kind) => write!(f, "of EtherType {kind:#06x}"),
            Self::IpProtocol(6) => f.write_str("TCP"),
            Self::IpProtocol(protocol) => write!(f, "of IP protocol {protocol}"),
            Self::Udp(6343) => f.write_str("sFlow, which `sflow:` reads live"),
            Self::Udp(port) => write!(f, "UDP to port {port}"),
            Self::Gre(kind) => write!(f, "GRE of type {kind:#06x} whose content is not understood"),
            Self::Truncated => f.write_str("cut short inside their headers"),
        }
    }
}
