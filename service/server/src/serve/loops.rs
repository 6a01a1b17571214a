//! Runs the loops on a thread of their own, since their writes and their journal block, and searches on another.

use std::{
    collections::VecDeque,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tokio::runtime::Handle;
use weir_control::{
    Conductor, Hands, Mode, Outcome, Seen, Standing, State,
    balancing::BalancingLoop,
    brake::Brake,
    repair::RepairLoop,
    tuning::{Found, Search, TuningLoop, Watcher},
};
use weir_local::metrics::Family;
use weir_model::{
    finding::Finding,
    reading::{Timestamp, steady_now},
    selection::Selection,
    workload::StepReport,
};
use weir_rollout::Policy;
use weir_workers::{Nats, Workers};

use super::{Settings, Shared, log};
use crate::{Config, Drivers, Exit, Failure, writing::unwaived};

const GLANCE: Duration = Duration::from_millis(100);
/// Steps that wait for the next poll.
const MOST_STEPS: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) enum Loop {
    Tuning,
    Balancing,
    Brake,
    Repair,
}

/// In that order: its name in the log, and those of its two metrics.
const NAMES: [[&str; 3]; 4] = [
    ["tuning", "weir_tuning_state", "weir_tuning_outcomes_total"],
    ["balancing", "weir_balancing_state", "weir_balancing_outcomes_total"],
    ["brake", "weir_brake_state", "weir_brake_outcomes_total"],
    ["repair", "weir_repair_state", "weir_repair_outcomes_total"],
];

#[derive(Default)]
pub(super) struct Loops {
    standings: Mutex<[Standing; 4]>,
    steps: Mutex<Vec<StepReport>>,
    /// The latest, for plans that people apply.
    recent_steps: Mutex<VecDeque<StepReport>>,
    /// Where repair needs a person.
    calls: Mutex<Vec<Finding>>,
}

/// What lasts until the configuration is reloaded.
struct Running {
    settings: Arc<Settings>,
    loops: Conductor,
    drivers: Drivers,
    search: Option<JoinHandle<Found>>,
    stop: Arc<Stop>,
}

#[derive(Default)]
struct Stop(AtomicBool);

impl Loops {
    pub(super) fn standing(&self, of: Loop) -> Standing {
        self.standings()[of as usize].clone()
    }

    pub(super) fn report(&self, step: StepReport) -> Result<(), Failure> {
        let mut steps = self.steps();
        if steps.len() >= MOST_STEPS {
            return Err(Failure::new(
                Exit::Incomplete,
                format!("at most {MOST_STEPS} steps are taken between two polls"),
            ));
        }
        let mut recent = self.recent_steps.lock().unwrap_or_else(PoisonError::into_inner);
        if recent.len() == MOST_STEPS {
            recent.pop_front();
        }
        recent.push_back(step.clone());
        steps.push(step);
        Ok(())
    }

    pub(super) fn steps_after(&self, time: Timestamp) -> Vec<StepReport> {
        let recent = self.recent_steps.lock().unwrap_or_else(PoisonError::into_inner);
        recent.iter().filter(|step| step.ended > time).cloned().collect()
    }

