//! The settings that intent can state and inspections compare, each as the text that a file has.

use std::fmt;

use crate::{
    ecn::PartialEcn,
    knobs::Knob,
    reading::{Description, PortInfo},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Setting {
    Firmware,
    Mtu,
    Fec,
    PfcPriorities,
    Trust,
    /// The DSCP values that lead to a lossless priority.
    LosslessDscp,
    TrafficClass,
    GidIndex,
    Watchdog,
    Dcqcn,
    Marking,
    Kmin,
    Kmax,
    Pmax,
    Headroom,
    BufferPool,
    DynamicThreshold,
    /// The queue of one DSCP value.
    DscpQueue(u8),
    Knob(Knob),
}

/// All that a device says of one port's settings. A switch's port has its switch's firmware.
pub fn of_port(device: &Description, port: &PortInfo) -> Vec<(Setting, String)> {
    let plain = [
        (Setting::Firmware, port.firmware.clone().or_else(|| device.firmware.clone())),
        (Setting::Mtu, text(port.mtu)),
        (Setting::Fec, port.fec.clone()),
        (Setting::PfcPriorities, port.pfc_priorities.as_deref().map(list)),
        (Setting::Trust, text(port.trust)),
        (Setting::LosslessDscp, port.lossless_dscp().as_deref().map(list)),
        (Setting::TrafficClass, text(port.traffic_class)),
        (Setting::GidIndex, text(port.routable_gids().next().map(|gid| gid.index))),
        (Setting::Watchdog, text(port.watchdog)),
        (Setting::Dcqcn, text(port.reacts_to_cnps())),
        (Setting::Marking, text(device.marks_at(port))),
    ];
    let curve = device.lossless_profiles(port).take(1).flat_map(|profile| of_curve(profile.curve));
    let knobs = port.dcqcn.iter().flat_map(|dcqcn| &dcqcn.mlx5.0);
    let knobs = knobs.map(|(&knob, value)| (Setting::Knob(knob), value.to_string()));
    stated(plain).chain(curve).chain(knobs).collect()
}

/// A setting that only intent is compared with, since ports that are alike differ in it for good reasons, such as the
/// length of their cables.
pub fn intent_only(port: &PortInfo, setting: Setting) -> Option<String> {
    match setting {
        Setting::Headroom => text(port.headroom),
        Setting::BufferPool => text(port.buffer_pool),
        Setting::DynamicThreshold => text(port.dynamic_threshold),
        Setting::DscpQueue(dscp) => text(port.queue_of(dscp)),
        _ => None,
    }
}

/// Those of a port's intent-only settings that matter to RoCE.
pub fn intent_only_of_port(port: &PortInfo) -> impl Iterator<Item = (Setting, String)> {
    const CNP_DSCP: u8 = 48;
    let classes = port.lossless_dscp().into_iter().flatten().chain([CNP_DSCP]);
    let buffers = [Setting::Headroom, Setting::BufferPool, Setting::DynamicThreshold];
    let all = buffers.into_iter().chain(classes.map(Setting::DscpQueue));
    stated(all.map(|setting| (setting, intent_only(port, setting))))
}

pub fn of_curve(
    PartialEcn { kmin, kmax, pmax }: PartialEcn,
) -> impl Iterator<Item = (Setting, String)> {
    stated([(Setting::Kmin, text(kmin)), (Setting::Kmax, text(kmax)), (Setting::Pmax, text(pmax))])
}

/// Such as `[3, 4]`, whatever their order.
pub fn list(numbers: &[u8]) -> String {
    let mut numbers = numbers.to_vec();
    numbers.sort_unstable();
    numbers.dedup();
    format!("{numbers:?}")
}

pub fn text(value: Option<impl fmt::Display>) -> Option<String> {
    value.map(|value| value.to_string())
}

pub fn stated(
    settings: impl IntoIterator<Item = (Setting, Option<String>)>,
) -> impl Iterator<Item = (Setting, String)> {
    settings.into_iter().filter_map(|(setting, value)| Some((setting, value?)))
}

/// As its key in an intent file.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Firmware => "firmware",
            Self::Mtu => "mtu",
            Self::Fec => "fec",
            Self::PfcPriorities => "pfc_priorities",
            Self::Trust => "trust",
            Self::LosslessDscp => "lossless_dscp",
            Self::TrafficClass => "traffic_class",
            Self::GidIndex => "gid_index",
            Self::Watchdog => "watchdog",
            Self::Dcqcn => "dcqcn",
            Self::Marking => "marking",
            Self::Kmin => "kmin",
            Self::Kmax => "kmax",
            Self::Pmax => "pmax",
            Self::Headroom => "headroom",
            Self::BufferPool => "buffer_pool",
            Self::DynamicThreshold => "dynamic_threshold",
            Self::DscpQueue(dscp) => return write!(f, "dscp_queues.{dscp}"),
            Self::Knob(knob) => knob.spec().name,
        })
    }
}
