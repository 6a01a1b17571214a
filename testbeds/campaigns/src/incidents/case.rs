//! One seeded run: a fabric, its jobs, what goes wrong, and how it is watched.

use anyhow::{Result, anyhow};
use rand::{
    Rng, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::ToYaml;
use weir_inspection::{Expected, Inspector};
use weir_lab::{Fault, Setup, Telemetry, VirtualLab, Watching};
use weir_model::{
    finding::{Check, Finding, Severity},
    input::Source,
    topology::{DeviceKind, PortId, Topology, generate::Blueprint},
    units::{BitRate, Bytes, Timestamp},
};

pub(super) const CAUSES: [Check; 6] = [
    Check::PauseStorm,
    Check::SlowReceiver,
    Check::Deadlock,
    Check::Incast,
    Check::HashCollision,
    Check::CnpPathBroken,
];
const SECOND_CAUSES: [Check; 4] =
    [Check::PauseStorm, Check::SlowReceiver, Check::Incast, Check::HashCollision];
/// The cost that docs/reference/checks.md states. An incast or a collision that holds back fewer is no incident.
const COSTLY_SENDERS: f64 = 2.5;
const SILENT_SHARE: f64 = 0.05;
const CURVES: [&str; 2] = [
    include_str!("../../../../configs/params/sonic.yaml"),
    include_str!("../../../../configs/params/cumulus.yaml"),
];
/// Before the faults, and with them.
const QUIET_SECONDS: u64 = 20;
const FAULTY_SECONDS: u64 = 60;

pub(super) struct Case {
    pub(super) setup: Setup,
    pub(super) watching: Watching,
    pub(super) faults: Vec<Fault>,
}

pub(super) struct Run {
    /// Everything that would have paged at any time, each with the seconds from the faults to then.
    pub(super) pages: Vec<(Finding, f64)>,
    /// Whether the twin's own counters show that every fault took hold.
    pub(super) took_hold: bool,
    /// The mean over the NICs, as a share of their speed.
    pub(super) load: f64,
    pub(super) has_paused: bool,
    /// Which devices did not answer, in words.
    pub(super) silent: String,
}

impl Case {
    /// `number` decides the cause and the watching, in turn. `attempt` draws the rest again.
    pub(super) fn draw(number: u64, attempt: u64, is_healthy: bool) -> Result<Self> {
        let mut rng =
            Xoshiro256PlusPlus::seed_from_u64(number << 8 | attempt << 1 | u64::from(is_healthy));
        let (cause, turn) = (CAUSES[number as usize % 6], number / 6);
        // Switches alone cannot show a broken CNP path, so the other causes make up its half.
        let has_defaults = if is_healthy {
            number.is_multiple_of(2)
        } else {
            cause != Check::CnpPathBroken && turn % 5 < 3
        };
        let watching = Watching {
            telemetry: if has_defaults { Telemetry::SonicDefaults } else { Telemetry::Full },
            interval_seconds: if turn % 2 == 0 { 1 } else { 10 },
            silent_share: SILENT_SHARE,
        };
        let topology = fabric(&mut rng).build()?;
        let files = [
            topology.to_yaml(),
            jobs(&topology, is_healthy, &mut rng),
            CURVES[rng.random_range(0..2)].to_owned(),
        ];
        let [fabric, jobs, curve] = files.map(|text| Some(Source::new("a drawn case", text)));
        let setup = Setup::new(fabric, jobs, curve, rng.random())?;
        let second = (turn % 3 == 2).then(|| SECOND_CAUSES[rng.random_range(0..4)]);
        let (topology, mut faults) = (setup.topology(), Vec::<Fault>::new());
        let switch_of =
            |port: PortId| topology[if topology.is_nic(port) { port.peer() } else { port }].device;
        for check in [cause].into_iter().chain(second).filter(|_| !is_healthy) {
            let is_apart = |port: &PortId| {
                faults.iter().all(|fault| switch_of(fault.port) != switch_of(*port))
            };
            let places: Vec<_> = topology
                .ports()
                .filter(is_apart)
                .filter_map(|port| Fault::new(check, port, topology).ok())
                .collect();
            faults.push(*places.choose(&mut rng).ok_or_else(|| anyhow!("no place for {check}"))?);
        }
        Ok(Self { setup, watching, faults })
    }

    pub(super) fn run(&self) -> Run {
        let topology = self.setup.topology();
        let mut lab = VirtualLab::new(&self.setup, self.watching);
        let mut inspector = Inspector::new(Expected {
            topology: Some(topology.clone().into()),
            ..Expected::default()
        });
        let (mut pages, mut halfway, mut silent) =
            (Vec::<(Finding, f64)>::new(), Vec::new(), Vec::<String>::new());
        let seconds =
            |lab: &VirtualLab| lab.now().duration_since(Timestamp::UNIX_EPOCH).as_secs() as u64;
        while seconds(&lab) < QUIET_SECONDS + FAULTY_SECONDS {
            if seconds(&lab) == QUIET_SECONDS {
                lab.faults.clone_from(&self.faults);
            }
            if seconds(&lab) == QUIET_SECONDS + FAULTY_SECONDS / 2 {
                halfway = topology.ports().map(|port| lab.truth(port)).collect();
            }
            let inspection = inspector.inspect(&lab.next_snapshot()).confirmed();
            silent = inspection.coverage.silent.into_iter().map(|device| device.name).collect();
            for finding in inspection.findings {
                // The silent devices are rightly reported.
                let would_page = finding.severity > Severity::Info
                    && finding.caused_by.is_none()
                    && finding.check != Check::Unreachable;
                if would_page && pages.iter().all(|(known, _)| known.key != finding.key) {
                    pages.push((finding, seconds(&lab) as f64 - QUIET_SECONDS as f64));
                }
            }
        }
        let span = (FAULTY_SECONDS / 2) as f64;
        let load = |port: PortId| {
            let speed = topology.link_of(port).speed.unwrap_or_default().0 as f64;
            8.0 * (lab.truth(port).tx_bytes - halfway[port.index()].tx_bytes) as f64 / span / speed
        };
        let paused = |port: PortId| {
            (lab.truth(port).rx_pause_ns - halfway[port.index()].rx_pause_ns) as f64 / 1e9 / span
        };
        let has_taken_hold = |fault: &Fault| match fault.check {
            Check::Deadlock => fault
                .roots(topology)
                .into_iter()
                .all(|port| load(port) == 0.0 && paused(port) > 0.99),
            Check::Incast | Check::HashCollision => {
                let feeders =
                    topology.ports_of(topology[fault.port].device).iter().map(|port| port.peer());
                let held_back: f64 = lab.senders(*fault).map(paused).sum();
                load(fault.port) > 0.95
                    && feeders.map(paused).sum::<f64>() > 0.75
                    && held_back >= COSTLY_SENDERS
            }
            Check::CnpPathBroken => load(fault.port).max(load(fault.port.peer())) > 0.2,
            _ => paused(fault.port.peer()) > 0.2,
        };
        Run {
            pages,
            silent: format!("silent: {}", silent.join(" ")),
            took_hold: self.faults.iter().all(has_taken_hold),
            load: topology.nics().map(load).sum::<f64>() / topology.nics().count() as f64,
            has_paused: topology.ports().any(|port| paused(port) > 0.0),
        }
    }
}

/// Oversubscribed or not, with rails, or with three tiers.
pub(crate) fn fabric(rng: &mut impl Rng) -> Blueprint {
    let typical = |leaves, hosts, spines| Blueprint {
        buffer: Some(Bytes::mebibytes(8)),
        ..Blueprint::leaf_spine(leaves, hosts, spines, BitRate::gbps(100))
    };
    match rng.random_range(0..4) {
        0 => typical(4, 6, 3),
        1 => typical(5, 4, 4),
        2 => Blueprint { rails: 2, ..typical(2, 5, 4) },
        _ => Blueprint { pods: 2, cores: 4, ..typical(3, 3, 2) },
    }
}

/// Up to three jobs share all the hosts. A healthy fabric's never stop to compute.
fn jobs(topology: &Topology, is_healthy: bool, rng: &mut impl Rng) -> String {
    let hosts = topology.devices().filter(|(_, device)| device.kind == DeviceKind::Host);
    let mut hosts: Vec<&str> = hosts.map(|(_, device)| device.name.as_str()).collect();
    if rng.random() {
        hosts.shuffle(rng);
    }
    let size = hosts.len().div_ceil(rng.random_range(1..=3));
    let job = |(hosts, number): (&[&str], u32)| {
        format!(
            "  - {{name: job{number}, hosts: \"{}\", collective: {}, size: {}MB, queue_pairs: {}, compute: {}us}}\n",
            hosts.join(","),
            ["all-reduce", "all-to-all"][rng.random_range(0..2)],
            rng.random_range(4..32),
            rng.random_range(1..=4),
            if is_healthy { 0 } else { rng.random_range(0..1500) },
        )
    };
    format!(
        "jobs:\n{}",
        hosts.chunks(size).filter(|hosts| hosts.len() > 1).zip(1..).map(job).collect::<String>()
    )
}
