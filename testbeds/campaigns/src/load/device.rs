//! One device of the made-up fabric: its names, its cables and the counters that it keeps.

use std::net::Ipv4Addr;

use weir_model::{
    columns::Columns,
    counters::{
        Behaviour,
        Counter::{self, *},
        Key,
    },
    ecn::Ecn,
    knobs::{Knob, Knobs},
    reading::{Dcqcn, Description, EcnBinding, EcnProfile, Gid, PortInfo, Trust},
    topology::{DeviceKind, PortName},
    units::{BitRate, Nanos},
};

use super::{NICS_OF_A_HOST, PORTS_OF_A_SWITCH, Size, traffic};

/// What the agent finds on a ConnectX NIC with PFC on one priority, and on a SONiC switch with
/// every counter group on. The number is that of priorities, lanes or bins; 0 is the whole port.
#[rustfmt::skip]
const MLX5: &[(u8, &[Counter])] = &[
    (0, &[
        RdmaRxBytes, RdmaTxBytes, RdmaRxPackets, RdmaTxPackets, RxErrors, TxErrors, Drops, LinkDowns,
        BufferOverruns, CeReceived, CnpSent, CnpHandled, CnpIgnored, IcrcErrors, OutOfSequence,
        SequenceNaks, AckTimeouts, RetriesExceeded, OutOfBuffer, RxReadRequests, RxWriteRequests,
        RxBytes, TxBytes, RxPackets, TxPackets, RxDrops, RxCrcErrors, SymbolErrors, FecCorrectedBits,
        FecCorrected, FecUncorrectable, RxLinkPauseFrames, TxLinkPauseFrames, PauseStorms, PcieStalls,
        PcieDrops, ModuleTemperature,
    ]),
    (8, &[RxBytes, TxBytes, RxDrops]),
    (4, &[RxPower, TxPower, LaserBias]),
];
const MLX5_PFC: [Counter; 4] = [RxPauseFrames, TxPauseFrames, RxPauseNanos, TxPauseNanos];
#[rustfmt::skip]
const SONIC: &[(u8, &[Counter])] = &[
    (0, &[
        RxBytes, TxBytes, RxPackets, TxPackets, RxDrops, Drops, RxErrors, TxErrors, RxCrcErrors,
        LinkDowns, FecCorrected, FecUncorrectable, FecCorrectedBits, ModuleTemperature,
    ]),
    (8, &[
        RxPauseFrames, TxPauseFrames, TxBytes, TxPackets, Drops, DroppedBytes, EcnMarkedPackets,
        EcnMarkedBytes, WredDrops, PeakQueueBytes,
    ]),
    (16, &[FecCodewords]),
    (4, &[RxPower, TxPower, LaserBias]),
];
/// The watchdog keeps these for the two lossless queues alone.
#[rustfmt::skip]
const SONIC_PFC: [Counter; 7] = [
    RxPauseNanos, QueueBytes, WatchdogStorms, WatchdogRestores, WatchdogDrops, WatchdogRxDrops,
    WatchdogStormed,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Host,
    Sonic,
    Snmp,
    Gnmi,
}

#[derive(Clone, Copy)]
pub(crate) struct Device {
    pub(crate) kind: Kind,
    /// Hosts come first, and so do their ports.
    number: usize,
    fabric: Size,
}

impl Kind {
    pub(crate) fn role(self) -> &'static str {
        match self {
            Self::Host => "gpu",
            Self::Sonic => "sonic",
            Self::Snmp => "snmp",
            Self::Gnmi => "gnmi",
        }
    }

    pub(super) fn in_topology(self) -> DeviceKind {
        if self == Self::Host { DeviceKind::Host } else { DeviceKind::Switch }
    }

    /// The counters of a device whose stand-in has no table of its own.
    pub(super) fn native_keys(self) -> Vec<Key> {
        let (groups, lossless) = match self {
            Self::Host => (MLX5, MLX5_PFC.map(|counter| counter.at(3)).to_vec()),
            Self::Sonic => {
                (SONIC, SONIC_PFC.map(|counter| [counter.at(3), counter.at(4)]).concat())
            }
            Self::Snmp | Self::Gnmi => return Vec::new(),
        };
        let keys = groups.iter().flat_map(|&(length, counters)| {
            counters.iter().flat_map(move |&counter| {
                (0..length.max(1)).map(move |at| Key { counter, index: (length > 0).then_some(at) })
            })
        });
        keys.chain(lossless).collect()
    }
}

