//! What NICs and switch ports have in common: queues by priority, and a wire.

use std::{
    collections::VecDeque,
    ops::{Index, IndexMut},
};

use rand::Rng;
use weir_model::{topology::PortId, workload::PRIORITIES};

use crate::{
    Scenario, Twin,
    buffer::Ingress,
    model::Dialect,
    packet::{Event, Kind, Packet},
    pfc::Pause,
    switch::Marking,
};

pub(crate) struct Port {
    pub(crate) busy: bool,
    /// A bit for each priority whose queue holds something.
    pub(crate) queued: u8,
    /// A bit for each priority that the neighbour has paused.
    pub(crate) paused: u8,
    pub(crate) last_served: u8,
    pub(crate) is_nic: bool,
    faces_nic: bool,
    /// The pause threshold is the free pool shifted right by this.
    pub(crate) threshold_shift: u8,
    /// Its place in `Twin::nics`, or its switch's place in `Twin::pools`.
    pub(crate) owner: u32,
    pub(crate) headroom: u64,
    pub(crate) marking: Marking,
    /// Frames that go before all others and cannot be paused.
    pub(crate) urgent: VecDeque<Packet>,
    pub(crate) wire: Wire,
}

pub(crate) struct Wire {
    pub(crate) speed: u64,
    pub(crate) delay: u64,
    /// A frame is lost if a 32-bit draw falls below this.
    pub(crate) loss: u64,
    /// Nanoseconds, with 32 bits of fraction.
    byte_time: u64,
    fraction_carried: u64,
    /// Rounded times of the two sizes that nearly all frames have.
    full_frame: (u16, u64),
    ack_time: u64,
}

/// One priority of one port.
#[derive(Default)]
pub(crate) struct Lane {
    pub(crate) queue: VecDeque<Packet>,
    pub(crate) queue_bytes: u64,
    pub(crate) peak_queue_bytes: u64,
    pub(crate) tx_bytes: u64,
    pub(crate) tx_packets: u64,
    pub(crate) marked_packets: u64,
    /// On ingress, for want of headroom.
    pub(crate) drops: u64,
    pub(crate) ingress: Ingress,
    pub(crate) pause: Pause,
}

/// Every port's lanes, by priority. A priority that nothing uses takes no memory.
#[derive(Default)]
pub(crate) struct Lanes([Vec<Lane>; PRIORITIES]);

impl Port {
    pub(crate) fn new(scenario: &Scenario, id: PortId) -> Self {
        let speed = scenario.speed(id).0;
        let topology = scenario.topology();
        let wire = Wire {
            speed,
            delay: scenario.delay(id).0,
            loss: loss_threshold(topology.link_of(id).loss.as_fraction()),
            byte_time: ((8_000_000_000u128 << 32) / u128::from(speed)) as u64,
            fraction_carried: 0,
            full_frame: (scenario.full_frame(), rounded_time(scenario.full_frame(), speed)),
            ack_time: rounded_time(scenario.model().rules().ack_size, speed),
        };
        Self {
            busy: false,
            queued: 0,
            paused: 0,
            last_served: 0,
            is_nic: topology.is_nic(id),
            faces_nic: topology.is_nic(id.peer()),
            threshold_shift: 0,
            owner: 0,
            headroom: 0,
            marking: Marking::new(None),
            urgent: VecDeque::new(),
            wire,
        }
    }
}

impl Wire {
    /// How long a frame occupies the wire.
    #[inline(always)]
    fn send_time<D: Dialect>(&mut self, size: u16) -> u64 {
        if !D::RULES.rounds_down {
            let time =
                u64::from(size + D::RULES.frame_gap) * self.byte_time + self.fraction_carried;
            self.fraction_carried = time & u64::from(u32::MAX);
            time >> 32
        } else if size == self.full_frame.0 {
            self.full_frame.1
        } else if size == D::RULES.ack_size {
            self.ack_time
        } else {
            rounded_time(size, self.speed)
        }
    }

    pub(crate) fn full_frame_time(&self) -> u64 {
        self.full_frame.1
    }
}

/// ns-3's own arithmetic: seconds as a float, cut to 64 binary places, then to nanoseconds.
/// Plain integer division differs by a nanosecond now and then.
#[inline]
pub(crate) fn rounded_time(size: u16, bits_per_second: u64) -> u64 {
    let seconds = f64::from(size) * 8.0 / bits_per_second as f64;
    let fixed_point = (seconds * 2f64.powi(64)) as u64;
    ((u128::from(fixed_point) * 1_000_000_000) >> 64) as u64
}

pub(crate) fn loss_threshold(fraction: f64) -> u64 {
    (fraction * 2f64.powi(32)).ceil() as u64
}

