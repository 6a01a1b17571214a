//! What a module reports of each lane, and how far each may drift.

use weir_model::counters::Counter::{self, LaserBias, RxPower, TxPower};

use super::{outlook::roughly, series::Trend};

/// All in decibels, and signed so that more is worse.
pub(super) struct Gauge {
    pub(super) counter: Counter,
    pub(super) name: &'static str,
    pub(super) sign: f32,
    /// The least drift of one lane from its siblings that is a trend. With them, it is twice this.
    pub(super) least: f32,
    /// How far from its first level a lane is taken to fail.
    pub(super) limit: f32,
    /// The most that one kelvin can explain.
    pub(super) per_kelvin: f32,
    pub(super) action: &'static str,
}

pub(super) const GAUGES: [Gauge; 3] = [
    Gauge {
        counter: RxPower,
        name: "receive power",
        sign: -1.0,
        least: 0.5,
        limit: 4.0,
        per_kelvin: 0.1,
        action: "Clean both connectors and look for a bent fibre. If the far end's transmit power is falling too, replace that module.",
    },
    Gauge {
        counter: TxPower,
        name: "transmit power",
        sign: -1.0,
        least: 0.4,
        limit: 3.0,
        per_kelvin: 0.1,
        action: "Replace this module at a quiet time: its laser is fading.",
    },
    Gauge {
        counter: LaserBias,
        name: "laser bias",
        sign: 1.0,
        least: 0.12,
        // Half as much current again.
        limit: 1.76,
        per_kelvin: 0.07,
        action: "Replace this module at a quiet time: its laser is ageing.",
    },
];

impl Gauge {
    pub(super) fn movement(&self, trend: &Trend) -> String {
        let (amount, time) = (self.amount(trend.last - trend.first), roughly(trend.seconds));
        format!("moved steadily by {amount} in {time}")
    }

    pub(super) fn amount(&self, decibels: f32) -> String {
        match self.counter {
            LaserBias => format!("{:+.0}%", 100.0 * (10f32.powf(decibels / 10.0) - 1.0)),
            _ => format!("{:+.1} dB", self.sign * decibels),
        }
    }
}
