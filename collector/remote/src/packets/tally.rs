//! Adds packets up into flows, and into counters for each place where they were seen.

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    columns::Columns,
    counters::{Counter, Key},
    flows::{FlowId, SeenFlow},
    reading::{Description, PortInfo, Reading},
    topology::DeviceKind,
    units::{BitRate, Timestamp},
};

use super::frame::{self, Frame, Other, Roce};

/// Past this, the half that has been quiet for longest is forgotten.
const MAX_FLOWS: usize = 100_000;
const MAX_PLACES: usize = 100_000;

#[derive(Default)]
pub struct Tally {
    flows: HashMap<FlowId, SeenFlow>,
    places: BTreeMap<String, BTreeMap<Key, u64>>,
    /// How many packets were neither RoCEv2 nor PFC, by what they were.
    others: BTreeMap<Other, u64>,
    is_any_understood: bool,
    /// The latest of each kind of trouble.
    pub(super) troubles: BTreeMap<&'static str, String>,
}

pub(super) struct Packet<'a> {
    pub(super) seen_at: &'a str,
    pub(super) time: Timestamp,
    /// The EtherType of what `bytes` begins with.
    pub(super) kind: u16,
    pub(super) bytes: &'a [u8],
    /// Before it was cut short.
    pub(super) length: u64,
    /// How many packets it stands for.
    pub(super) weight: u64,
}

impl Tally {
    pub(super) fn add(&mut self, packet: &Packet<'_>) {
        use Counter::*;
        let Packet { seen_at, length, weight, .. } = *packet;
        self.count(seen_at, &[(RxPackets.of_port(), weight), (RxBytes.of_port(), weight * length)]);
        let frame = frame::parse(packet.kind, packet.bytes);
        self.is_any_understood |= !matches!(frame, Frame::Other(_));
        match frame {
            // A MAC address stands as a port of its own: the one that is doing the pausing.
            Frame::Pfc { sender, priorities } => {
                for priority in (0..8).filter(|priority| priorities >> priority & 1 == 1) {
                    self.count(seen_at, &[(RxPauseFrames.at(priority), weight)]);
                    if let Some(sender) = sender {
                        self.count(&sender.to_string(), &[(TxPauseFrames.at(priority), weight)]);
                    }
                }
            }
            Frame::Roce(roce) => {
                let carried = length.saturating_sub(roce.wrapping as u64);
                let bytes = weight * carried.max(roce.stated_length as u64);
                let [marked, cnps] = [roce.is_marked, roce.is_cnp].map(|is| weight * u64::from(is));
                let counts = [
                    (RdmaRxPackets, weight),
                    (RdmaRxBytes, bytes),
                    (CeReceived, marked),
                    (CnpsSeen, cnps),
                ];
                self.count(seen_at, &counts.map(|(counter, count)| (counter.of_port(), count)));
                let flow = self.flow(packet, &roce);
                for (total, more) in [
                    (&mut flow.packets, weight),
                    (&mut flow.bytes, bytes),
                    (&mut flow.ecn_marked_packets, marked),
                    (&mut flow.cnps, cnps),
                    (&mut flow.samples, 1),
                ] {
                    *total = total.saturating_add(more);
                }
                (flow.first, flow.last) = (flow.first.min(packet.time), flow.last.max(packet.time));
            }
            Frame::Other(other) => *self.others.entry(other).or_default() += 1,
        }
    }

    /// Notes that no packet of a capture was understood, so that it is not taken for an idle fabric.
    pub(super) fn note_if_nothing_was_understood(&mut self) {
        let note = match self.others.iter().max_by_key(|(_, count)| **count) {
            _ if self.is_any_understood => return,
            None => "it has no packets".to_owned(),
            Some((other, count)) => {
                let all: u64 = self.others.values().sum();
                format!("none of its {all} packets is RoCEv2 or PFC: {count} are {other}")
            }
        };
        self.others.clear();
        self.troubles.insert("nothing", note);
    }

    /// The largest flows come first.
    pub fn reading(&self, name: &str, time: Timestamp) -> Reading {
        let (mut device, mut counters) =
            (Description::new(name, DeviceKind::Switch), Columns::default());
        for (row, (place, counts)) in self.places.iter().enumerate() {
            device.ports.push(PortInfo { name: place.clone(), ..PortInfo::default() });
            counts.iter().for_each(|(&key, &count)| counters.set(key, row, count));
        }
        let with_rate = |flow: &SeenFlow| {
            // From the first packet to the last there is one gap fewer than there are packets.
            let seconds = flow.last.duration_since(flow.first).as_secs_f64();
            let bits = 8.0 * flow.bytes as f64 * (1.0 - 1.0 / flow.samples as f64);
            SeenFlow {
                rate_bps: (seconds > 0.0).then(|| BitRate((bits / seconds).round() as u64)),
                ..flow.clone()
            }
        };
        let mut flows: Vec<SeenFlow> = self.flows.values().map(with_rate).collect();
        flows.sort_by(|a, b| (b.bytes, &a.id).cmp(&(a.bytes, &b.id)));
        let unread = self
            .others
            .iter()
            .filter(|(other, _)| matches!(other, Other::Gre(_) | Other::Truncated));
        let unread = unread.take(4).map(|(other, count)| format!("{count} packets are {other}"));
        Reading {
            flows,
            unavailable: self.troubles.values().cloned().chain(unread).collect(),
            ..Reading::new(device, time, counters)
        }
    }

    pub(super) fn forget_flows_before(&mut self, time: Timestamp) {
        self.flows.retain(|_, flow| flow.last >= time);
    }

    fn flow(&mut self, packet: &Packet<'_>, roce: &Roce) -> &mut SeenFlow {
        if self.flows.len() >= MAX_FLOWS {
            let mut flows: Vec<_> = self.flows.drain().collect();
            flows.sort_by(|a, b| (b.1.last, &a.0).cmp(&(a.1.last, &b.0)));
            self.flows.extend(flows.into_iter().take(MAX_FLOWS / 2));
            self.troubles.insert(
                "flows",
                format!("there were over {MAX_FLOWS} flows, and the oldest are forgotten"),
            );
        }
        let Roce { source, destination, source_port, destination_qp, dscp, .. } = *roce;
        let id = FlowId {
            seen_at: packet.seen_at.to_owned(),
            source,
            destination,
            source_port,
            destination_qp,
        };
        self.flows.entry(id).or_insert_with_key(|id| SeenFlow {
            id: id.clone(),
            dscp,
            packets: 0,
            bytes: 0,
            ecn_marked_packets: 0,
            cnps: 0,
            samples: 0,
            first: packet.time,
            last: packet.time,
            rate_bps: None,
        })
    }

    fn count(&mut self, place: &str, counts: &[(Key, u64)]) {
        if self.places.len() < MAX_PLACES && !self.places.contains_key(place) {
            self.places.insert(place.to_owned(), BTreeMap::new());
        }
        let Some(totals) = self.places.get_mut(place) else { return };
        for &(key, count) in counts {
            let total = totals.entry(key).or_default();
            *total = total.wrapping_add(count);
        }
    }
}
