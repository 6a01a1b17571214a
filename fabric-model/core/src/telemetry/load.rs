//! The few rates that say how a port is doing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{counters::Counter, rates::Rates, topology::PortName, units::BitRate};

/// What is not known is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PortLoad {
    pub device: String,
    pub port: String,
    pub neighbor: Option<PortName>,
    pub up: Option<bool>,
    pub speed_bps: Option<BitRate>,
    pub rx_bps: Option<BitRate>,
    pub tx_bps: Option<BitRate>,
    /// The busier direction, as a share of the speed.
    pub load: Option<f64>,
    /// The share of time for which the neighbour stopped this port's worst priority.
    pub paused: Option<f64>,
    /// The rest are events in a second. Marks are those that a switch made or a NIC received.
    pub rx_pause_frames: Option<f64>,
    pub tx_pause_frames: Option<f64>,
    pub marks: Option<f64>,
    pub drops: Option<f64>,
    pub errors: Option<f64>,
}

/// What makes a port the worst.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Order {
    /// Errors and drops, then pauses, then marks, then load.
    #[default]
    Worst,
    Load,
    Pauses,
    Marks,
    Errors,
}
crate::parse_by_name!(Order, "order");

impl Rates {
    pub fn loads(&self) -> impl Iterator<Item = PortLoad> {
        (0..self.device.ports.len()).map(|row| self.load_of(row))
    }

    pub fn load_of(&self, row: usize) -> PortLoad {
        use Counter::*;
        let port = &self.device.ports[row];
        let rate = |counter| self.per_second.total(counter, row);
        // Priorities need not cover the port, so they come last.
        let bits = |whole: Counter, rdma| {
            let bytes = self.per_second.get(whole.of_port(), row).or(rate(rdma)).or(rate(whole));
            bytes.map(|bytes| BitRate((8.0 * bytes) as u64))
        };
        let (rx_bps, tx_bps) = (bits(RxBytes, RdmaRxBytes), bits(TxBytes, RdmaTxBytes));
        let known = |counters: &[Counter], join| {
            counters.iter().filter_map(|&counter| rate(counter)).reduce(join)
        };
        PortLoad {
            device: self.device.name.clone(),
            port: port.name.clone(),
            neighbor: port.neighbor.clone(),
            up: port.up,
            speed_bps: port.speed,
            rx_bps,
            tx_bps,
            load: rx_bps
                .max(tx_bps)
                .zip(port.speed.filter(|speed| speed.0 > 0))
                .map(|(bits, speed)| bits.0 as f64 / speed.0 as f64),
            paused: self.per_second.highest(RxPauseNanos, row).map(|nanos| nanos / 1e9),
            rx_pause_frames: rate(RxPauseFrames),
            tx_pause_frames: rate(TxPauseFrames),
            marks: rate(EcnMarkedPackets).or(rate(CeReceived)),
            drops: known(&[RxDrops, Drops], (|a, b| a + b) as fn(f64, f64) -> f64),
            // One damaged frame may show in all of these.
            errors: known(&[RxErrors, RxCrcErrors, FecUncorrectable], f64::max),
        }
    }
}

impl Order {
    /// Worst first. Ports that are alike keep their order.
    pub fn sort(self, ports: &mut [PortLoad]) {
        let measures = |port: &PortLoad| {
            let known = |value: Option<f64>| value.unwrap_or(0.0);
            let faults = known(port.errors) + known(port.drops);
            let (paused, frames) =
                (known(port.paused), known(port.rx_pause_frames) + known(port.tx_pause_frames));
            let (marks, load) = (known(port.marks), known(port.load));
            match self {
                Self::Worst | Self::Errors => [faults, paused, frames, marks, load],
                Self::Pauses => [paused, frames, faults, marks, load],
                Self::Marks => [marks, paused, frames, faults, load],
                Self::Load => [load, faults, paused, frames, marks],
            }
        };
        // The bits of floats that are not negative sort as the floats do.
        ports.sort_by_cached_key(|port| std::cmp::Reverse(measures(port).map(f64::to_bits)));
    }
}
