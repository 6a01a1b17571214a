//! The sending end of a queue pair: pacing, the window, and go-back-N.
//!
//! Packets are numbered from the start of the queue pair's life, across its messages.

use weir_model::{
    topology::PortId,
    units::{Bytes, Nanos},
};

use crate::{
    NEVER, Twin,
    dcqcn::{DcqcnConfig, Limiter},
    model::Dialect,
    packet::{Agenda, Event, Kind, Packet},
    wire::{Wire, rounded_time},
};

/// In `Twin::ready_at`: a queue pair that waits for an ACK before it can send more.
pub(crate) const BLOCKED: u64 = NEVER - 1;

/// In `Twin::ready_at`: everything that it was given is acknowledged, so it can leave the rota.
pub(crate) const DONE: u64 = NEVER;

/// An ACK is asked for at the end of a message, after this many packets, or after this long.
const PACKETS_PER_ACK: u64 = 8;
const MAX_WITHOUT_ACK: u64 = Nanos::micros(100).0;
/// The InfiniBand timeout of 4.096 us times two to the power of 14, as perftest sets it.
pub(crate) const ACK_TIMEOUT: u64 = 4096 << 14;
/// The most that the 3-bit retry count can hold.
pub(crate) const RETRIES: u8 = 7;

/// How the messages of one queue pair, which are all alike, divide into packets.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) packets: u64,
    payload: u16,
    last_payload: u16,
}

#[derive(Clone)]
pub(crate) struct Sender {
    pub(crate) port: PortId,
    pub(crate) priority: u8,
    /// Where its path begins in `Twin::paths`.
    pub(crate) path: u32,
    pub(crate) message: Message,
    pub(crate) limiter: Limiter,
    pub(crate) in_rota: bool,
    /// When this is acknowledged, the flow or the job's step is over.
    pub(crate) quota: u64,
    pub(crate) posted: u64,
    pub(crate) acked: u64,
    /// Packets that a reduced run took as sent. They have no numbers, so messages end sooner.
    pub(crate) skipped: u64,
    next: u64,
    /// The end of the message that `next` is in.
    message_end: u64,
    /// With a fraction, so that rounding does not add up.
    paced_until: f64,
    /// The same in whole nanoseconds.
    sends_at: u64,
    /// The last rate and size that were paced in whole nanoseconds, and the time that they took.
    last_gap: (u64, u16, u64),
    /// In packets.
    window: u64,
    ack_asked_at: u64,
    pub(crate) timeout: u64,
    timer_running: bool,
    /// The highest packet ever sent, and when the wait for its ACK began.
    sent: u64,
    waiting_since: u64,
    retries: u8,
}

impl Message {
    pub(crate) fn new(size: Bytes, payload: u16) -> Self {
        let packets = size.0.div_ceil(payload.into()).max(1);
        Self {
            packets,
            payload,
            last_payload: (size.0 - (packets - 1) * u64::from(payload)) as u16,
        }
    }
}

