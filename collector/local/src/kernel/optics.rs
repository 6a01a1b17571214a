//! The monitors of a pluggable module: SFP (SFF-8472), QSFP (SFF-8636), and QSFP-DD or OSFP (CMIS).

use std::io;

use weir_model::counters::Counter::{LaserBias, ModuleTemperature, RxPower, TxPower};

use super::{Values, field};
use crate::profile::Unit;

/// The lower or the upper 128 bytes of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub i2c_address: u8,
    pub number: u8,
    pub upper: bool,
}

/// Where the first lane's monitors are. Each further lane's is two bytes on.
struct Lanes {
    bytes: Vec<u8>,
    count: u8,
    rx_power: usize,
    tx_power: usize,
    bias: usize,
    bias_multiplier: u64,
}

/// A copper cable has no monitors, and gives nothing.
pub fn decode(read: impl Fn(Page) -> io::Result<Vec<u8>>) -> io::Result<Values> {
    let lower = |i2c_address| read(Page { i2c_address, number: 0, upper: false });
    let upper = |number| read(Page { i2c_address: 0x50, number, upper: true });
    let byte = |bytes: &[u8], at: usize| bytes.get(at % 128).copied().unwrap_or(0);
    let base = lower(0x50)?;
    let (temperature, lanes) = match byte(&base, 0) {
        // Monitors, calibrated by the module itself.
        0x03 if byte(&base, 92) & 0x60 == 0x60 => {
            let bytes = lower(0x51)?;
            (
                field(&bytes, 96),
                Lanes {
                    bytes,
                    count: 1,
                    rx_power: 104,
                    tx_power: 102,
                    bias: 100,
                    bias_multiplier: 1,
                },
            )
        }
        // Transmitter technologies from 0xA up are copper.
        0x0c | 0x0d | 0x11 if byte(&upper(0)?, 147) >> 4 < 0xa => (
            field(&base, 22),
            Lanes {
                bytes: base,
                count: 4,
                rx_power: 34,
                tx_power: 50,
                bias: 42,
                bias_multiplier: 1,
            },
        ),
        // Memory that is flat, and not paged, has no monitors.
        kind @ (0x18 | 0x19 | 0x1e) if byte(&base, 2) & 0x80 == 0 => {
            let bias_multiplier = 1 << (byte(&upper(1)?, 160) >> 3 & 3);
            let count = if kind == 0x1e { 4 } else { 8 };
            (
                field(&base, 14),
                Lanes {
                    bytes: upper(0x11)?,
                    count,
                    rx_power: 186,
                    tx_power: 154,
                    bias: 170,
                    bias_multiplier,
                },
            )
        }
        _ => return Ok(Values::new()),
    };
    let temperature = temperature
        .and_then(|raw| Unit::Celsius.measure(f64::from(i16::from_be_bytes(raw)) / 256.0));
    let mut values =
        Values::from_iter(temperature.map(|value| (ModuleTemperature.of_port(), value)));
    for lane in 0..lanes.count {
        let raw = |first: usize| {
            field(&lanes.bytes, first % 128 + 2 * usize::from(lane))
                .filter(|raw| *raw != [0xff; 2])
                .map(|raw| u64::from(u16::from_be_bytes(raw)))
        };
        // Power is in tenths of a microwatt, and bias in steps of two microamperes.
        let monitors = [
            (RxPower, lanes.rx_power, 100),
            (TxPower, lanes.tx_power, 100),
            (LaserBias, lanes.bias, 2 * lanes.bias_multiplier),
        ];
        let is_fitted = monitors.iter().any(|&(_, first, _)| raw(first) > Some(0));
        values.extend(
            monitors
                .into_iter()
                .filter(|_| is_fitted)
                .filter_map(|(counter, first, step)| Some((counter.at(lane), raw(first)? * step))),
        );
    }
    Ok(values)
}
