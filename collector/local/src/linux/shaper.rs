//! A port's shaper: a TBF at its root, which mlxsw offloads as the port's own.

use weir_model::fleet::Effect;

use super::tc::{Qdisc, raw_qdiscs};

/// Tells the one that we add, and so may remove, from the operator's.
const OUR_HANDLE: &str = "9740:";
/// What the kernel gives a port that nobody has set.
const DEFAULT_HANDLE: &str = "0:";
const BYTES_IN_A_MEGABIT: u64 = 125_000;
/// Spectrum takes a power of two, and from its second generation on at least this.
const MIN_BURST: u64 = 128 << 10;

/// The shaper's rate in Mb/s, or 0. `None` where adding one would replace the operator's disciplines.
pub(super) fn rate(of_port: &[Qdisc]) -> Option<u32> {
    let root = of_port.iter().find(|qdisc| qdisc.parent.is_none())?;
    match root.number("rate").filter(|_| root.kind == "tbf") {
        // An undo must give back exactly what was there.
        Some(rate)
            if rate.is_multiple_of(BYTES_IN_A_MEGABIT)
                && root.options.get("peakrate").is_none() =>
        {
            (rate / BYTES_IN_A_MEGABIT).try_into().ok()
        }
        _ => (root.handle == DEFAULT_HANDLE).then_some(0),
    }
}

pub(super) fn get(port: &str) -> Result<u32, String> {
    find(port).map(|(_, rate)| rate)
}

pub(super) fn set(port: &str, mbps: u32) -> Result<Effect, String> {
    let (root, present) = find(port)?;
    let burst = (u64::from(mbps) * BYTES_IN_A_MEGABIT / 4000).next_power_of_two().max(MIN_BURST);
    match (present, mbps) {
        _ if present == mbps => {}
        (0, _) => root.order(
            "replace",
            &format!("root handle {OUR_HANDLE} tbf rate {mbps}mbit burst {burst} latency 50ms"),
        )?,
        (_, 0) if root.handle == OUR_HANDLE => root.order("del", "root")?,
        (_, 0) => return Err(format!("the shaper of {port} is not Weir's to remove")),
        _ => {
            let (burst, limit) = root
                .number("burst")
                .zip(root.number("limit"))
                .ok_or("tc does not show its burst and limit")?;
            root.change(&format!("rate {mbps}mbit burst {burst} limit {limit}"))?;
        }
    }
    Ok(Effect::Applied)
}

fn find(port: &str) -> Result<(Qdisc, u32), String> {
    let mut of_port = raw_qdiscs()?;
    of_port.retain(|qdisc| qdisc.dev == port);
    let root = of_port
        .iter()
        .find(|qdisc| qdisc.parent.is_none())
        .cloned()
        .ok_or_else(|| format!("there is no port {port}"))?;
    Ok((root, rate(&of_port).ok_or_else(|| format!("{port} has disciplines of its own: put a tbf in whole Mb/s at their root, and Weir will use that"))?))
}
