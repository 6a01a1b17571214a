//! A switch that runs plain Linux, as mlxsw's do. Each RED queueing discipline is a profile, read and
//! written through `tc`, which works out the averaging tables that the kernel needs.

use std::process::Command;

use serde::Deserialize;
use tokio::task::spawn_blocking;
use weir_model::{
    counters::{Columns, Counter},
    ecn::{EcnLimits, PartialEcn},
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
    reading::{Description, EcnBinding, EcnProfile, PortInfo, Reading, steady_now},
    topology::DeviceKind,
    units::{BitRate, Bytes, Probability},
    workload::{PRIORITIES, ROCE_PRIORITY},
};

use crate::{
    kernel::{Kernel, Linux},
    lease::Settings,
};

/// Spectrum rounds thresholds up to 64 cells, of 96, 144 or 192 bytes. This is a multiple of all three.
pub const SPECTRUM_STEP: Bytes = Bytes(36_864);
/// With `burst`, it only sets the weight of the average.
const AVERAGE_PACKET: u64 = 1000;

pub struct Red;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Qdisc {
    kind: String,
    dev: String,
    handle: String,
    parent: Option<String>,
    offloaded: bool,
    /// Each kind has its own.
    options: serde_json::Value,
    bytes: u64,
    drops: u64,
    backlog: u64,
    marked: Option<u64>,
}

impl Red {
    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let name = name.to_owned();
        blocking(move || qdiscs().map(|all| reading(name, &all))).await
    }
}

impl Settings for Red {
    async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        let part = part.clone();
        blocking(move || Ok(Some(Value::Ecn(find(&part, setting)?.curve())))).await
    }

    async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let part = part.clone();
        blocking(move || {
            let before = find(&part, setting)?;
            let Some(Value::Ecn(curve)) = value else {
                return Err("RED takes a whole curve".to_owned());
            };
            if before.curve() != curve {
                tc(&before.change_to(curve)?)?;
            }
            // The kernel keeps a discipline in software if the hardware refuses it.
            if before.offloaded && !find(&part, setting)?.offloaded {
                return Err("the switch's ASIC has refused it".to_owned());
            }
            Ok(Effect::Applied)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, DeviceError> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(error.to_string())).map_err(DeviceError)
}

fn tc(arguments: &[String]) -> Result<Vec<u8>, String> {
    let output = Command::new("tc")
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run tc: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("tc: {:.300}", String::from_utf8_lossy(&output.stderr).trim()))
    }
}

fn qdiscs() -> Result<Vec<Qdisc>, String> {
    let listing = tc(&["-json", "-details", "-statistics", "qdisc", "show"].map(str::to_owned))?;
    serde_json::from_slice(&listing)
        .map_err(|error| format!("what tc prints is not understood: {error}"))
}

fn find(part: &Part, setting: Setting) -> Result<Qdisc, String> {
    let is_it = |qdisc: &Qdisc| qdisc.kind == "red" && *part == Part::Profile(qdisc.name());
    let found = qdiscs()?.into_iter().find(is_it).filter(|_| setting == Setting::Ecn);
    found.ok_or_else(|| format!("tc has no {setting} for {part}"))
}

fn reading(name: String, all: &[Qdisc]) -> Reading {
    let (mut device, mut counters) =
        (Description::new(name, DeviceKind::Switch), Columns::default());
    device.vendor = Some("linux".to_owned());
    let reds: Vec<&Qdisc> = all.iter().filter(|qdisc| qdisc.kind == "red").collect();
    for (row, of_port) in reds.chunk_by(|a, b| a.dev == b.dev).enumerate() {
        let mut port = PortInfo {
            name: of_port[0].dev.clone(),
            speed: of_port[0].speed(),
            ..PortInfo::default()
        };
        Linux.describe(&of_port[0].dev, &mut port);
        if let Ok(link) = Linux.link(&port.name) {
            port.enabled = Some(link.enabled);
            link.traffic
                .into_iter()
                .chain(link.errors)
                .for_each(|(key, value)| counters.set(key, row, value));
        }
        for red in of_port {
            let profile = EcnProfile { curve: red.curve(), marking: red.options["ecn"] == true };
            device.ecn_profiles.insert(red.name(), profile);
            device.ecn_limits =
                Some(device.ecn_limits.map_or(red.limits(), |others| others.and(red.limits())));
            let priorities = red.priorities(all);
            port.ecn_bindings.extend(
                priorities.iter().map(|&priority| EcnBinding { priority, profile: red.name() }),
            );
            // A queue that several priorities share is counted once.
            let Some(&priority) = priorities
                .iter()
                .find(|&&priority| priority == ROCE_PRIORITY)
                .or(priorities.first())
            else {
                continue;
            };
            let own = [
                (Counter::TxBytes, red.bytes),
                (Counter::Drops, red.drops),
                (Counter::QueueBytes, red.backlog),
            ];
            for (counter, value) in
                own.into_iter().chain(red.marked.map(|marks| (Counter::EcnMarkedPackets, marks)))
            {
                counters.set(counter.at(priority), row, value);
            }
        }
        device.ports.push(port);
    }
    Reading::new(device, steady_now(), counters)
}

impl Qdisc {
    /// Such as `swp1:105`.
    fn name(&self) -> String {
        format!("{}:{}", self.dev, self.handle.trim_end_matches(':'))
    }

    fn number(&self, option: &str) -> Option<u64> {
        self.options[option].as_u64()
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

    fn speed(&self) -> Option<BitRate> {
        let mbps = std::fs::read_to_string(format!("/sys/class/net/{}/speed", self.dev)).ok()?;
        mbps.trim().parse().ok().map(BitRate::mbps)
    }

    /// The arguments that change the curve, and keep the limit, the flags and the weight.
    fn change_to(&self, curve: PartialEcn) -> Result<Vec<String>, String> {
        let (Some(Bytes(kmin)), Some(Bytes(kmax)), Some(pmax)) =
            (curve.kmin, curve.kmax, curve.pmax)
        else {
            return Err("RED takes a whole curve".to_owned());
        };
        let (limit, weight) = self
            .number("limit")
            .zip(self.number("ewma"))
            .ok_or("tc does not show its limit and weight")?;
        let place =
            self.parent.as_ref().map_or("root".to_owned(), |parent| format!("parent {parent}"));
        // A probability of exactly 1 overflows tc's 32 bits to nothing.
        let (share, bits) =
            (pmax.as_fraction().min(1.0 - 1e-9), self.speed().unwrap_or(BitRate::gbps(10)).0);
        let (packet, burst) = averaging(kmin, weight);
        let command = format!(
            "{place} handle {} red limit {limit} min {kmin} max {kmax} avpkt {packet} burst {burst} probability {share} bandwidth {bits}bit",
            self.handle
        );
        let flags = ["ecn", "nodrop", "harddrop", "adaptive"]
            .into_iter()
            .filter(|&flag| self.options[flag] == true);
        Ok(["qdisc", "change", "dev", &self.dev]
            .into_iter()
            .chain(command.split(' '))
            .chain(flags)
            .map(str::to_owned)
            .collect())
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