    pub(super) fn families(&self) -> Vec<Family> {
        let of_loop = |(standing, [_, state, outcomes]): (&Standing, [&'static str; 3])| {
            let of_state = |state: State| {
                (
                    vec![("mode", standing.mode.to_string()), ("state", state.to_string())],
                    f64::from(state == standing.state),
                )
            };
            let of_outcome = |outcome: Outcome| {
                (vec![("outcome", outcome.to_string())], standing.count(outcome) as f64)
            };
            [
                Family {
                    name: state,
                    help: "1 for what the loop is doing",
                    samples: State::ALL.map(of_state).into(),
                },
                Family {
                    name: outcomes,
                    help: "What came of the loop's plans",
                    samples: Outcome::ALL.map(of_outcome).into(),
                },
            ]
        };
        self.standings().iter().zip(NAMES).flat_map(of_loop).collect()
    }

    pub(super) fn calls(&self) -> MutexGuard<'_, Vec<Finding>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn standings(&self) -> MutexGuard<'_, [Standing; 4]> {
        self.standings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn steps(&self) -> MutexGuard<'_, Vec<StepReport>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The thread undoes what is on trial and ends, once the server is stopping.
pub(super) fn start(server: Weak<Shared>) -> std::io::Result<JoinHandle<()>> {
    let runtime = Handle::current();
    let keep_going = move || {
        let (mut running, mut followed, mut due) = (None::<Running>, Weak::new(), Instant::now());
        loop {
            thread::sleep(GLANCE.min(due.saturating_duration_since(Instant::now())));
            let Some(shared) = server.upgrade() else { return };
            if *shared.stopping.borrow() {
                let stop = |running: &mut Running| {
                    runtime.block_on(running.end("the server stopped", &shared))
                };
                return running.iter_mut().for_each(stop);
            }
            let settings = shared.settings();
            if Instant::now() < due {
                continue;
            }
            due = (due + settings.config.serving.interval).max(Instant::now());
            if !followed.ptr_eq(&Arc::downgrade(&settings)) {
                followed = Arc::downgrade(&settings);
                running = runtime.block_on(follow(running, settings, &shared));
            }
            let steps = std::mem::take(&mut *shared.loops.steps());
            running.iter_mut().for_each(|running| runtime.block_on(running.step(&shared, &steps)));
        }
    };
    thread::Builder::new().name("loops".to_owned()).spawn(keep_going)
}

/// A reload that leaves the loops' settings and the topology as they were does not disturb them.
async fn follow(
    running: Option<Running>,
    settings: Arc<Settings>,
    shared: &Shared,
) -> Option<Running> {
    let essentials = |Settings { config, .. }: &Settings| {
        let topology = config.topology.as_ref().map(|topology| topology.to_yaml());
        (
            config.tuning.clone(),
            config.balance.clone(),
            config.brake.clone(),
            config.repair.clone(),
            config.workload.clone(),
            config.sites.own.clone(),
            topology,
        )
    };
    let (config, drivers) =
        (&settings.config, settings.config.loop_drivers().map_err(|error| error.to_string()));
    match running {
        Some(mut running)
            if essentials(&running.settings) == essentials(&settings) && drivers.is_ok() =>
        {
            (running.settings, running.drivers) = (settings.clone(), drivers.ok()?);
            return Some(running);
        }
        Some(mut running) => running.end("the configuration changed", shared).await,
        None => {}
    }
    let topology =
        settings.topology.clone().ok_or("the configuration has no `topology`".to_owned());
    let (topology, drivers) = match topology.and_then(|topology| Ok((topology, drivers?))) {
        Ok(both) => both,
        Err(why) => {
            config.topology.iter().for_each(|_| log(&format!("error: no loop runs: {why}")));
            *shared.loops.standings() =
                [config.tuning.mode, config.balance.mode, config.brake.mode, config.repair.mode()]
                    .map(|mode| Standing::new(mode, &why));
            return None;
        }
    };
    let tuning = config
        .own_part(&topology)
        .and_then(|own| TuningLoop::open(config.tuning.clone(), own.into(), &config.state_dir))
        .inspect_err(|why| {
            log(&format!("error: nothing is tuned: {why}"));
            shared.loops.standings()[Loop::Tuning as usize] =
                Standing::new(config.tuning.mode, why);
        });
    let balancing =
        BalancingLoop::new(config.balance.clone(), topology.clone(), config.workload.as_ref());
    let repair = RepairLoop::new(config.repair.clone(), topology.clone());
    let brake = Brake::new(config.brake.clone(), topology, config.workload.as_ref());
    Some(Running {
        loops: Conductor { repair, brake, balancing, tuning: tuning.ok() },
        settings,
        drivers,
        search: None,
        stop: Arc::default(),
    })
}

impl Running {
    async fn step(&mut self, shared: &Shared, steps: &[StepReport]) {
        let (Settings { config, waivers, .. }, Some(inspection)) =
            (&*self.settings, shared.watchman.latest())
        else {
            return;
        };
        let findings = unwaived(&inspection.findings, waivers);
        let snapshot = shared.fabric.snapshot(&Selection::default());
        self.loops.brake.hear_of(shared.borders.busy_ports(&self.settings));
        self.drivers.set_agents(shared.fabric.agents());
        let hands = hands(config, &self.drivers);
        if let Some((tuning, search)) =
            self.loops.tuning.as_mut().zip(self.search.take_if(|search| search.is_finished()))
        {
            tuning
                .conclude(search.join().unwrap_or_else(|_| failed("the search failed".to_owned())));
        }
        let cluster = shared.schedule.jobs().cluster.clone();
        let seen =
            Seen { snapshot: &snapshot, findings: &findings, steps, cluster: cluster.as_ref() };
        if let Some((search, tuning)) =
            self.loops.step(seen, &hands).await.zip(self.loops.tuning.as_mut())
        {
            let stop = self.stop.clone();
            let nats = shared
                .pool
                .as_ref()
                .and_then(|pool| pool.nats())
                .map(|nats| (nats, Handle::current()));
            match thread::Builder::new()
                .name("search".to_owned())
                .spawn(move || run(search, &stop, nats))
            {
                Ok(search) => self.search = Some(search),
                Err(error) => tuning.conclude(failed(error.to_string())),
            }
        }
        self.publish(shared);
    }

    /// Under the configuration that the trial began with, since a new one may have no `write`.
    async fn end(&mut self, why: &str, shared: &Shared) {
        self.drivers.set_agents(shared.fabric.agents());
        self.loops.stop(why, steady_now(), &hands(&self.settings.config, &self.drivers)).await;
        self.publish(shared);
    }

    fn publish(&self, shared: &Shared) {
        let Conductor { repair, brake, balancing, tuning } = &self.loops;
        *shared.loops.calls() = repair.findings(&self.settings.config.alarming.policy.name);
        let latest = [
            tuning.as_ref().map(TuningLoop::standing),
            Some(balancing.standing()),
            Some(brake.standing()),
            Some(repair.standing()),
        ];
        for ((new, shown), [name, ..]) in
            latest.into_iter().zip(shared.loops.standings().iter_mut()).zip(NAMES)
        {
            let Some(new) = new else { continue };
            for event in new.events.iter().filter(|event| !shown.events.contains(event)) {
                let plan = event.plan.as_ref().map_or(String::new(), |id| format!(" plan {id}"));
                log(&format!("{name}{plan}: {}: {}", event.outcome, event.detail));
            }
            shown.clone_from(new);
            if new.mode == Mode::Off {
                shown.detail.clear();
            }
        }
    }
}

fn hands<'a>(config: &'a Config, fleet: &'a Drivers) -> Hands<'a, Drivers> {
    static READ_ONLY: LazyLock<Policy> =
        LazyLock::new(|| Policy { is_read_only: true, ..Policy::default() });
    Hands {
        state_dir: &config.state_dir,
        fleet,
        policy: config.policy.as_ref().unwrap_or(&READ_ONLY),
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.0.store(true, Ordering::Relaxed);
    }
}

impl Watcher for Stop {
    fn wants_to_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// On half the cores and at the lowest priority, which its threads inherit, so that polls never wait for it.
fn run(search: Search, stop: &Stop, nats: Option<(Nats, Handle)>) -> Found {
    let _ = rustix::process::nice(19);
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| {
            search.run_with(stop, &|scenarios| {
                let (nats, runtime) = nats.as_ref()?;
                let _within = runtime.enter();
                Some(Box::new(
                    Workers::new(nats.clone(), scenarios, log).inspect_err(|why| log(why)).ok()?,
                ))
            })
        }),
        Err(error) => failed(error.to_string()),
    }
}

fn failed(why: String) -> Found {
    Found { learnt: None, candidate: Err(why) }
}
