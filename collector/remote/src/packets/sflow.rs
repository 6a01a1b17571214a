//! sFlow version 5 (sflow.org/sflow_version_5.txt). Only sampled packet headers are taken from it.

use std::net::IpAddr;

use weir_model::units::Timestamp;

use super::tally::{Packet, Tally};
use crate::packets::tunnels::{ETHERNET, IPV4, IPV6};

const FLOW_SAMPLE: u32 = 1;
const EXPANDED_FLOW_SAMPLE: u32 = 3;
const PACKET_HEADER: u32 = 1;
/// The kind of source that is numbered by `ifIndex`.
const INTERFACE: u32 = 0;

/// What is sound in a damaged datagram still counts.
pub fn add_datagram(tally: &mut Tally, datagram: &[u8], time: Timestamp) {
    if take_datagram(tally, Xdr(datagram), time).is_none() {
        tally
            .troubles
            .insert("datagram", "a datagram was damaged, or not sFlow version 5".to_owned());
    }
}

fn take_datagram(tally: &mut Tally, mut datagram: Xdr<'_>, time: Timestamp) -> Option<()> {
    let agent: IpAddr = match (datagram.word()?, datagram.word()?) {
        (5, 1) => datagram.take::<4>()?.into(),
        (5, 2) => datagram.take::<16>()?.into(),
        _ => return None,
    };
    let [_sub_agent, _sequence, _uptime, samples] = datagram.words()?;
    for _ in 0..samples {
        let (format, mut sample) = (datagram.word()?, datagram.opaque()?);
        let (source, rate, input, records) = match format {
            FLOW_SAMPLE => sample.words().map(|[_, source, rate, _, _, input, _, records]| {
                ([source >> 24, source & 0xff_ffff], rate, input, records)
            })?,
            EXPANDED_FLOW_SAMPLE => {
                sample.words().map(|[_, kind, source, rate, _, _, _, input, _, _, records]| {
                    ([kind, source], rate, input, records)
                })?
            }
            _ => continue,
        };
        // An agent that samples all its ports as one source says which the packet came in by.
        let seen_at = format!(
            "{agent}/{}",
            if let [INTERFACE, port @ 1..=u32::MAX] = source { port } else { input }
        );
        for _ in 0..records {
            let (format, mut record) = (sample.word()?, sample.opaque()?);
            if format != PACKET_HEADER {
                continue;
            }
            let [protocol, length, _stripped] = record.words()?;
            let kind = match protocol {
                1 => ETHERNET,
                11 => IPV4,
                12 => IPV6,
                _ => continue,
            };
            tally.add(&Packet {
                seen_at: &seen_at,
                time,
                kind,
                bytes: record.opaque()?.0,
                length: length.into(),
                weight: rate.max(1).into(),
            });
        }
    }
    Some(())
}

struct Xdr<'a>(&'a [u8]);

impl Xdr<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn words<const N: usize>(&mut self) -> Option<[u32; N]> {
        let (words, _) = self.0.split_off(..4 * N)?.as_chunks();
        Some(std::array::from_fn(|place| u32::from_be_bytes(words[place])))
    }

    /// A length, that many bytes, and padding to a whole word.
    fn opaque(&mut self) -> Option<Self> {
        let length = self.word()? as usize;
        let bytes = self.0.split_off(..length)?;
        self.0 = self.0.get(length.next_multiple_of(4) - length..).unwrap_or_default();
        Some(Self(bytes))
    }
}
