//! The sending end of a queue pair: pacing, the window, and go-back-N.
//!
//! Packets are numbered from the start of the queue pair's life, across its messages.

use weir_model::{
    topology::PortId,
    units::{Bytes, Nanos},
};

use crate::{
    Twin,
    dcqcn::Limiter,
    model::Dialect,
    nic::{BLOCKED, DONE},
    packet::{Event, Kind, Packet},
    port::rounded_time,
};

/// An ACK is asked for at the end of a message, after this many packets, or after this long.
const PACKETS_PER_ACK: u64 = 8;
const LONGEST_WITHOUT_ACK: u64 = Nanos::micros(100).0;
/// The InfiniBand timeout of 4.096 us times two to the power of 14, as perftest sets it.
pub(crate) const ACK_TIMEOUT: u64 = 4096 << 14;
/// The most that the 3-bit retry count can hold.
pub(crate) const RETRIES: u8 = 7;

/// How the messages of one queue pair, which are all alike, divide into packets.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) packets: u64,
    last_payload: u16,
}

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
    next: u64,
    /// The end of the message that `next` is in.
    message_end: u64,
    /// With a fraction, so that rounding does not add up.
    paced_until: f64,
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
        Self { packets, last_payload: (size.0 - (packets - 1) * u64::from(payload)) as u16 }
    }
}

impl Sender {
    pub(crate) fn new(port: PortId, priority: u8, message: Message, limiter: Limiter) -> Self {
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
            next: 0,
            message_end: message.packets,
            paced_until: 0.0,
            ack_asked_at: 0,
            timeout: ACK_TIMEOUT,
            timer_running: false,
            sent: 0,
            waiting_since: 0,
            retries: 0,
        }
    }

    #[inline(always)]
    fn ready_at(&self, window: u64) -> u64 {
        if self.acked == self.posted {
            DONE
        } else if self.next == self.posted || self.next - self.acked >= window {
            BLOCKED
        } else {
            self.paced_until as i64 as u64
        }
    }

    fn go_back(&mut self) {
        self.next = self.acked;
        self.message_end = (self.next / self.message.packets + 1) * self.message.packets;
    }
}

impl Twin {
    /// Gives a queue pair one more message. The caller then serves its NIC.
    pub(crate) fn post<D: Dialect>(&mut self, pair: u32) {
        let sender = &mut self.senders[pair as usize];
        let nic = &mut self.nics[self.ports[sender.port.index()].owner as usize];
        sender.posted += sender.message.packets;
        if !D::RULES.keeps_rate {
            (sender.limiter, sender.paced_until) = (Limiter::released(&nic.settings), 0.0);
        }
        if !std::mem::replace(&mut sender.in_rota, true) {
            nic.rota.push(pair);
        }
        self.ready_at[pair as usize] = sender.ready_at(self.window_packets);
        nic.look_again();
    }

    /// Takes a queue pair's next packet, and works out when it may send the one after.
    #[inline(always)]
    pub(crate) fn next_packet<D: Dialect>(&mut self, pair: u32, nic: usize) -> Packet {
        let moment = self.agenda.moment();
        let settings = &self.nics[nic].settings;
        let sender = &mut self.senders[pair as usize];
        let number = sender.next;
        sender.next += 1;
        let ends_message = sender.next == sender.message_end;
        let mut payload = self.payload;
        if ends_message {
            payload = sender.message.last_payload;
            sender.message_end += sender.message.packets;
        }
        let size = payload + D::RULES.header;

        sender.limiter.catch_up::<D>(moment, settings);
        if !D::RULES.limiter_follows_rate {
            sender.paced_until =
                (moment.now + rounded_time(size, sender.limiter.rate)) as i64 as f64;
        } else if sender.limiter.engaged {
            // Waiting behind one frame of another queue pair costs this one nothing.
            let credit = self.ports[sender.port.index()].wire.full_frame_time();
            let start = sender.paced_until.max(moment.now.saturating_sub(credit) as f64);
            sender.paced_until =
                sender.limiter.paid_at::<D>(start, (size + D::RULES.frame_gap).into(), settings);
            sender.limiter.on_sent::<D>(payload.into(), settings);
        }
        let ready_at = sender.ready_at(self.window_packets);
        self.ready_at[pair as usize] = ready_at;

        let wants_ack = !D::RULES.coalesces_acks
            || ends_message
            || sender.next.is_multiple_of(PACKETS_PER_ACK)
            || ready_at >= sender.ack_asked_at + LONGEST_WITHOUT_ACK;
        if wants_ack {
            sender.ack_asked_at = moment.now;
        }
        if D::RULES.times_out {
            if sender.sent == sender.acked {
                sender.waiting_since = moment.now;
            }
            sender.sent = sender.sent.max(sender.next);
            if !std::mem::replace(&mut sender.timer_running, true) {
                self.agenda.schedule(sender.timeout, Event::AckOverdue { pair });
            }
        }
        let (hop, priority) = (sender.path, sender.priority);
        Packet {
            pair,
            sequence: number as u32,
            hop,
            size,
            priority,
            kind: Kind::Data,
            congested: false,
            wants_ack,
        }
    }

    /// An ACK, NACK or CNP has come back.
    #[inline(always)]
    pub(crate) fn sender_hears<D: Dialect>(&mut self, packet: Packet) {
        let sender = &mut self.senders[packet.pair as usize];
        let port = sender.port;
        let nic = &mut self.nics[self.ports[port.index()].owner as usize];
        if packet.congested && !nic.heeds_cnps {
            nic.counters.cnp_ignored += 1;
        } else if packet.congested {
            nic.counters.cnp_handled += 1;
            sender.limiter.on_cnp::<D>(self.agenda.moment(), &nic.settings);
        }
        if packet.kind == Kind::Cnp {
            return;
        }
        let acknowledged = packet.number_near(sender.acked);
        let advances = acknowledged > sender.acked;
        if advances {
            (sender.acked, sender.waiting_since, sender.retries) =
                (acknowledged, self.agenda.now(), 0);
        }
        if packet.kind == Kind::Nack || sender.next < sender.acked {
            nic.counters.sequence_naks += u64::from(packet.kind == Kind::Nack);
            sender.go_back();
        }
        let ready_at = sender.ready_at(self.window_packets);
        if std::mem::replace(&mut self.ready_at[packet.pair as usize], ready_at) != ready_at {
            nic.look_again();
        }
        if advances && sender.acked == sender.quota {
            self.quota_met(packet.pair);
        }
        self.serve_nic::<D>(port);
    }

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
        let nic = &mut self.nics[self.ports[port.index()].owner as usize];
        nic.counters.ack_timeouts += 1;
        // Giving up is for `Twin::finish` to act on. A lab that runs on sees the sender keep trying.
        if sender.retries == RETRIES {
            self.gave_up.get_or_insert(pair);
        }
        (sender.retries, sender.waiting_since) = (sender.retries.saturating_add(1), now);
        sender.go_back();
        self.ready_at[pair as usize] = sender.ready_at(self.window_packets);
        nic.look_again();
        self.agenda.schedule(sender.timeout, Event::AckOverdue { pair });
        self.serve_nic::<D>(port);
    }
}
