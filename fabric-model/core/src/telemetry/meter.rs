//! The rates that say what a fabric carries and how congested it is, by port of the topology.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    addresses::Addresses,
    cluster::Run,
    counters::Counter,
    load::PortLoad,
    rates::{Rates, Tracker},
    reading::{Description, FROZEN, Reading, Snapshot},
    topology::{DeviceId, PortId, Topology},
    units::Timestamp,
};

/// A flow whose packets are smaller on average is only another's ACKs and CNPs.
const MIN_DATA_PACKET: u64 = 200;

/// Each is of what a port sends, and but for the last a rate a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Bits,
    /// At a switch, those that it made. At a NIC, those that arrived.
    Marks,
    /// That a NIC has heeded.
    Cnps,
    /// As a share of time.
    Paused,
    PauseFrames,
    Drops,
    PeakQueueBytes,
}

const MEASURES: usize = 7;

/// The queue pairs that flow samples showed from one NIC to another, each with its rate in bits a second, or else 0.
pub type Flows = BTreeMap<(PortId, PortId), BTreeMap<u32, f64>>;

/// Turns each snapshot into a [`Window`] of one poll.
pub struct Meter {
    topology: Arc<Topology>,
    tracker: Tracker,
    devices: HashMap<String, Known>,
}

struct Known {
    description: Arc<Description>,
    /// By row.
    ports: Vec<Option<PortId>>,
    read_at: Timestamp,
}

/// Means over some polls. What no device showed is absent.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// By port and measure.
    cells: Vec<[Mean; MEASURES]>,
    pub flows: Flows,
    /// For each host on which the scheduler runs one job: a number for that job.
    pub jobs: HashMap<DeviceId, usize>,
    /// Devices whose counters started again.
    pub restarted: BTreeSet<String>,
    pub polls: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    seconds: f64,
}

impl Meter {
    pub fn new(topology: Arc<Topology>) -> Self {
        Self { topology, tracker: Tracker::default(), devices: HashMap::new() }
    }

    pub fn read(&mut self, snapshot: &Snapshot) -> Window {
        let empty = Window::of(&self.topology);
        let (mut window, mut from_peers) = (Window { polls: 1, ..empty.clone() }, empty);
        let mut since = snapshot.time;
        for reading in &snapshot.readings {
            let (rates, last) = (self.tracker.update(reading), self.follow(reading));
            if rates.resets > 0 {
                window.restarted.insert(reading.device.name.clone());
            }
            let seconds = reading.time.duration_since(last).as_secs_f64();
            if seconds <= 0.0 || reading.unavailable.iter().any(|note| note.starts_with(FROZEN)) {
                continue;
            }
            since = since.min(last);
            for (row, port) in self.devices[&reading.device.name].ports.iter().enumerate() {
                let Some(port) = *port else { continue };
                let (own, of_peer) = measures(reading, &rates, row, self.topology.is_nic(port));
                own.into_iter()
                    .for_each(|(measure, value)| window.note(port, measure, value, seconds));
                for (measure, value) in of_peer {
                    from_peers.note(port.peer(), measure, value, seconds);
                }
            }
        }
        let cells = window.cells.iter_mut().flatten().zip(from_peers.cells.iter().flatten());
        cells.filter(|(own, _)| own.seconds == 0.0).for_each(|(own, peer)| *own = *peer);
        window.flows = self.flows(snapshot, since);
        window
    }

    /// Gives the time of the device's last reading.
    fn follow(&mut self, reading: &Reading) -> Timestamp {
        let device = &reading.device;
        let known = self.devices.remove(&device.name);
        let last = known.as_ref().map_or(reading.time, |known| known.read_at);
        let ports =
            known.filter(|known| Arc::ptr_eq(&known.description, device)).map(|known| known.ports);
        let find = |port| self.topology.find_described(&device.name, port);
        let ports = ports.unwrap_or_else(|| device.ports.iter().map(find).collect());
        let known = Known { description: device.clone(), ports, read_at: reading.time };
        self.devices.insert(device.name.clone(), known);
        last
    }

    fn flows(&self, snapshot: &Snapshot, since: Timestamp) -> Flows {
        let seen = snapshot.readings.iter().flat_map(|reading| &reading.flows);
        let mut seen = seen
            .filter(|flow| {
                flow.last >= since && flow.bytes > MIN_DATA_PACKET.saturating_mul(flow.packets)
            })
            .peekable();
        let mut flows = Flows::new();
        if seen.peek().is_none() {
            return flows;
        }
        let addresses =
            Addresses::new(&self.topology, self.devices.values().map(|known| &*known.description));
        let nic = |address| addresses.owner(address).filter(|&port| self.topology.is_nic(port));
        for flow in seen {
            let Some(ends) =
                nic(flow.id.source).zip(nic(flow.id.destination)).filter(|(from, to)| from != to)
            else {
                continue;
            };
            // Each switch on its way may have sampled it.
            let rate = flows.entry(ends).or_default().entry(flow.id.destination_qp).or_default();
            *rate = rate.max(flow.rate_bps.unwrap_or_default().0 as f64);
        }
        flows
    }
}