impl Device {
    pub(super) fn new(fabric: Size, number: usize) -> Self {
        let kind = match number.checked_sub(fabric.hosts) {
            None => Kind::Host,
            Some(switch) if switch < fabric.sonic => Kind::Sonic,
            Some(switch) if switch < fabric.sonic + fabric.snmp => Kind::Snmp,
            Some(_) => Kind::Gnmi,
        };
        Self { kind, number, fabric }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}{:04}", self.kind.role(), self.number)
    }

    pub(crate) fn ports(&self) -> usize {
        if self.kind == Kind::Host { NICS_OF_A_HOST } else { PORTS_OF_A_SWITCH }
    }

    pub(crate) fn port_name(&self, port: usize) -> PortName {
        let stem = if self.kind == Kind::Host { "eth" } else { "Ethernet" };
        PortName::new(self.name(), format!("{stem}{port}"))
    }

    /// The NICs take the first ports of the switches, and the other ports are joined in pairs.
    pub(super) fn neighbour(&self, port: usize) -> PortName {
        let (nics, near) = (self.fabric.nics(), self.first_port() + port);
        let between_switches = self.fabric.ports() - 2 * nics;
        let far = match near.checked_sub(2 * nics) {
            None => (near + nics) % (2 * nics),
            Some(place) => 2 * nics + (place + between_switches / 2) % between_switches,
        };
        let number = far.checked_sub(nics).map_or(far / NICS_OF_A_HOST, |of_switches| {
            self.fabric.hosts + of_switches / PORTS_OF_A_SWITCH
        });
        let device = Self::new(self.fabric, number);
        device.port_name(far - device.first_port())
    }

    pub(crate) fn value(&self, port: usize, key: Key, millis: u64) -> u64 {
        traffic::value(self.first_port() + port, key, millis)
    }

    pub(crate) fn counters(&self, keys: &[Key], millis: u64) -> Columns<u64> {
        let column =
            |key| (0..self.ports()).map(|port| Some(self.value(port, key, millis))).collect();
        keys.iter().map(|&key| (key, column(key))).collect()
    }

    pub(crate) fn describe(&self) -> Description {
        let mut device = Description::new(self.name(), self.kind.in_topology());
        device.ports = (0..self.ports()).map(|port| self.describe_port(port)).collect();
        if self.kind == Kind::Sonic {
            let behaviour = Behaviour { refresh: Some(Nanos::seconds(1)), ..Behaviour::default() };
            self.kind
                .native_keys()
                .into_iter()
                .for_each(|key| device.behaviours.declare(key, behaviour));
            let profile = EcnProfile { curve: Ecn::DEFAULT.into(), marking: true };
            device.ecn_profiles.insert("LOSSLESS".into(), profile);
        }
        device
    }

    fn describe_port(&self, port: usize) -> PortInfo {
        let number = (self.first_port() + port) as u32;
        let [_, a, b, c] = number.to_be_bytes();
        let common = PortInfo {
            name: self.port_name(port).port,
            id: Some(format!("0x{number:013x}")),
            up: Some(port > 0 || self.number >= self.fabric.hosts_with_a_nic_down),
            enabled: Some(true),
            speed: Some(BitRate::mbps(400_000)),
            mtu: Some(9100),
            fec: Some("rs".into()),
            mac: Some(format!("02:00:00:{a:02x}:{b:02x}:{c:02x}")),
            trust: Some(Trust::Dscp),
            dscp_priorities: Some((0..64).map(|dscp| char::from(b'0' + dscp / 8)).collect()),
            ..PortInfo::default()
        };
        if self.kind != Kind::Host {
            let binding = |priority| EcnBinding { priority, profile: "LOSSLESS".into() };
            return PortInfo {
                pfc_priorities: Some(vec![3, 4]),
                neighbor: Some(self.neighbour(port)),
                ecn_bindings: [3, 4].map(binding).into(),
                ..common
            };
        }
        let address = Ipv4Addr::new(10, a, b, c).into();
        let mlx5 = Knobs(Knob::ALL.iter().map(|&knob| (knob, knob.spec().default)).collect());
        PortInfo {
            pfc_priorities: Some(vec![3]),
            rdma_port: Some(format!("mlx5_{port}/1")),
            link_layer: Some("Ethernet".into()),
            driver: Some("mlx5_core".into()),
            firmware: Some("28.39.1002".into()),
            dcqcn: Some(Dcqcn { mlx5, ..Dcqcn::default() }),
            gids: (0..4).map(|index| Gid { index, address, roce_v2: index % 2 == 1 }).collect(),
            ..common
        }
    }

    fn first_port(&self) -> usize {
        let hosts = self.number.min(self.fabric.hosts);
        hosts * NICS_OF_A_HOST + (self.number - hosts) * PORTS_OF_A_SWITCH
    }
}
