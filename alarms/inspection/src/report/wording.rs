//! What every form of a report says in the same words.

use weir_model::{
    count,
    finding::Finding,
    gather,
    hostlist::{compress, natural_order},
    topology::PortName,
};

use super::Report;

impl Report {
    /// Names the devices that the selection left out, if it left any.
    pub fn left_out_in_words(&self) -> Option<String> {
        let (number, names) = (self.not_selected.len(), fold_names(&self.not_selected));
        (number > 0).then(|| format!("this report leaves out {}: {names}", count(number, "device")))
    }

    /// All that could not be checked. Devices with the same reason share an item.
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        let silent = self.coverage.silent.iter();
        let silent = silent.map(|silent| (format!("not read: {}", silent.error), &silent.name));
        let gaps = self.gaps.iter();
        let gaps =
            gaps.map(|gap| (format!("missed {} of {} polls", gap.missed, gap.polls), &gap.device));
        let unread = gather(silent.chain(gaps)).into_iter().map(|(why, devices)| BlindSpot {
            checks: "all".to_owned(),
            why,
            devices: fold_names(devices),
        });
        let unchecked = self.unchecked.iter().map(|unchecked| {
            ((&unchecked.why, fold_names(&unchecked.devices)), unchecked.check.name())
        });
        let unchecked = gather(unchecked).into_iter().map(|((why, devices), checks)| BlindSpot {
            checks: checks.join(", "),
            why: why.clone(),
            devices,
        });
        unread.chain(unchecked).collect()
    }
}

#[derive(serde::Serialize)]
pub struct BlindSpot {
    pub checks: String,
    pub why: String,
    /// A hostlist.
    pub devices: String,
}

/// `DEVICE`, or `DEVICE:PORT`.
pub fn place_of(finding: &Finding) -> String {
    match &finding.port {
        Some(port) => format!("{}:{port}", finding.device),
        None => finding.device.clone(),
    }
}

/// Names in their natural order, as a hostlist.
pub fn fold_names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| natural_order(name));
    names.dedup();
    compress(&names)
}

/// Devices with the same ports share an item, such as `gpu[001-008]:eth[0-1]`.
pub fn fold_ports<'a>(ports: impl IntoIterator<Item = &'a PortName>) -> Vec<String> {
    let by_device = gather(ports.into_iter().map(|name| (&name.device, &name.port)));
    let alike = gather(by_device.into_iter().map(|(device, ports)| (fold_names(ports), device)));
    let mut items: Vec<String> = alike
        .into_iter()
        .map(|(ports, devices)| format!("{}:{ports}", fold_names(devices)))
        .collect();
    items.sort_by_cached_key(|item| natural_order(item));
    items
}
