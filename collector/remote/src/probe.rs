//! Traces the path that a UDP source port takes to RoCEv2's port, by datagrams whose hop limit runs out.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use pnet_packet::{
    Packet,
    icmp::{IcmpPacket, IcmpTypes},
    ipv4::Ipv4Packet,
    udp::UdpPacket,
};
use rustix::net::{AddressFamily, SocketType, ipproto, socket};

const ROCE_PORT: u16 = 4791;
/// Traceroute's, on which nothing listens.
const CLOSED_PORT: u16 = 33_434;
const MAX_HOPS: u8 = 16;
/// Switches limit how often they answer, Linux to once a second.
const TIMEOUTS: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_millis(900),
    Duration::from_millis(1100),
    Duration::from_millis(2000),
];
/// Of an ICMP error, before what it quotes.
const UNUSED_BYTES: usize = 4;
const UDP_HEADER: u16 = 8;

/// Traces paths from one address to another.
pub struct Prober {
    /// A raw socket, which reads as a datagram socket does.
    answers: UdpSocket,
    pub from: Ipv4Addr,
    to: Ipv4Addr,
    /// The first and last are the same for every port.
    hops: Vec<Ipv4Addr>,
}

impl Prober {
    /// It counts the switches by another port, so that nothing reaches the far NIC that looks like RoCE.
    pub fn new(from: Option<Ipv4Addr>, to: Ipv4Addr) -> io::Result<Self> {
        let answers = socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::ICMP));
        let answers = answers
            .map_err(|error| io::Error::other(format!("reading ICMP needs CAP_NET_RAW: {error}")))?
            .into();
        let scout = UdpSocket::bind((from.unwrap_or(Ipv4Addr::UNSPECIFIED), 0))?;
        scout.connect((to, CLOSED_PORT))?;
        let std::net::IpAddr::V4(from) = scout.local_addr()?.ip() else {
            return Err(io::ErrorKind::AddrNotAvailable.into());
        };
        let (mut prober, scout) =
            (Self { answers, from, to, hops: Vec::new() }, UdpSocket::bind((from, 0))?);
        for limit in 1..=MAX_HOPS {
            match prober.ask(&scout, CLOSED_PORT, limit)? {
                hop if hop == to => return Ok(prober),
                hop => prober.hops.push(hop),
            }
        }
        Err(io::Error::other(format!("it is more than {MAX_HOPS} hops away")))
    }

    /// An address of each switch on the way.
    pub fn trace(&self, source_port: u16) -> io::Result<Vec<Ipv4Addr>> {
        let sender = UdpSocket::bind((self.from, source_port))?;
        let hop = |limit: usize| {
            if limit == 1 { Ok(self.hops[0]) } else { self.ask(&sender, ROCE_PORT, limit as u8) }
        };
        (1..=self.hops.len()).map(hop).collect()
    }

    /// The datagram's length says its limit, so that a late answer is not taken for this one's.
    fn ask(&self, sender: &UdpSocket, port: u16, limit: u8) -> io::Result<Ipv4Addr> {
        let (expected, mut bytes) =
            ((sender.local_addr()?.port(), port, UDP_HEADER + u16::from(limit)), [0; 1500]);
        sender.set_ttl(limit.into())?;
        for wait in TIMEOUTS {
            sender.send_to(&vec![0; limit.into()], (self.to, port))?;
            let deadline = Instant::now() + wait;
            while let Some(left) =
                deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
            {
                self.answers.set_read_timeout(Some(left))?;
                let answer = self
                    .answers
                    .recv(&mut bytes)
                    .ok()
                    .and_then(|length| self.answer(&bytes[..length]));
                if let Some((hop, _)) = answer.filter(|&(_, quoted)| quoted == expected) {
                    return Ok(hop);
                }
            }
        }
        Err(io::Error::other(format!("hop {limit} does not answer")))
    }

    /// Who sent it, and the ports and length of the datagram that it quotes.
    fn answer(&self, bytes: &[u8]) -> Option<(Ipv4Addr, (u16, u16, u16))> {
        let outer = Ipv4Packet::new(bytes)?;
        let icmp = IcmpPacket::new(outer.payload())?;
        let is_news = icmp.get_icmp_type() == IcmpTypes::TimeExceeded
            || (icmp.get_icmp_type() == IcmpTypes::DestinationUnreachable
                && outer.get_source() == self.to);
        let inner = Ipv4Packet::new(icmp.payload().get(UNUSED_BYTES..)?)
            .filter(|inner| is_news && inner.get_destination() == self.to)?;
        let udp = UdpPacket::new(inner.payload())?;
        Some((outer.get_source(), (udp.get_source(), udp.get_destination(), udp.get_length())))
    }
}