type Found<const N: usize> = [(Measure, Option<f64>); N];

/// What a port shows of itself, and of its peer.
fn measures(
    reading: &Reading,
    rates: &Rates,
    row: usize,
    is_nic: bool,
) -> (Found<MEASURES>, Found<3>) {
    let (load, per_second) = (rates.load_of(row), &rates.per_second);
    let peaks = reading
        .counters
        .of_counter(Counter::PeakQueueBytes)
        .filter_map(|(_, column)| column.get(row));
    let own = [
        (Measure::Bits, load.tx_bps.map(|bits| bits.0 as f64)),
        (Measure::Marks, load.marks),
        (Measure::Cnps, per_second.total(Counter::CnpHandled, row)),
        (Measure::Paused, load.paused),
        (Measure::PauseFrames, load.rx_pause_frames),
        (Measure::Drops, load.drops),
        (Measure::PeakQueueBytes, peaks.max().filter(|_| !is_nic).map(|bytes| bytes as f64)),
    ];
    let of_peer = [
        (Measure::Bits, load.rx_bps.map(|bits| bits.0 as f64)),
        (Measure::Paused, per_second.highest(Counter::TxPauseNanos, row).map(|nanos| nanos / 1e9)),
        (Measure::PauseFrames, load.tx_pause_frames),
    ];
    (own, of_peer)
}

impl Window {
    pub fn of(topology: &Topology) -> Self {
        Self { cells: vec![Default::default(); topology.ports().len()], ..Self::default() }
    }

    pub fn add(&mut self, later: &Self) {
        self.cells.resize(later.cells.len().max(self.cells.len()), Default::default());
        for (cell, more) in self.cells.iter_mut().flatten().zip(later.cells.iter().flatten()) {
            (cell.sum, cell.seconds) = (cell.sum + more.sum, cell.seconds + more.seconds);
        }
        for (&ends, pairs) in &later.flows {
            self.flows.entry(ends).or_default().extend(pairs);
        }
        self.jobs.clone_from(&later.jobs);
        self.restarted.extend(later.restarted.iter().cloned());
        self.polls += later.polls;
    }

    /// Takes the rates of ports that somebody else has read, each as if for a second.
    pub fn fill_in(&mut self, topology: &Topology, loads: &[PortLoad]) {
        for load in loads {
            let port = topology.locate(&load.device, &load.port);
            let Some(port) = port.filter(|&port| self.seconds(port) == 0.0) else { continue };
            let bits = load.tx_bps.map(|bits| bits.0 as f64);
            for (measure, value) in [
                (Measure::Bits, bits),
                (Measure::Marks, load.marks),
                (Measure::Paused, load.paused),
                (Measure::PauseFrames, load.rx_pause_frames),
            ] {
                self.note(port, measure, value, 1.0);
            }
        }
    }

    pub fn place_jobs<'a>(
        &mut self,
        topology: &Topology,
        running: impl IntoIterator<Item = &'a Run>,
    ) {
        let mut jobs: HashMap<DeviceId, Option<usize>> = HashMap::new();
        for (number, run) in running.into_iter().enumerate() {
            for host in run.hosts.iter().filter_map(|host| topology.find_device(host)) {
                jobs.entry(host).and_modify(|shared| *shared = None).or_insert(Some(number));
            }
        }
        self.jobs = jobs.into_iter().filter_map(|(host, job)| Some((host, job?))).collect();
    }

    pub fn mean(&self, port: PortId, measure: Measure) -> Option<f64> {
        let Mean { sum, seconds } = self.cells.get(port.index())?[measure as usize];
        (seconds > 0.0).then(|| sum / seconds)
    }

    /// Over those of the ports that show it.
    pub fn mean_over(
        &self,
        ports: impl IntoIterator<Item = PortId>,
        measure: Measure,
    ) -> Option<f64> {
        let means = ports.into_iter().filter_map(|port| self.mean(port, measure));
        let (sum, count) = means.fold((0.0, 0.0), |(sum, count), mean| (sum + mean, count + 1.0));
        (count > 0.0).then(|| sum / count)
    }

    /// Whether a NIC is being slowed, by pauses or by CNPs. Returns `None` if neither is counted.
    pub fn is_held_back(&self, nic: PortId) -> Option<bool> {
        let signs =
            [Measure::Cnps, Measure::Paused, Measure::PauseFrames].map(|sign| self.mean(nic, sign));
        let is_held = signs.iter().flatten().any(|&rate| rate > 0.0);
        (is_held || signs[0].is_some()).then_some(is_held)
    }

    /// The seconds for which it is known what a port sent.
    pub fn seconds(&self, port: PortId) -> f64 {
        self.cells.get(port.index()).map_or(0.0, |cells| cells[Measure::Bits as usize].seconds)
    }

    pub fn note(&mut self, port: PortId, measure: Measure, value: Option<f64>, seconds: f64) {
        if let Some(value) = value {
            self.cells[port.index()][measure as usize] = Mean { sum: value * seconds, seconds };
        }
    }
}
