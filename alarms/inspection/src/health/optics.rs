//! Light, laser bias and heat that are out of bounds now. Slow drifts are the forecasts' work.

use weir_model::{
    counters::{Counter, Counter::*},
    finding::{Check, Finding, Severity},
};

use crate::{
    fabric::{Fabric, Port},
    family::Family,
    findings::Findings,
};

/// For a module that does not give its own: -12 to +6 dBm, and 0 to 75 °C.
const GAUGES: [(Counter, &str, [u64; 2]); 4] = [
    (RxPower, "receive power", [63_096, 3_981_072]),
    (TxPower, "transmit power", [63_096, 3_981_072]),
    (LaserBias, "laser bias", [0, u64::MAX]),
    (ModuleTemperature, "temperature", [273_150, 348_150]),
];
/// -30 dBm. While the link is up, a lane with less is one that it does not use.
const DARK: u64 = 1_000;
/// A lane with under a quarter of its best sibling's light, 6 dB less, is dirty or bent.
const IMBALANCE: u64 = 4;

pub(crate) struct Optics;

impl Family for Optics {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) {
        for device in fabric.devices().filter(|device| device.heard().is_some()) {
            if !GAUGES.iter().any(|&(counter, ..)| device.counts(counter)) {
                findings.unchecked(Check::Optics, "it does not report its optics", device.name());
                continue;
            }
            if device.counts(RxPower) && !device.ports().any(sees_light) {
                findings.unchecked(Check::Optics, "it reports no light on any port", device.name());
            }
            for port in device.ports().filter(|port| !port.is_down()) {
                let evidence: Vec<String> =
                    GAUGES.into_iter().flat_map(|gauge| out_of_bounds(port, gauge)).collect();
                let Some(first) = evidence.first() else { continue };
                findings.add(Finding {
                    summary: format!("On {}, {first}", port.name()),
                    action: "For low receive power, clean both connectors and check the fibre. For heat, check the airflow. Otherwise replace the module".to_owned(),
                    evidence,
                    affected: port.ends().map(Port::name).collect(),
                    ..port.finding(Check::Optics, Severity::Warning)
                });
            }
        }
    }
}

fn sees_light(port: Port<'_>) -> bool {
    (0..RxPower.axis().length()).any(|lane| port.value(RxPower.at(lane)) > Some(DARK))
}

fn out_of_bounds(
    port: Port<'_>,
    (counter, name, typical): (Counter, &str, [u64; 2]),
) -> Vec<String> {
    let (Some((heard, row)), Some(info)) = (port.heard(), port.info()) else { return Vec::new() };
    let [low, high] = info.optics_limits.get(counter.name()).copied().unwrap_or(typical);
    let least = if counter == LaserBias { 0 } else { DARK };
    let lanes = || {
        let values = heard
            .reading
            .counters
            .of_counter(counter)
            .filter_map(|(key, column)| Some((key.index, column.get(row)?)));
        values.filter(|&(_, value)| value > least)
    };
    let best = lanes().map(|(_, value)| value).max().filter(|_| counter == RxPower).unwrap_or(0);
    let fault = |(lane, value): (Option<u8>, u64)| {
        let bounds = [
            (value < low, "below its limit of", low),
            (value > high, "above its limit of", high),
            (value < best / IMBALANCE, "and another lane's is", best),
        ];
        let (_, words, bound) = bounds.into_iter().find(|&(is_out, ..)| is_out)?;
        let lane = lane.map(|lane| format!(" of lane {lane}")).unwrap_or_default();
        Some(format!(
            "the {name}{lane} is {}, {words} {}",
            show(counter, value),
            show(counter, bound)
        ))
    };
    lanes().filter_map(fault).collect()
}

fn show(counter: Counter, value: u64) -> String {
    match counter {
        ModuleTemperature => format!("{:.0} °C", value as f64 / 1e3 - 273.15),
        LaserBias => format!("{:.1} mA", value as f64 / 1e3),
        _ => format!("{:.1} dBm", 10.0 * (value as f64 / 1e6).log10()),
    }
}