/// The priorities whose bits are set.
pub(crate) fn priorities(mask: u8) -> impl Iterator<Item = u8> {
    (0..PRIORITIES as u8).filter(move |priority| mask >> priority & 1 == 1)
}

impl Lanes {
    pub(crate) fn open(&mut self, priority: u8, ports: usize) {
        self.0[usize::from(priority)].resize_with(ports, Lane::default);
    }

    pub(crate) fn get(&self, port: PortId, priority: u8) -> Option<&Lane> {
        self.0.get(usize::from(priority))?.get(port.index())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PortId, &Lane)> {
        self.0.iter().flat_map(|lanes| (0..).map(PortId).zip(lanes))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.0.iter_mut().flatten()
    }
}

impl Index<(PortId, u8)> for Lanes {
    type Output = Lane;

    #[inline(always)]
    fn index(&self, (port, priority): (PortId, u8)) -> &Lane {
        &self.0[usize::from(priority) % PRIORITIES][port.index()]
    }
}

impl IndexMut<(PortId, u8)> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, (port, priority): (PortId, u8)) -> &mut Lane {
        &mut self.0[usize::from(priority) % PRIORITIES][port.index()]
    }
}

impl Twin {
    #[inline(always)]
    pub(crate) fn enqueue(&mut self, port: PortId, priority: u8, packet: Packet) {
        let lane = &mut self.lanes[(port, priority)];
        lane.queue.push_back(packet);
        lane.queue_bytes += u64::from(packet.size);
        lane.peak_queue_bytes = lane.peak_queue_bytes.max(lane.queue_bytes);
        self.ports[port.index()].queued |= 1 << priority;
    }

    /// The next queued frame that may leave. Lossy priorities, which carry only feedback, go
    /// first; the lossless ones take turns, a frame each.
    #[inline(always)]
    pub(crate) fn dequeue(&mut self, id: PortId) -> Option<(u8, Packet)> {
        let port = &mut self.ports[id.index()];
        let ready = port.queued & !port.paused;
        if ready == 0 {
            return None;
        }
        let priority = if ready & !self.lossless != 0 {
            (ready & !self.lossless).ilog2() as u8
        } else {
            let first = port.last_served + 1;
            let skipped = ready.rotate_right(first.into()).trailing_zeros() as u8;
            port.last_served = (first + skipped) % PRIORITIES as u8;
            port.last_served
        };
        let lane = &mut self.lanes[(id, priority)];
        let packet = lane.queue.pop_front()?;
        lane.queue_bytes -= u64::from(packet.size);
        port.queued &= !(u8::from(lane.queue.is_empty()) << priority);
        Some((priority, packet))
    }

    /// Starts a frame on an idle port, and counts it under `priority`.
    #[inline(always)]
    pub(crate) fn transmit<D: Dialect>(&mut self, id: PortId, priority: u8, packet: Packet) {
        let lane = &mut self.lanes[(id, priority)];
        lane.tx_bytes += u64::from(packet.size);
        lane.tx_packets += 1;
        let faces_nic = self.ports[id.index()].faces_nic;
        let arrival =
            if faces_nic { Event::NicReceives(packet) } else { Event::SwitchReceives(packet) };
        self.occupy_wire::<D>(id, packet.size, arrival);
    }

    #[inline(always)]
    pub(crate) fn transmit_urgent<D: Dialect>(&mut self, id: PortId, packet: Packet) {
        let Packet { priority, kind, size, .. } = packet;
        if let Kind::Pause | Kind::Resume = kind {
            self.occupy_wire::<D>(
                id,
                size,
                Event::PfcArrives { port: id.peer(), priority, pause: kind == Kind::Pause },
            );
        } else {
            self.transmit::<D>(id, priority, packet);
        }
    }

    #[inline(always)]
    fn occupy_wire<D: Dialect>(&mut self, id: PortId, size: u16, arrival: Event) {
        let port = &mut self.ports[id.index()];
        port.busy = true;
        let time = port.wire.send_time::<D>(size);
        let free = if port.is_nic { Event::NicPortFree(id) } else { Event::SwitchPortFree(id) };
        self.agenda.schedule(time, free);
        self.packet_hops += 1;
        if port.wire.loss > 0 && u64::from(self.rng.random::<u32>()) < port.wire.loss {
            self.lost_on_wires += 1;
        } else {
            self.agenda.schedule(time + port.wire.delay, arrival);
        }
    }

    /// For the rare callers that may be at either kind of port.
    #[inline(never)]
    pub(crate) fn serve<D: Dialect>(&mut self, port: PortId) {
        if self.ports[port.index()].is_nic {
            self.serve_nic::<D>(port)
        } else {
            self.serve_switch_port::<D>(port)
        }
    }
}
