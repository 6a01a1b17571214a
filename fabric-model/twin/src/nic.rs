//! Which frame a NIC sends next.

use weir_model::{
    topology::PortId,
    units::{BitRate, Bytes},
};

use crate::{NEVER, NicCounters, Twin, dcqcn::Settings, model::Dialect, packet::Event};

/// In `Twin::ready_at`: a queue pair that waits for an ACK before it can send more.
pub(crate) const BLOCKED: u64 = NEVER - 1;
/// In `Twin::ready_at`: everything that it was given is acknowledged, so it can leave the rota.
pub(crate) const DONE: u64 = NEVER;

pub(crate) struct Nic {
    pub(crate) settings: Settings,
    pub(crate) counters: NicCounters,
    /// The queue pairs that take turns, oldest first.
    pub(crate) rota: Vec<u32>,
    last_served: usize,
    /// No search before this time can find anything, which spares most of them.
    quiet_until: u64,
    wakes_at: u64,
    pub(crate) cap: Option<BitRate>,
    capped_until: u64,
    pub(crate) sends_cnps: bool,
    pub(crate) heeds_cnps: bool,
}

impl Nic {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            counters: NicCounters::default(),
            rota: Vec::new(),
            last_served: 0,
            quiet_until: 0,
            wakes_at: NEVER,
            cap: None,
            capped_until: 0,
            sends_cnps: true,
            heeds_cnps: true,
        }
    }

    /// Something has changed that the last search did not know of.
    #[inline(always)]
    pub(crate) fn look_again(&mut self) {
        self.quiet_until = self.capped_until;
    }
}

impl Twin {
    /// Starts the next frame, if the port is idle and has one: feedback first, then data.
    pub(crate) fn serve_nic<D: Dialect>(&mut self, id: PortId) {
        let port = &mut self.ports[id.index()];
        if port.busy {
            return;
        }
        let nic = port.owner as usize;
        if let Some(frame) = port.urgent.pop_front() {
            self.transmit_urgent::<D>(id, frame);
        } else if let Some((priority, feedback)) = self.dequeue(id) {
            self.transmit::<D>(id, priority, feedback);
        } else if let Some(pair) = self.next_in_rota::<D>(id, nic) {
            let packet = self.next_packet::<D>(pair, nic);
            self.transmit::<D>(id, packet.priority, packet);
            self.charge_cap::<D>(nic, packet.size);
        } else {
            self.set_wake_up::<D>(id, nic);
        }
    }

    pub(crate) fn wake_nic<D: Dialect>(&mut self, id: PortId) {
        let nic = &mut self.nics[self.ports[id.index()].owner as usize];
        if nic.wakes_at == self.agenda.now() {
            nic.wakes_at = NEVER;
            self.serve_nic::<D>(id);
        }
    }

    /// Round robin, a packet a turn, starting after the queue pair that was served last.
    #[inline(always)]
    fn next_in_rota<D: Dialect>(&mut self, id: PortId, nic_index: usize) -> Option<u32> {
        let now = self.agenda.now();
        let nic = &mut self.nics[nic_index];
        if now < nic.quiet_until {
            return None;
        }
        let paused = self.ports[id.index()].paused;
        let count = nic.rota.len();
        let mut position =
            if nic.last_served < count { nic.last_served } else { nic.last_served % count.max(1) };
        let (mut chosen, mut first_done, mut earliest) = (None, usize::MAX, NEVER);
        for _ in 0..count {
            position = if position + 1 == count { 0 } else { position + 1 };
            let pair = nic.rota[position];
            let ready_at = self.ready_at[pair as usize];
            let is_paused = paused != 0 && paused >> self.senders[pair as usize].priority & 1 == 1;
            if ready_at <= now && !is_paused {
                (chosen, nic.last_served) = (Some(pair), position);
                break;
            }
            if ready_at == DONE {
                first_done = first_done.min(position);
            }
            if D::RULES.oversleeps || !is_paused {
                earliest = earliest.min(ready_at);
            }
        }
        if chosen.is_none() {
            nic.quiet_until = earliest;
        }
        if first_done < count {
            self.shorten_rota(nic_index, first_done, chosen);
        }
        chosen
    }

    /// Finished queue pairs leave only when a search steps over one. ns-3 does so, and it shifts
    /// whose turn is next.
    #[cold]
    fn shorten_rota(&mut self, nic: usize, from: usize, chosen: Option<u32>) {
        let nic = &mut self.nics[nic];
        for pair in nic.rota.extract_if(from.., |pair| self.ready_at[*pair as usize] == DONE) {
            self.senders[pair as usize].in_rota = false;
        }
        if let Some(position) = nic.rota.iter().position(|&pair| Some(pair) == chosen) {
            nic.last_served = position;
        }
    }

    #[inline(always)]
    fn set_wake_up<D: Dialect>(&mut self, id: PortId, nic: usize) {
        let now = self.agenda.now();
        let nic = &mut self.nics[nic];
        let may_set = if D::RULES.oversleeps {
            nic.wakes_at == NEVER
        } else {
            nic.quiet_until < nic.wakes_at
        };
        if may_set && now < nic.quiet_until && nic.quiet_until < BLOCKED {
            nic.wakes_at = nic.quiet_until;
            self.agenda.schedule(nic.wakes_at - now, Event::NicWakes(id));
        }
    }

    #[inline(always)]
    fn charge_cap<D: Dialect>(&mut self, nic: usize, size: u16) {
        let nic = &mut self.nics[nic];
        if let Some(cap) = nic.cap {
            nic.capped_until =
                self.agenda.now() + cap.time_for(Bytes((size + D::RULES.frame_gap).into())).0;
            nic.look_again();
        }
    }
}