impl Sender {
    pub(crate) fn new(
        port: PortId,
        priority: u8,
        message: Message,
        window: u64,
        limiter: Limiter,
    ) -> Self {
        Self {
            port,
            priority,
            path: 0,
            message,
            limiter,
            in_rota: false,
            quota: 0,
            posted: 0,
            acked: 0,
            skipped: 0,
            next: 0,
            message_end: message.packets,
            paced_until: 0.0,
            sends_at: 0,
            last_gap: (0, 0, 0),
            window,
            ack_asked_at: 0,
            timeout: ACK_TIMEOUT,
            timer_running: false,
            sent: 0,
            waiting_since: 0,
            retries: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn ready_at(&self) -> u64 {
        if self.acked == self.posted {
            DONE
        } else if self.next == self.posted || self.next - self.acked >= self.window {
            BLOCKED
        } else {
            self.sends_at
        }
    }

    /// Takes the next packet, and works out when the one after may be sent.
    #[inline(always)]
    pub(crate) fn next_packet<D: Dialect>(
        &mut self,
        pair: u32,
        settings: &DcqcnConfig,
        wire: &Wire,
        agenda: &mut Agenda,
    ) -> Packet {
        let (moment, number) = (agenda.moment(), self.next);
        self.next += 1;
        let ends_message = self.next == self.message_end;
        let mut payload = self.message.payload;
        if ends_message {
            payload = self.message.last_payload;
            self.message_end += self.message.packets;
        }
        self.limiter.catch_up::<D>(moment, settings);
        self.pace::<D>(moment.now, payload, settings, wire);

        let wants_ack = !D::RULES.coalesces_acks
            || ends_message
            || self.next.is_multiple_of(PACKETS_PER_ACK)
            || self.ready_at() >= self.ack_asked_at + MAX_WITHOUT_ACK;
        if wants_ack {
            self.ack_asked_at = moment.now;
        }
        if D::RULES.times_out {
            if self.sent == self.acked {
                self.waiting_since = moment.now;
            }
            self.sent = self.sent.max(self.next);
            if !std::mem::replace(&mut self.timer_running, true) {
                agenda.schedule(self.timeout, Event::AckOverdue { pair });
            }
        }
        Packet::new(Kind::Data, pair, number, self.path, payload + D::RULES.header, self.priority)
            .wanting_ack_if(wants_ack)
    }

    #[inline(always)]
    fn pace<D: Dialect>(&mut self, now: u64, payload: u16, settings: &DcqcnConfig, wire: &Wire) {
        let (size, rate) = (payload + D::RULES.header, self.limiter.rate);
        if !D::RULES.limiter_follows_rate {
            if (self.last_gap.0, self.last_gap.1) != (rate, size) {
                self.last_gap = (rate, size, rounded_time(size, rate));
            }
            self.sends_at = now + self.last_gap.2;
        } else if self.limiter.engaged {
            // Waiting behind one frame of another queue pair costs this one nothing.
            let start =
                self.paced_until.max(now.saturating_sub(wire.full_frame_time()) as i64 as f64);
            self.paced_until =
                self.limiter.paid_at::<D>(start, (size + D::RULES.frame_gap).into(), settings);
            self.sends_at = self.paced_until as i64 as u64;
            self.limiter.on_sent::<D>(payload.into(), settings);
        }
    }

    fn go_back(&mut self) {
        self.next = self.acked;
        self.message_end = self.end_of_message_with(self.next);
    }

    pub(crate) fn end_of_message_with(&self, packet: u64) -> u64 {
        ((packet + self.skipped) / self.message.packets + 1) * self.message.packets - self.skipped
    }

    /// The packets of its quota that are not yet sent.
    pub(crate) fn unsent(&self) -> u64 {
        self.quota - self.next.max(self.sent)
    }

    /// Fewer than are unsent. [`Self::repost`] must follow.
    pub(crate) fn skip(&mut self, packets: u64) {
        (self.skipped, self.quota) = (self.skipped + packets, self.quota - packets);
        self.message_end = self.end_of_message_with(self.next);
    }

    pub(crate) fn repost(&mut self, end: u64) {
        self.posted = end.max(self.next).max(self.sent);
    }
}

impl Twin {
    /// Gives a queue pair one more message. The caller then serves its NIC.
    pub(crate) fn post<D: Dialect>(&mut self, pair: u32) {
        let sender = &mut self.senders[pair as usize];
        let nic = &self.nics[self.ports[sender.port.index()].nic as usize];
        sender.posted = sender.end_of_message_with(sender.posted);
        if !D::RULES.keeps_rate {
            (sender.limiter, sender.sends_at) = (Limiter::released(&nic.settings), 0);
        }
        self.join_rota(pair);
    }

    pub(crate) fn join_rota(&mut self, pair: u32) {
        let sender = &mut self.senders[pair as usize];
        let nic = &mut self.nics[self.ports[sender.port.index()].nic as usize];
        if !std::mem::replace(&mut sender.in_rota, true) {
            nic.rota.push(pair);
        }
        self.ready_at[pair as usize] = sender.ready_at();
        nic.look_again();
    }

    /// An ACK, NACK or CNP has come back.
    #[inline(always)]
    pub(crate) fn sender_hears<D: Dialect>(&mut self, packet: Packet) {
        let sender = &mut self.senders[packet.pair() as usize];
        let (id, port) = (sender.port, &self.ports[sender.port.index()]);
        let nic = &mut self.nics[port.nic as usize];
        if packet.is_congested() && !nic.heeds_cnps {
            nic.counters.cnp_ignored += 1;
        } else if packet.is_congested() {
            nic.counters.cnp_handled += 1;
            sender.limiter.on_cnp::<D>(self.agenda.moment(), &nic.settings);
        }
        if packet.is(Kind::Cnp) {
            return;
        }
        let acknowledged = packet.number_near(sender.acked);
        let advances = acknowledged > sender.acked;
        if advances {
            (sender.acked, sender.waiting_since, sender.retries) =
                (acknowledged, self.agenda.now(), 0);
        }
        if packet.is(Kind::Nack) || sender.next < sender.acked {
            nic.counters.sequence_naks += u64::from(packet.is(Kind::Nack));
            sender.go_back();
        }
        let ready_at = sender.ready_at();
        if std::mem::replace(&mut self.ready_at[packet.pair() as usize], ready_at) != ready_at {
            nic.look_again();
        }
        let can_be_left = port.can_be_left::<D>(nic, self.agenda.now());
        if advances && sender.acked == sender.quota {
            self.quota_met(packet.pair());
        }
        if !can_be_left {
            self.serve::<D>(id);
        }
    }

    #[inline(never)]
    pub(crate) fn check_for_timeout<D: Dialect>(&mut self, pair: u32) {
        let now = self.agenda.now();
        let sender = &mut self.senders[pair as usize];
        if sender.sent == sender.acked {
            sender.timer_running = false;
            return;
        }
        let deadline = sender.waiting_since + sender.timeout;
        if deadline > now {
            return self.agenda.schedule(deadline - now, Event::AckOverdue { pair });
        }
        let port = sender.port;
        let nic = &mut self.nics[self.ports[port.index()].nic as usize];
        nic.counters.ack_timeouts += 1;
        // Giving up is for `Twin::finish` to act on. A lab that runs on sees the sender keep trying.
        if sender.retries == RETRIES {
            self.gave_up.get_or_insert(pair);
        }
        (sender.retries, sender.waiting_since) = (sender.retries.saturating_add(1), now);
        sender.go_back();
        self.ready_at[pair as usize] = sender.ready_at();
        nic.look_again();
        self.agenda.schedule(sender.timeout, Event::AckOverdue { pair });
        self.serve::<D>(port);
    }
}
