//! The RoCE port of an Ascend accelerator, which the host's kernel does not see. `hccn_tool` does.
//! Its commands and answers follow `src/custom/network/hccn/ascend910B/hccn_tool` in hicann/driver.

use std::{io, path::Path};

use weir_model::{
    counters::Counter,
    placeholders::is_port_speed,
    reading::PortInfo,
    vendor_knobs::{ASCEND, VendorKnob, VendorKnobs},
};

use super::program;
use crate::{kernel::Values, profile::Unit};

pub(super) const STATISTICS: &str = "-stat -g";
/// Mode 0 is DCQCN, whose knobs we know.
pub(super) const KNOBS: &str = "-dcqcn -g param alg_mode 0";

pub(super) fn run(tool: &Path, chip: u32, words: &str) -> io::Result<String> {
    program::run(tool, format!("-i {chip} {words}").split(' '))
}

/// The tool keeps the other knobs as the card has them, and stores all in `/etc/hccn.conf`.
pub(super) fn set_knob(tool: &Path, chip: u32, knob: VendorKnob, value: u32) -> io::Result<()> {
    run(tool, chip, &format!("-dcqcn -s alg_mode 0 {} {value}", knob.name())).map(drop)
}

/// Fills in the port's state and settings, and gives its optics and link flaps. `ask` gives the
/// answer to the words that follow `-i CHIP`. What an older tool does not know stays unknown.
pub(super) fn describe(ask: impl Fn(&str) -> Option<String>, port: &mut PortInfo) -> Values {
    let ask = |words| ask(words).unwrap_or_default();
    let (history, dcqcn) = (ask("-link_stat -g"), ask("-dcqcn -g status"));
    // The latest change comes first.
    let latest = history.lines().find_map(|line| Some(line.split_once(" LINK ")?.1.trim() == "UP"));
    port.up = field(&ask("-link -g"), "link status").map(|status| status == "UP").or(latest);
    port.speed = field(&ask("-speed -g"), "Speed")
        .and_then(|speed| speed.parse().ok())
        .filter(is_port_speed);
    port.fec = match field(&ask("-fec -g"), "fec mode") {
        Some("no FEC mode") => Some("none".to_owned()),
        Some("rs FEC mode") => Some("rs".to_owned()),
        _ => None,
    };
    port.addresses
        .extend(field(&ask("-ip -g"), "ipaddr").and_then(|ip| ip.parse::<std::net::IpAddr>().ok()));
    port.pfc_priorities = ask("-pfc -g").lines().find_map(pfc_priorities);
    port.vendor_dcqcn = field(&dcqcn, "dcqcn enable status")
        .map(|status| status == "enable" && field(&dcqcn, "dcqcn enable alg_mode") == Some("0"));
    port.vendor_knobs = knobs(&ask(KNOBS));

    let count = |name| field(&history, name)?.parse::<u64>().ok();
    let downs =
        count("link down count").or_else(|| count("link up count")?.checked_sub(latest?.into()));
    let mut values = optics(&ask("-optical -g"), port);
    values.extend(downs.map(|downs| (Counter::LinkDowns.of_port(), downs)));
    values
}

/// Three are printed under other names than they are set by.
pub(super) fn knobs(answer: &str) -> VendorKnobs {
    let read = |knob: VendorKnob| {
        let printed = match knob.name() {
            "al" => "alpha_min",
            "tkp" => "tkp_shift",
            "tmp" => "tmp_shift",
            name => name,
        };
        Some((knob, knob.value(field(answer, printed)?).ok()?))
    };
    VendorKnob::of(ASCEND).filter_map(read).collect()
}

/// Reads the priorities from a line such as `enabled  0 0 0 1 0 0 0 0`, which `mlnx_qos` prints too.
pub(super) fn pfc_priorities(line: &str) -> Option<Vec<u8>> {
    let flags: Vec<&str> = line.trim().strip_prefix("enabled")?.split_whitespace().collect();
    (flags.len() == 8).then(|| (0..8).filter(|&at| flags[usize::from(at)] == "1").collect())
}

fn optics(answer: &str, port: &mut PortInfo) -> Values {
    let measure = |name: String| {
        let (number, unit) = field(answer, &name)?.split_once(' ')?;
        let number: f64 = number.parse().ok()?;
        match unit {
            "mW" => Unit::Watts.measure(number / 1e3),
            "mA" => Unit::Milliamperes.measure(number),
            "C" => Unit::Celsius.measure(number),
            _ => None,
        }
    };
    let temperature = measure("temperature".to_owned());
    let mut values =
        Values::from_iter(temperature.map(|value| (Counter::ModuleTemperature.of_port(), value)));
    let gauges = [
        (Counter::TxPower, "Tx Power"),
        (Counter::RxPower, "Rx Power"),
        (Counter::LaserBias, "Tx Bias"),
    ];
    for (counter, stem) in gauges {
        let of_lane = |lane| Some((counter.at(lane), measure(format!("{stem}{lane}"))?));
        values.extend((0..counter.axis().length()).filter_map(of_lane));
    }
    let limits = [
        (Counter::TxPower, "TxPower"),
        (Counter::RxPower, "RxPower"),
        (Counter::ModuleTemperature, "Temp"),
    ];
    for (counter, stem) in limits {
        let level = |end| measure(format!("{stem} {end} Thres"));
        if let Some((low, high)) = level("Low").zip(level("High")).filter(|(low, high)| low < high)
        {
            port.optics_limits.insert(counter.name().to_owned(), [low, high]);
        }
    }
    values
}

/// Each line is `name : value`, in some answers after `[devid 0]`.
pub(super) fn fields(answer: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = answer.lines().filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.rsplit(']').next().unwrap_or(name).trim(), value.trim()))
}

fn field<'a>(answer: &'a str, name: &str) -> Option<&'a str> {
    fields(answer).find(|(own, _)| *own == name).map(|(_, value)| value)
}
