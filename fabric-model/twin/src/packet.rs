//! Frames, and the events that move them.

use weir_model::topology::PortId;

#[derive(Clone, Copy)]
pub(crate) struct Packet {
    /// The queue pair that it belongs to.
    pub(crate) pair: u32,
    /// The low bits of a packet's number; in an ACK or NACK, of the next one expected.
    pub(crate) sequence: u32,
    /// The place in `Twin::paths` of the port that it waits at, or last left by.
    pub(crate) hop: u32,
    /// In buffers. The wire may add a gap.
    pub(crate) size: u16,
    pub(crate) priority: u8,
    pub(crate) kind: Kind,
    /// Data: marked by a switch. ACK or NACK: it echoes a mark.
    pub(crate) congested: bool,
    pub(crate) wants_ack: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Data,
    Ack,
    Nack,
    Cnp,
    Pause,
    Resume,
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    SwitchReceives(Packet),
    NicReceives(Packet),
    SwitchPortFree(PortId),
    NicPortFree(PortId),
    NicWakes(PortId),
    PfcArrives {
        port: PortId,
        priority: u8,
        pause: bool,
    },
    /// Time for a port that is still pausing its neighbour to say so again.
    PauseRepeats {
        port: PortId,
        priority: u8,
    },
    PauseLapses {
        port: PortId,
        priority: u8,
    },
    AckOverdue {
        pair: u32,
    },
    FlowsDue,
    /// ns-3 starts a flow two events after it falls due, which decides ties in that nanosecond.
    FlowInstalled {
        pair: u32,
    },
    FlowStarts {
        pair: u32,
    },
    PhaseStarts {
        job: u32,
    },
}

impl Packet {
    /// The whole number of which `sequence` is the low bits, given one that is close to it.
    #[inline]
    pub(crate) fn number_near(&self, known: u64) -> u64 {
        known.wrapping_add_signed((self.sequence.wrapping_sub(known as u32) as i32).into())
    }
}
