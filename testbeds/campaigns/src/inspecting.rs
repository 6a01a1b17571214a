//! How long one inspection of a large fabric takes, with a storm that has stopped all of it.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use weir_inspection::{Expected, Inspector};
use weir_model::{
    columns::Columns,
    counters::Counter::*,
    finding::Severity,
    reading::{Description, PortInfo, Reading, Snapshot},
    topology::{DeviceKind, PortId, Topology, generate::Blueprint},
    units::{BitRate, Timestamp},
};

pub struct Inspecting {
    ports: usize,
    /// With the wiring to be worked out, while all is well, and in the storm.
    first: Duration,
    quiet: Duration,
    storm: Duration,
    affected: usize,
}

impl Inspecting {
    /// Two tiers, as wide as the leaves need. 256 leaves make 49,152 ports.
    pub fn measure(leaves: usize) -> Result<Self> {
        let topology = Blueprint::leaf_spine(leaves, 64, 32, BitRate::gbps(400)).build();
        let topology = Arc::new(topology?);
        let devices = describe(&topology);
        let mut inspector =
            Inspector::new(Expected { topology: Some(topology.clone()), ..Expected::default() });
        let mut timed = |second, stormy_seconds| {
            let snapshot = snapshot(&topology, &devices, second, stormy_seconds);
            let began = Instant::now();
            (inspector.inspect(&snapshot), began.elapsed())
        };
        let ((_, first), (_, quiet), (inspection, storm)) =
            (timed(0, 0), timed(5, 0), timed(10, 5));
        let pages = inspection
            .findings
            .iter()
            .filter(|finding| finding.severity > Severity::Info && finding.caused_by.is_none());
        let pages: Vec<_> = pages.collect();
        let (keys, cause) = (
            Vec::from_iter(pages.iter().map(|page| &page.key)),
            topology.name_of(storming(&topology)),
        );
        ensure!(
            keys == [&format!("pause-storm/{}/{}", cause.device, cause.port)],
            "it found {keys:.500?}"
        );
        Ok(Self {
            ports: topology.ports().len(),
            first,
            quiet,
            storm,
            affected: pages[0].affected.len(),
        })
    }
}

fn storming(topology: &Topology) -> PortId {
    topology.nics().next().unwrap_or(PortId(0))
}

pub(crate) fn describe(topology: &Topology) -> Vec<(Arc<Description>, &[PortId])> {
    let port = |&port: &PortId| PortInfo {
        name: topology[port].name.clone(),
        up: Some(true),
        speed: topology.link_of(port).speed,
        mtu: Some(9100),
        fec: Some("rs".to_owned()),
        pfc_priorities: Some(vec![3]),
        dscp_priorities: Some("3".repeat(64)),
        neighbor: (!topology.is_nic(port)).then(|| topology.name_of(port.peer())),
        ..PortInfo::default()
    };
    let device = |(id, device): (_, &weir_model::topology::Device)| {
        let ports = topology.ports_of(id);
        (
            Arc::new(Description {
                ports: ports.iter().map(port).collect(),
                ..Description::new(&device.name, device.kind)
            }),
            ports,
        )
    };
    topology.devices().map(device).collect()
}

/// Each port has a SONiC switch's counters in eight priorities, and optics of four lanes.
pub(crate) fn snapshot(
    topology: &Topology,
    devices: &[(Arc<Description>, &[PortId])],
    second: u64,
    stormy_seconds: u64,
) -> Snapshot {
    let (time, nic) = (Timestamp::UNIX_EPOCH + Duration::from_secs(second), storming(topology));
    let leaf = topology[nic.peer()].device;
    let is_stopped = |port: PortId| {
        let (near, far) = (topology.device_of(port), topology[port.peer()].device);
        let is_uplink =
            topology[far].role.as_deref() == Some("spine") && topology[port].device != leaf;
        port == nic.peer() || far == leaf || is_uplink || near.kind == DeviceKind::Host
    };
    let reading = |(device, ports): &(Arc<Description>, &[PortId])| {
        let mut counters = Columns::default();
        for (row, &port) in ports.iter().enumerate() {
            for (end, bytes, frames) in
                [(port, TxBytes, RxPauseFrames), (port.peer(), RxBytes, TxPauseFrames)]
            {
                let stopped_seconds = if is_stopped(end) { stormy_seconds } else { 0 };
                for priority in 0..8 {
                    let seconds = u64::from(priority == 3);
                    counters.set(frames.at(priority), row, 24_000 * stopped_seconds * seconds);
                    counters.set(
                        bytes.at(priority),
                        row,
                        30_000_000_000 * (second - stopped_seconds) * seconds,
                    );
                }
                counters.set(bytes.of_port(), row, 30_000_000_000 * (second - stopped_seconds));
            }
            let quiet = [RxDrops, Drops, RxErrors, RxCrcErrors, LinkDowns, FecUncorrectable]
                .map(|counter| counter.of_port());
            let queues = (0..8).flat_map(|priority| {
                [Drops, EcnMarkedPackets, QueueBytes, WatchdogStorms]
                    .map(|counter| counter.at(priority))
            });
            quiet.into_iter().chain(queues).for_each(|key| counters.set(key, row, 0));
            (0..4).for_each(|bin| {
                counters.set(FecCodewords.at(bin), row, second * (700_000_000 >> (9 * bin)))
            });
            (0..4).for_each(|lane| {
                [RxPower, TxPower]
                    .into_iter()
                    .for_each(|power| counters.set(power.at(lane), row, 1_000_000))
            });
        }
        Reading::new(device.clone(), time, counters)
    };
    Snapshot { time, readings: devices.iter().map(reading).collect(), silent: Vec::new() }
}

impl fmt::Display for Inspecting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ports, first, quiet, storm, affected } = self;
        write!(
            f,
            "Inspecting {ports} made-up ports: {first:.2?} at first, then {quiet:.2?}; {storm:.2?} with a storm, one page, that pauses {affected}"
        )
    }
}
