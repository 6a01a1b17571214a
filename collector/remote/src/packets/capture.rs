//! A pcap or pcapng file, of any length.

use std::io::Read;

use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError, create_reader};
use weir_model::{input::Invalid, units::Timestamp};

use super::tally::{Packet, Tally};
use crate::packets::tunnels::{ETHERNET, IPV4, IPV6};

/// No block of the file may be larger.
const BUFFER: usize = 1 << 20;

struct Interface {
    name: String,
    link: Linktype,
    ticks_a_second: u64,
    offset_seconds: i64,
}

/// A file that ends in the middle of a packet, as one from a killed `tcpdump` does, is read up to there.
pub fn read_capture(file: impl Read + Send) -> Result<Tally, Invalid> {
    let mut reader =
        create_reader(BUFFER, file).map_err(|_| "this is not a pcap or pcapng file")?;
    let (mut tally, mut interfaces, mut has_refilled) = (Tally::default(), Vec::new(), false);
    let trouble = loop {
        match reader.next() {
            Ok((length, block)) => {
                take(&block, &mut interfaces, &mut tally)?;
                reader.consume(length);
                has_refilled = false;
            }
            Err(PcapError::Eof) => break None,
            Err(PcapError::Incomplete(_)) if !has_refilled => has_refilled = true,
            Err(PcapError::Incomplete(_) | PcapError::UnexpectedEof) => {
                break Some("ends in the middle of a packet");
            }
            Err(_) => break Some("is damaged"),
        }
        if has_refilled && reader.refill().is_err() {
            break Some("cannot be read");
        }
    };
    if let Some(trouble) = trouble {
        tally.troubles.insert("file", format!("the file {trouble} at byte {}", reader.consumed()));
    }
    tally.note_if_nothing_was_understood();
    Ok(tally)
}

fn take(
    block: &PcapBlockOwned<'_>,
    interfaces: &mut Vec<Interface>,
    tally: &mut Tally,
) -> Result<(), String> {
    let (number, ticks, data, captured, length) = match block {
        PcapBlockOwned::LegacyHeader(header) => {
            let ticks_a_second =
                if header.is_nanosecond_precision() { 1_000_000_000 } else { 1_000_000 };
            interfaces.push(Interface {
                name: "capture".to_owned(),
                link: header.network,
                ticks_a_second,
                offset_seconds: 0,
            });
            return Ok(());
        }
        PcapBlockOwned::NG(Block::SectionHeader(_)) => {
            interfaces.clear();
            return Ok(());
        }
        PcapBlockOwned::NG(Block::InterfaceDescription(described)) => {
            interfaces.push(Interface {
                name: if interfaces.is_empty() {
                    "capture".to_owned()
                } else {
                    format!("capture{}", interfaces.len())
                },
                link: described.linktype,
                ticks_a_second: described.ts_resolution().unwrap_or(1_000_000).max(1),
                offset_seconds: described.ts_offset(),
            });
            return Ok(());
        }
        PcapBlockOwned::Legacy(packet) => {
            let whole = u64::from(packet.ts_sec)
                * interfaces.first().map_or(0, |interface| interface.ticks_a_second);
            (0, whole + u64::from(packet.ts_usec), packet.data, packet.caplen, packet.origlen)
        }
        PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => (
            packet.if_id,
            u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low),
            packet.data,
            packet.caplen,
            packet.origlen,
        ),
        PcapBlockOwned::NG(Block::SimplePacket(packet)) => {
            (0, 0, packet.data, packet.origlen, packet.origlen)
        }
        PcapBlockOwned::NG(_) => return Ok(()),
    };
    let Some(interface) = interfaces.get(number as usize) else { return Ok(()) };
    let data = &data[..data.len().min(captured as usize)];
    let ether_type =
        |at: usize| data.get(at..at + 2).map_or(0, |pair| u16::from_be_bytes([pair[0], pair[1]]));
    let (kind, header) = match interface.link {
        Linktype::ETHERNET => (ETHERNET, 0),
        Linktype::LINUX_SLL => (ether_type(14), 16),
        Linktype::LINUX_SLL2 => (ether_type(0), 20),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => {
            (if ether_type(0) >> 12 == 6 { IPV6 } else { IPV4 }, 0)
        }
        other => {
            return Err(format!(
                "its link type is {other}, and Weir reads Ethernet, IP and Linux cooked captures"
            ));
        }
    };
    let nanos = i128::from(ticks) * 1_000_000_000 / i128::from(interface.ticks_a_second)
        + i128::from(interface.offset_seconds) * 1_000_000_000;
    let time = Timestamp::from_nanosecond(nanos.clamp(0, i64::MAX.into())).unwrap_or_default();
    tally.add(&Packet {
        seen_at: &interface.name,
        time,
        kind,
        bytes: data.get(header..).unwrap_or_default(),
        length: length.into(),
        weight: 1,
    });
    Ok(())
}
