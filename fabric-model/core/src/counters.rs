//! The counters that Weir knows, and flat columns to hold them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{input::unknown, units::Nanos, workload::PRIORITIES};

macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// One meaning for every vendor. The same counter may be kept by port or by priority.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Counter {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

counters! {
    /// Everything on the physical port, RDMA included.
    RxBytes "rx_bytes",
    TxBytes "tx_bytes",
    RxPackets "rx_packets",
    TxPackets "tx_packets",
    /// On ingress.
    RxDrops "rx_drops",
    /// On egress.
    Drops "drops",
    DroppedBytes "dropped_bytes",
    RxErrors "rx_errors",
    TxErrors "tx_errors",
    RxCrcErrors "rx_crc_errors",
    LinkDowns "link_downs",
    FecCorrected "fec_corrected_codewords",
    FecUncorrectable "fec_uncorrectable_codewords",
    /// The neighbour is pausing this port.
    RxPauseFrames "rx_pause_frames",
    /// This port is pausing its neighbour.
    TxPauseFrames "tx_pause_frames",
    RxPauseNanos "rx_pause_ns",
    TxPauseNanos "tx_pause_ns",
    EcnMarkedPackets "ecn_marked_packets",
    EcnMarkedBytes "ecn_marked_bytes",
    WredDrops "wred_drops",
    /// A gauge: the present depth.
    QueueBytes "queue_bytes",
    /// A gauge: the device's latest watermark.
    PeakQueueBytes "peak_queue_bytes",
    WatchdogStorms "watchdog_storms",
    WatchdogRestores "watchdog_restores",
    WatchdogDrops "watchdog_drops",
    WatchdogRxDrops "watchdog_rx_drops",
    /// A gauge: 1 while the PFC watchdog holds the queue as stormed.
    WatchdogStormed "watchdog_stormed",
    RdmaRxBytes "rdma_rx_bytes",
    RdmaTxBytes "rdma_tx_bytes",
    RdmaRxPackets "rdma_rx_packets",
    RdmaTxPackets "rdma_tx_packets",
    /// Packets that arrived with an ECN mark.
    CeReceived "ce_received",
    CnpSent "cnp_sent",
    CnpHandled "cnp_handled",
    CnpIgnored "cnp_ignored",
    OutOfSequence "out_of_sequence",
    /// Negative acknowledgements received for a gap in the sequence.
    SequenceNaks "sequence_naks",
    AckTimeouts "ack_timeouts",
    IcrcErrors "icrc_errors",
    /// The application had posted no receive buffer. Not a fault of the fabric.
    OutOfBuffer "out_of_buffer",
    BufferOverruns "buffer_overruns",
    RxReadRequests "rx_read_requests",
    RxWriteRequests "rx_write_requests",
}

impl Counter {
    /// A gauge is a present value, and has no rate.
    pub fn is_gauge(self) -> bool {
        matches!(self, Self::QueueBytes | Self::PeakQueueBytes | Self::WatchdogStormed)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|counter| counter.name() == name)
    }

    /// This counter for the whole port.
    pub fn of_port(self) -> Key {
        Key { priority: None, counter: self }
    }

    pub fn of_priority(self, priority: u8) -> Key {
        Key { priority: Some(priority), counter: self }
    }
}

impl FromStr for Counter {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::named(name)
            .ok_or_else(|| unknown("counter", name, Self::ALL.iter().map(|c| c.name())))
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Names a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub priority: Option<u8>,
    pub counter: Counter,
}

/// How a device keeps a counter, which a rate has to allow for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behaviour {
    /// The device copies it from the hardware only this often.
    #[serde(rename = "refresh_ns", default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Nanos>,
    /// Its width, if less than 64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<u8>,
    /// It stops at its highest value instead of wrapping.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saturates: bool,
}

/// The counters of one device that are not plain, fresh 64-bit values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Behaviours {
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "known_counters")]
    counters: BTreeMap<Counter, Behaviour>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "known_counters")]
    priorities: BTreeMap<Counter, Behaviour>,
}

impl Behaviours {
    pub fn of(&self, key: Key) -> Behaviour {
        let known = if key.priority.is_some() { &self.priorities } else { &self.counters };
        known.get(&key.counter).copied().unwrap_or_default()
    }

    pub fn declare(&mut self, key: Key, behaviour: Behaviour) {
        let known = if key.priority.is_some() { &mut self.priorities } else { &mut self.counters };
        if behaviour != Behaviour::default() && !key.counter.is_gauge() {
            known.insert(key.counter, behaviour);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counters.is_empty() && self.priorities.is_empty()
    }
}

/// Passes over the counters that a later version has added.
fn known_counters<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Counter, Behaviour>, D::Error> {
    let by_name = BTreeMap::<String, Behaviour>::deserialize(deserializer)?;
    Ok(by_name
        .into_iter()
        .filter_map(|(name, value)| Some((Counter::named(&name)?, value)))
        .collect())
}

/// Values by counter and port. What a device does not count is absent, never zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns<T>(BTreeMap<Key, Column<T>>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Column<T> {
    values: Vec<T>,
    /// A bit for each port.
    present: Vec<u64>,
}

impl<T: Copy + Default> Columns<T> {
    pub fn get(&self, key: Key, port: usize) -> Option<T> {
        self.0.get(&key)?.get(port)
    }

    pub fn set(&mut self, key: Key, port: usize, value: T) {
        let column = self.0.entry(key).or_default();
        if column.values.len() <= port {
            column.values.resize(port + 1, T::default());
            column.present.resize(port / 64 + 1, 0);
        }
        column.values[port] = value;
        column.present[port / 64] |= 1 << (port % 64);
    }

    /// Everything that is known of one port: its own counters, then each priority's.
    pub fn of_port(&self, port: usize) -> impl Iterator<Item = (Key, T)> {
        self.0.iter().filter_map(move |(&key, column)| Some((key, column.get(port)?)))
    }

    fn combine(&self, counter: Counter, port: usize, add: fn(T, T) -> T) -> Option<T> {
        let parts = (0..PRIORITIES as u8)
            .filter_map(|priority| self.get(counter.of_priority(priority), port));
        self.get(counter.of_port(), port).or_else(|| parts.reduce(add))
    }
}

impl Columns<u64> {
    /// The port's own counter, or else the sum over the priorities that keep it.
    pub fn total(&self, counter: Counter, port: usize) -> Option<u64> {
        self.combine(counter, port, u64::saturating_add)
    }
}

impl Columns<f64> {
    /// The port's own rate, or else the sum over the priorities that have one.
    pub fn total(&self, counter: Counter, port: usize) -> Option<f64> {
        self.combine(counter, port, |a, b| a + b)
    }
}

impl<T: Copy> Column<T> {
    fn get(&self, port: usize) -> Option<T> {
        let value = *self.values.get(port)?;
        (self.present[port / 64] >> (port % 64) & 1 == 1).then_some(value)
    }
}
