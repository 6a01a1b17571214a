//! Days of a healthy, busy fabric, on which nothing should be found and no job should blame the network.
//!
//! The twin cannot run for days. It runs two minutes of each of four mixes of jobs, and what the
//! devices showed is replayed: the first minute as the jobs start, and the second for as long as they last.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use anyhow::Result;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use serde_json::json;
use weir_formats::ToYaml;
use weir_inspection::{
    Expected, Inspector,
    jobs::{Chronicler, Inquiry, Verdict},
};
use weir_lab::{Setup, Telemetry, VirtualLab, Watching};
use weir_model::{
    cluster::Run,
    columns::Columns,
    counters::{Behaviour, Behaviours, Counter},
    finding::Severity,
    input::Source,
    reading::{Description, Reading, Snapshot},
    topology::{DeviceKind, Topology, generate::Blueprint},
    units::{BitRate, Bytes, Nanos, Timestamp},
};

const INTERVAL_SECONDS: u64 = 5;
const POLLS_A_MINUTE: usize = 12;
const MIXES: u64 = 4;
const SPEED: BitRate = BitRate::gbps(100);
const PARAMS: &str =
    "mlx5: {rpg_time_reset: 55, rpg_ai_rate: 50, rpg_hai_rate: 500, rpg_min_rate: 1000}
ecn: [{kmin: 100KB, kmax: 400KB, pmax: 20%}]";
/// Of the switches in turn: the polls from one refresh of its counters to the next, and whether it says so.
const REFRESHES: [(usize, bool); 4] = [(1, true), (2, true), (6, true), (2, false)];

#[derive(Default)]
pub struct HealthyWeek {
    nics: usize,
    hours: u64,
    /// The mean share of their speed at which the NICs sent.
    pub load: f64,
    pub jobs: usize,
    /// By key, the summary of each finding that was a warning or worse.
    pub warnings: BTreeMap<String, String>,
    /// The paragraph of each verdict that was not `no-fabric-cause`.
    pub blamed: Vec<String>,
    inspections_with_info: u64,
}

struct Mix {
    /// The hosts of each job.
    jobs: Vec<Vec<String>>,
    polls: Vec<Snapshot>,
}

/// A device's counters through the whole week.
struct Device {
    description: Arc<Description>,
    refresh_polls: usize,
    totals: Columns<u64>,
    shown: Columns<u64>,
}

