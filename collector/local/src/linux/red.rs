//! Each RED queueing discipline is a profile.

use weir_model::{
    counters::Counter,
    ecn::{EcnLimits, PartialEcn},
    fleet::Effect,
    reading::{Description, EcnBinding, EcnProfile, PortInfo},
    units::{BitRate, Bytes, PRIORITIES, Probability, ROCE_PRIORITY},
};

use super::tc::{self, Qdisc, qdiscs};
use crate::kernel::Values;

/// Spectrum rounds thresholds up to 64 cells, of 96, 144 or 192 bytes. This is a multiple of all three.
pub const SPECTRUM_STEP: Bytes = Bytes(36_864);
/// With `burst`, it only sets the weight of the average.
const AVERAGE_PACKET: u64 = 1000;
/// tc keeps `bandwidth` in 32 bits of bytes a second. It only sets how fast the average decays
/// while the queue is empty, and offloading switches ignore it.
const MAX_BANDWIDTH: BitRate = BitRate(8 * u32::MAX as u64);

pub(super) fn get(name: &str) -> Result<PartialEcn, String> {
    find(name).map(|red| red.curve())
}

pub(super) fn set(name: &str, curve: PartialEcn) -> Result<Effect, String> {
    let red = find(name)?;
    if red.curve() != curve {
        red.change(&red.options_for(curve)?)?;
    }
    Ok(Effect::Applied)
}

fn find(name: &str) -> Result<Qdisc, String> {
    qdiscs()?
        .into_iter()
        .find(|qdisc| qdisc.kind == "red" && qdisc.name() == name)
        .ok_or_else(|| format!("tc has no RED named {name}"))
}

/// Adds one port's profiles, and gives their counters.
pub(super) fn describe(of_port: &[Qdisc], device: &mut Description, port: &mut PortInfo) -> Values {
    let mut counters = Values::new();
    for red in of_port.iter().filter(|qdisc| qdisc.kind == "red") {
        device.ecn_profiles.insert(
            red.name(),
            EcnProfile { curve: red.curve(), marking: red.options["ecn"] == true },
        );
        device.ecn_limits =
            Some(device.ecn_limits.map_or(red.limits(), |others| others.and(red.limits())));
        let priorities = red.priorities(of_port);
        port.ecn_bindings.extend(
            priorities.iter().map(|&priority| EcnBinding { priority, profile: red.name() }),
        );
        // A queue that several priorities share is counted once.
        let Some(&priority) =
            priorities.iter().find(|&&priority| priority == ROCE_PRIORITY).or(priorities.first())
        else {
            continue;
        };
        let own = [
            (Counter::TxBytes, red.bytes),
            (Counter::Drops, red.drops),
            (Counter::QueueBytes, red.backlog),
        ];
        let marks = red.marked.map(|marks| (Counter::EcnMarkedPackets, marks));
        counters.extend(
            own.into_iter().chain(marks).map(|(counter, value)| (counter.at(priority), value)),
        );
    }
    counters
}

impl Qdisc {
    /// Such as `swp1:105`.
    fn name(&self) -> String {
        format!("{}:{}", self.dev, self.handle.trim_end_matches(':'))
    }

    fn curve(&self) -> PartialEcn {
        let millionths =
            self.options["probability"].as_f64().map(|share| (1e6 * share).round() as u64);
        PartialEcn {
            kmin: self.number("min").map(Bytes),
            kmax: self.number("max").map(Bytes),
            pmax: millionths.map(|millionths| Probability(1000 * millionths)),
        }
    }

    /// The kernel keeps a threshold shifted by the weight, in 31 bits.
    fn limits(&self) -> EcnLimits {
        let room = (i32::MAX as u64) >> self.number("ewma").unwrap_or(0).min(31);
        let limits = EcnLimits::in_steps_of(if self.offloaded { SPECTRUM_STEP } else { Bytes(1) });
        EcnLimits { max_threshold: Bytes(self.number("limit").unwrap_or(0).min(room)), ..limits }
    }

    /// Those that its parent's `priomap` sends to it, or else all.
    fn priorities(&self, all: &[Self]) -> Vec<u8> {
        let mapped = || {
            let (major, minor) = self.parent.as_ref()?.split_once(':')?;
            let parent = all
                .iter()
                .find(|other| other.dev == self.dev && other.handle == format!("{major}:"))?;
            let band = u64::from_str_radix(minor, 16).ok()?.checked_sub(1)?;
            let bands = parent.options["priomap"].as_array()?.iter().zip(0..PRIORITIES as u8);
            Some(bands.filter(|(own, _)| **own == band).map(|(_, priority)| priority).collect())
        };
        mapped().unwrap_or_else(|| (0..PRIORITIES as u8).collect())
    }

    /// They change the curve, and keep the limit, the flags and the weight.
    fn options_for(&self, curve: PartialEcn) -> Result<String, String> {
        let (Some(Bytes(kmin)), Some(Bytes(kmax)), Some(pmax)) =
            (curve.kmin, curve.kmax, curve.pmax)
        else {
            return Err("RED takes a whole curve".to_owned());
        };
        let (limit, weight) = self
            .number("limit")
            .zip(self.number("ewma"))
            .ok_or("tc does not show its limit and weight")?;
        // A probability of exactly 1 overflows tc's 32 bits to nothing.
        let (share, bits) = (
            pmax.as_fraction().min(1.0 - 1e-9),
            tc::speed(&self.dev).unwrap_or(BitRate::gbps(10)).min(MAX_BANDWIDTH).0,
        );
        let (packet, burst) = averaging(kmin, weight);
        let flags = ["ecn", "nodrop", "harddrop", "adaptive"]
            .into_iter()
            .filter(|&flag| self.options[flag] == true);
        let numbers = format!(
            "limit {limit} min {kmin} max {kmax} avpkt {packet} burst {burst} probability {share} bandwidth {bits}bit"
        );
        Ok(flags.fold(numbers, |words, flag| format!("{words} {flag}")))
    }
}

/// The `avpkt` and `burst` for which tc chooses a weight of 2^-`weight`: it takes the largest at which
/// a burst leaves the average below the lower threshold (Floyd and Jacobson 1993, equation 3).
fn averaging(kmin: u64, weight: u64) -> (u64, u64) {
    let packet = AVERAGE_PACKET.min(kmin / 4).max(1);
    let (threshold, heavier) =
        (kmin as f64 / packet as f64, 0.5f64.powi(weight.min(31) as i32 - 1));
    let passes_it = |&burst: &u64| {
        burst as f64 + 1.0 - threshold > (1.0 - (1.0 - heavier).powf(burst as f64)) / heavier
    };
    let least = kmin.div_ceil(packet);
    (packet, (least..least + (1 << 24)).find(passes_it).filter(|_| weight > 1).unwrap_or(least))
}
