//! A fabric whose jobs' step times are drawn from a distribution, and whose counters follow from those.
//! No packet is simulated, so the effect of a plan is known exactly and a poll costs microseconds.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::TempDir;
use weir_app::{
    JournalExecutor,
    applying::{Observation, Observer, Rollout},
};
use weir_formats::parse_params;
use weir_lab::VirtualFleet;
use weir_model::{
    columns::Columns,
    counters::Counter,
    input::Source,
    plan::ChangeKind,
    reading::{Description, Reading, Snapshot},
    routes::Routes,
    topology::{PortId, Topology},
    units::{Nanos, Timestamp},
    workload::StepReport,
};
use weir_rollout::{Journal, Policy, Request, propose};

use crate::self_tuning::{guarding::fabric, rig::Lab};

const PARAMS: &str = "mlx5: {rpg_ai_rate: 50}\necn: [{kmax: 2MB}]";
const STEP_SECONDS: f64 = 2.5;
/// What each sender sends at that step time.
const BYTES_A_SECOND: f64 = 3e9;

/// The devices, which hold settings and leases as the virtual lab's do, and a stored plan for all of them.
pub struct Site {
    pub fleet: VirtualFleet,
    pub id: String,
    pub folder: TempDir,
    policy: Policy,
    routes: Routes,
    original: Vec<Arc<Description>>,
}

/// What the fabric does. Those that begin with `once_changed` hold for a job when any of its hosts has the plan.
#[derive(Clone, Copy)]
pub struct Behaviour {
    pub interval: Duration,
    /// The standard deviation of each job's step time, as a share of it, and how long one draw lasts.
    pub noise: (f64, Duration),
    pub reports_steps: bool,
    /// The share by which steps lengthen: while some of the job's hosts have the plan, and once all do.
    pub once_changed_steps: [f64; 2],
    pub once_changed_drops: f64,
    /// Edits each poll. It is told whether any device has the plan.
    pub tamper: fn(&mut Observation, bool),
}

pub struct Model<'a> {
    site: &'a Site,
    behaviour: Behaviour,
    rng: Xoshiro256PlusPlus,
    jobs: Vec<Job>,
    /// By port: the bytes that it has sent, and the packets that it has dropped.
    totals: Vec<[f64; 2]>,
    pub elapsed: Duration,
    /// The devices that were first seen changed, and all that ever were.
    pub first_changed: BTreeSet<String>,
    pub ever_changed: BTreeSet<String>,
}

struct Job {
    hosts: Vec<String>,
    /// Each port that it sends by, once for each flow.
    ports: Vec<PortId>,
    noise: f64,
    next_draw: Duration,
}

impl Site {
    /// Three jobs on a leaf each, or one job over the whole fabric.
    pub fn new(is_spanning: bool) -> Result<Self> {
        let (fabric, folder) = (fabric(is_spanning, 1), TempDir::new()?);
        let (fleet, routes) = (Lab::new(&fabric)?.fleet, Routes::new(fabric.topology()?.into()));
        let (original, (params, lines)) =
            (fleet.settings(), parse_params(&Source::new("params", PARAMS))?);
        let time = Timestamp::UNIX_EPOCH;
        let readings =
            original.iter().map(|device| Reading::new(device.clone(), time, Columns::default()));
        let snapshot = &Snapshot { time, readings: readings.collect(), silent: Vec::new() };
        let request = Request {
            params: &params,
            lines: &lines,
            snapshot,
            topology: None,
            force: false,
            max_wave: None,
        };
        let id = Journal::open(folder.path())?.propose(&propose(&request)?.plan, "author")?;
        let policy =
            Policy { allow: vec![ChangeKind::Ecn, ChangeKind::Dcqcn], ..Policy::default() };
        Ok(Self { fleet, id, folder, policy, routes, original })
    }

    pub fn rollout(&self, window: Duration) -> Rollout<'_, VirtualFleet> {
        Rollout {
            executor: JournalExecutor::new(self.folder.path(), &self.fleet, &self.policy),
            id: &self.id,
            actor: "operator",
            topology: Some(self.routes.topology().clone()),
            window,
            force: false,
        }
    }

    /// By what the devices hold, and not by the journal.
    pub fn changed(&self) -> BTreeSet<String> {
        let pairs = self.fleet.settings().into_iter().zip(&self.original);
        let changed = pairs.filter(|(now, old)| {
            (&now.ports, &now.ecn_profiles) != (&old.ports, &old.ecn_profiles)
        });
        changed.map(|(now, _)| now.name.clone()).collect()
    }

    pub fn devices(&self) -> usize {
        self.original.len()
    }

    fn path(&self, from: PortId, to: PortId) -> Vec<PortId> {
        let topology = self.routes.topology();
        let next = |port: &PortId| {
            let switch = topology[Some(port.peer()).filter(|&peer| peer != to)?].device;
            self.routes.next_hops(switch, to).first().copied()
        };
        std::iter::successors(Some(from), next).collect()
    }
}