impl HealthyWeek {
    /// `width` is the number of hosts under a leaf, and of spines. There are twice as many leaves.
    pub fn measure(width: u32, hours: u64, seed: u64) -> Result<Self> {
        let blueprint = Blueprint {
            buffer: Some(Bytes::mebibytes(32)),
            ..Blueprint::leaf_spine(2 * width as usize, width as usize, width as usize, SPEED)
        };
        let topology = Arc::new(blueprint.build()?);
        let mixes = (0..MIXES).into_par_iter().map(|mix| Mix::record(&topology, seed, mix));
        let mixes = mixes.collect::<Result<Vec<_>>>()?;
        let mut devices =
            Vec::from_iter(mixes[0].polls[0].readings.iter().enumerate().map(Device::new));
        let mut inspector =
            Inspector::new(Expected { topology: Some(topology.clone()), ..Expected::default() });
        let (mut chronicler, mut rng) =
            (Chronicler::default(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let mut week = Self { nics: topology.nics().count(), hours, ..Self::default() };
        let (mut poll, all_polls) = (0, hours as usize * 60 * POLLS_A_MINUTE);
        while poll < all_polls {
            let mix = &mixes[rng.random_range(0..mixes.len())];
            let minutes = 2_f64.powf(rng.random_range(1.0..8.0)) as usize;
            let polls = (minutes * POLLS_A_MINUTE).min(all_polls - poll);
            let runs = mix.runs(time_of(poll), time_of(poll + polls))?;
            let mut inquiries = Vec::from_iter(
                runs.chunks(1).map(|run| Inquiry::new(topology.clone(), run, time_of(all_polls))),
            );
            for own in 0..polls {
                let snapshot = mix.replay(own, poll + own, &mut devices);
                let inspection = inspector.inspect(&snapshot).confirmed();
                week.inspections_with_info += u64::from(!inspection.findings.is_empty());
                let warnings =
                    inspection.findings.iter().filter(|found| found.severity > Severity::Info);
                week.warnings
                    .extend(warnings.map(|found| (found.key.clone(), found.summary.clone())));
                let pages = chronicler.add(&inspector, &snapshot, &inspection);
                let last = (own + 1 == polls).then(|| chronicler.open_page()).flatten();
                for page in pages.iter().chain(&last) {
                    inquiries.iter_mut().for_each(|inquiry| inquiry.add(page));
                }
            }
            week.jobs += inquiries.len();
            let answers = inquiries.into_iter().map(|inquiry| inquiry.answer(&runs));
            week.blamed.extend(
                answers
                    .filter(|answer| answer.verdict != Verdict::NoFabricCause)
                    .map(|answer| answer.paragraph),
            );
            poll += polls;
        }
        let hosts = devices.iter().filter(|device| device.description.kind == DeviceKind::Host);
        let bytes: f64 = hosts
            .filter_map(|host| host.totals.get(Counter::TxBytes.of_port(), 0))
            .map(|bytes| bytes as f64)
            .sum();
        week.load = 8.0 * bytes / (3600 * hours * SPEED.0) as f64 / week.nics as f64;
        Ok(week)
    }
}

fn time_of(poll: usize) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(INTERVAL_SECONDS * poll as u64)
}

impl Mix {
    /// Up to eight jobs, on hosts in order or scattered. In every second mix, one job's hosts are idle.
    fn record(topology: &Topology, seed: u64, number: u64) -> Result<Self> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed << 8 | number);
        let mut hosts =
            Vec::from_iter(topology.nics().map(|nic| topology.device_of(nic).name.clone()));
        if number % 4 >= 2 {
            hosts.shuffle(&mut rng);
        }
        let size = hosts.len() / [4, 8][rng.random_range(0..2)];
        let jobs = Vec::from_iter(hosts.chunks(size).skip(number as usize % 2).map(<[_]>::to_vec));
        let job = |(number, hosts): (usize, &Vec<String>)| {
            json!({
                "name": format!("job{number}"),
                "hosts": hosts.join(","),
                "collective": (["all-reduce", "all-to-all"][rng.random_range(0..2)]),
                "size": format!("{}MB", rng.random_range(4..32)),
                "queue_pairs": rng.random_range(1..=4),
                "compute": format!("{}us", rng.random_range(0..1500)),
            })
        };
        let workload = json!({"jobs": Vec::from_iter(jobs.iter().enumerate().map(job))});
        let files = [topology.to_yaml(), workload.to_string(), PARAMS.to_owned()];
        let [fabric, workload, params] = files.map(|text| Some(Source::new("a healthy lab", text)));
        let watching = Watching {
            telemetry: Telemetry::Full,
            interval_seconds: INTERVAL_SECONDS,
            silent_share: 0.0,
        };
        // With one seed, each device is polled at the same moments in every mix.
        let mut lab = VirtualLab::new(&Setup::new(fabric, workload, params, seed)?, watching);
        Ok(Self { jobs, polls: (0..2 * POLLS_A_MINUTE).map(|_| lab.next_snapshot()).collect() })
    }

    fn runs(&self, start: Timestamp, end: Timestamp) -> Result<Vec<Run>> {
        let run = |(id, hosts): (usize, &Vec<String>)| json!({"id": id.to_string(), "hosts": hosts.join(","), "start": start, "end": end});
        Ok(serde_json::from_value(self.jobs.iter().enumerate().map(run).collect())?)
    }

    /// `own` counts the polls since its jobs began, and `poll` those of the week.
    fn replay(&self, own: usize, poll: usize, devices: &mut [Device]) -> Snapshot {
        let recorded =
            if own < POLLS_A_MINUTE { own } else { POLLS_A_MINUTE + own % POLLS_A_MINUTE };
        let shift = time_of(poll).duration_since(time_of(recorded));
        let reading = |(place, device): (usize, &mut Device)| {
            let now = &self.polls[recorded].readings[place];
            let before =
                recorded.checked_sub(1).map(|last| &self.polls[last].readings[place].counters);
            for (key, column) in now.counters.iter() {
                for (row, value) in column.values() {
                    let [total, last] = [Some(&device.totals), before]
                        .map(|all| all.and_then(|all| all.get(key, row)).unwrap_or(0));
                    let next = if key.counter.is_gauge() { value } else { total + value - last };
                    device.totals.set(key, row, next);
                }
            }
            if poll == 0 || (poll + place).is_multiple_of(device.refresh_polls) {
                device.shown = device.totals.clone();
            }
            Reading::new(device.description.clone(), now.time + shift, device.shown.clone())
        };
        let readings = devices.iter_mut().enumerate().map(reading).collect();
        Snapshot { time: time_of(poll + 1), readings, silent: Vec::new() }
    }
}

impl Device {
    fn new((place, reading): (usize, &Reading)) -> Self {
        let mut description = Description::clone(&reading.device);
        let is_switch = description.kind == DeviceKind::Switch;
        let (refresh_polls, is_declared) =
            REFRESHES[if is_switch { place % REFRESHES.len() } else { 0 }];
        if refresh_polls > 1 {
            let period = Some(Nanos::seconds(INTERVAL_SECONDS * refresh_polls as u64));
            description.behaviours = Behaviours::default();
            for (key, _) in reading.counters.iter().filter(|_| is_declared) {
                let refresh = reading.device.behaviours.of(key).refresh.max(period);
                description.behaviours.declare(key, Behaviour { refresh, ..Behaviour::default() });
            }
        }
        Self {
            description: description.into(),
            refresh_polls,
            totals: Columns::default(),
            shown: Columns::default(),
        }
    }
}

impl fmt::Display for HealthyWeek {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nics, hours, load, jobs, warnings, blamed, inspections_with_info } = self;
        writeln!(
            f,
            "{hours} simulated hours of {nics} NICs at a mean load of {:.0}%, with {jobs} jobs",
            100.0 * load
        )?;
        writeln!(
            f,
            "{} warnings, {} jobs not cleared, {inspections_with_info} inspections with some finding",
            warnings.len(),
            blamed.len()
        )?;
        warnings
            .values()
            .take(10)
            .chain(blamed.iter().take(3))
            .try_for_each(|line| writeln!(f, "  {line}"))
    }
}
