//! A packet's way through a switch: admission, queueing, marking.

use rand::Rng;
use weir_model::{ecn::Ecn, topology::PortId};

use crate::{
    Twin,
    model::Dialect,
    packet::{Kind, Packet},
};

/// An ECN curve in the form that is quickest to ask.
pub(crate) struct Marking {
    kmin: u64,
    kmax: u64,
    probability_per_byte: f64,
}

impl Marking {
    pub(crate) fn new(curve: Option<Ecn>) -> Self {
        let Some(Ecn { kmin, kmax, pmax }) = curve else {
            return Self { kmin: u64::MAX, kmax: u64::MAX, probability_per_byte: 0.0 };
        };
        let ramp = kmax.0.saturating_sub(kmin.0).max(1);
        Self { kmin: kmin.0, kmax: kmax.0, probability_per_byte: pmax.as_fraction() / ramp as f64 }
    }

    #[inline(always)]
    fn marks(&self, queue_bytes: u64, rng: &mut impl Rng) -> bool {
        queue_bytes > self.kmin
            && (queue_bytes > self.kmax
                || rng.random::<f64>()
                    < (queue_bytes - self.kmin) as f64 * self.probability_per_byte)
    }
}

impl Twin {
    #[inline(always)]
    pub(crate) fn switch_receives<D: Dialect>(&mut self, mut packet: Packet) {
        let ingress = self.paths[packet.hop as usize].peer();
        packet.hop += 1;
        if self.is_lossless(packet.priority) && !self.admit::<D>(ingress, &packet) {
            return;
        }
        let egress = self.paths[packet.hop as usize];
        self.enqueue(egress, packet.priority, packet);
        self.serve_switch_port::<D>(egress);
    }

    /// Starts the next frame, if the port is idle and has one.
    #[inline(always)]
    pub(crate) fn serve_switch_port<D: Dialect>(&mut self, id: PortId) {
        let port = &mut self.ports[id.index()];
        if port.busy {
            return;
        }
        if let Some(frame) = port.urgent.pop_front() {
            return self.transmit_urgent::<D>(id, frame);
        }
        let Some((priority, mut packet)) = self.dequeue(id) else { return };
        // Busy already, in case the resume that this packet causes must leave by the same port.
        self.ports[id.index()].busy = true;
        if self.is_lossless(priority) {
            self.mark(id, &mut packet);
            self.release::<D>(self.paths[packet.hop as usize - 1].peer(), &packet);
        }
        self.transmit::<D>(id, priority, packet);
    }

    #[inline(always)]
    fn is_lossless(&self, priority: u8) -> bool {
        self.lossless >> priority & 1 == 1
    }

    #[inline(always)]
    fn admit<D: Dialect>(&mut self, ingress: PortId, packet: &Packet) -> bool {
        let port = &self.ports[ingress.index()];
        let pool = &mut self.pools[port.owner as usize];
        let lane = &mut self.lanes[(ingress, packet.priority)];
        if !lane.ingress.admit(packet.size.into(), pool, port.threshold_shift, port.headroom) {
            lane.drops += 1;
            return false;
        }
        if lane.ingress.should_pause(pool.threshold(port.threshold_shift)) && !lane.pause.sending {
            self.send_pfc::<D>(ingress, packet.priority, true);
        }
        true
    }

    /// A packet's bytes are free from the moment that it starts to leave.
    #[inline(always)]
    fn release<D: Dialect>(&mut self, ingress: PortId, packet: &Packet) {
        let port = &self.ports[ingress.index()];
        let pool = &mut self.pools[port.owner as usize];
        let lane = &mut self.lanes[(ingress, packet.priority)];
        lane.ingress.release(packet.size.into(), pool);
        if lane.pause.sending
            && lane.ingress.may_resume(pool.threshold(port.threshold_shift), D::RULES.resume_offset)
        {
            self.send_pfc::<D>(ingress, packet.priority, false);
        }
    }

    /// Judges by what the packet leaves behind it in the queue.
    #[inline(always)]
    fn mark(&mut self, egress: PortId, packet: &mut Packet) {
        let lane = &mut self.lanes[(egress, packet.priority)];
        if self.ports[egress.index()].marking.marks(lane.queue_bytes, &mut self.rng)
            && packet.kind == Kind::Data
        {
            packet.congested = true;
            lane.marked_packets += 1;
        }
    }
}