impl<'a> Model<'a> {
    /// Each four hosts are a job, in which three send to the first.
    pub fn new(site: &'a Site, behaviour: Behaviour, seed: u64) -> Result<Self> {
        let (topology, mut rng) = (site.routes.topology(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let nics: Vec<PortId> = topology.nics().collect();
        let jobs = nics.chunks(4).map(|nics| {
            let (&storage, senders) = nics.split_first().context("a job has no hosts")?;
            Ok(Job {
                hosts: nics.iter().map(|&nic| topology.device_of(nic).name.clone()).collect(),
                ports: senders.iter().flat_map(|&nic| site.path(nic, storage)).collect(),
                noise: behaviour.noise.0 * normal(&mut rng),
                next_draw: behaviour.noise.1.mul_f64(rng.random()),
            })
        });
        Ok(Self {
            jobs: jobs.collect::<Result<_>>()?,
            totals: vec![[0.0; 2]; topology.ports().len()],
            site,
            behaviour,
            rng,
            elapsed: Duration::ZERO,
            first_changed: BTreeSet::new(),
            ever_changed: BTreeSet::new(),
        })
    }

    /// Runs each job for one interval, and gives its steps.
    fn advance(&mut self, changed: &BTreeSet<String>) -> Vec<StepReport> {
        let Behaviour { interval, noise, once_changed_steps, once_changed_drops, .. } =
            self.behaviour;
        self.elapsed += interval;
        let (mut steps, seconds) = (Vec::new(), interval.as_secs_f64());
        for job in &mut self.jobs {
            if self.elapsed > job.next_draw {
                (job.noise, job.next_draw) =
                    (noise.0 * normal(&mut self.rng), job.next_draw + noise.1);
            }
            let (effect, drops) =
                match job.hosts.iter().filter(|host| changed.contains(*host)).count() {
                    0 => (0.0, 0.0),
                    hosts => (
                        once_changed_steps[usize::from(hosts == job.hosts.len())],
                        once_changed_drops,
                    ),
                };
            let stretch = (1.0 + effect) * (1.0 + job.noise).max(0.1);
            for port in &job.ports {
                self.totals[port.index()][0] += BYTES_A_SECOND * seconds / stretch;
            }
            self.totals[job.ports[1].index()][1] += drops * seconds;
            steps.push(StepReport {
                job: job.hosts[0].clone(),
                hosts: job.hosts.clone(),
                ended: Timestamp::UNIX_EPOCH + self.elapsed,
                took: Nanos((1e9 * STEP_SECONDS * stretch) as u64),
            });
        }
        steps
    }

    fn read(&self, topology: &Topology, device: Arc<Description>) -> Reading {
        let ports = topology.find_device(&device.name).map_or(&[][..], |id| topology.ports_of(id));
        let mut counters = Columns::default();
        for (row, &port) in ports.iter().enumerate() {
            let ([sent, drops], [received, _]) =
                (self.totals[port.index()], self.totals[port.peer().index()]);
            let congestion =
                if topology.is_nic(port) { Counter::CnpHandled } else { Counter::EcnMarkedPackets };
            for (counter, value) in [
                (Counter::TxBytes, sent),
                (Counter::RxBytes, received),
                (congestion, sent / 1e6),
                (Counter::RxPauseNanos, 0.0),
                (Counter::Drops, drops),
            ] {
                counters.set(counter.of_port(), row, value as u64);
            }
        }
        Reading::new(device, Timestamp::UNIX_EPOCH + self.elapsed, counters)
    }
}

impl Observer for Model<'_> {
    async fn next(&mut self) -> Option<Observation> {
        let changed = self.site.changed();
        if self.first_changed.is_empty() {
            self.first_changed.clone_from(&changed);
        }
        let mut steps = self.advance(&changed);
        steps.retain(|_| self.behaviour.reports_steps);
        let devices = self.site.fleet.settings().into_iter();
        let readings =
            devices.map(|device| self.read(self.site.routes.topology(), device)).collect();
        let snapshot =
            Snapshot { time: Timestamp::UNIX_EPOCH + self.elapsed, readings, silent: Vec::new() };
        let mut observation = Observation { snapshot, findings: Vec::new(), steps, cluster: None };
        (self.behaviour.tamper)(&mut observation, !changed.is_empty());
        self.ever_changed.extend(changed);
        Some(observation)
    }

    fn is_interrupted(&self) -> bool {
        false
    }

    fn report(&mut self, _: &str) {}
}

/// Twelve uniform draws sum to nearly a normal one.
fn normal(rng: &mut impl Rng) -> f64 {
    (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0
}
