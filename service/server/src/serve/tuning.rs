//! Runs the tuning loop on a thread of its own, since its writes and its journal block, and its searches on another.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tokio::runtime::Handle;
use weir_control::{
    Hands, Mode, Seen,
    tuning::{Found, Outcome, Search, Standing, State, TuningLoop, Watcher},
};
use weir_local::metrics::Family;
use weir_model::{
    reading::{Timestamp, steady_now},
    selection::Selection,
    workload::StepReport,
};
use weir_rollout::Policy;

use super::{Settings, Shared, log};
use crate::{Drivers, Exit, Failure};

const GLANCE: Duration = Duration::from_millis(100);
/// Steps that wait for the next poll.
const MOST_STEPS: usize = 10_000;

#[derive(Default)]
pub(super) struct Tuning {
    standing: Mutex<Standing>,
    steps: Mutex<Vec<StepReport>>,
}

/// What lasts until the configuration is reloaded.
struct Running {
    settings: Arc<Settings>,
    tuning: TuningLoop,
    drivers: Drivers,
    search: Option<JoinHandle<Found>>,
    stop: Arc<Stop>,
}

#[derive(Default)]
struct Stop(AtomicBool);

impl Tuning {
    pub(super) fn standing(&self) -> MutexGuard<'_, Standing> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn report(&self, step: StepReport) -> Result<(), Failure> {
        let mut steps = self.steps();
        if steps.len() >= MOST_STEPS {
            return Err(Failure::new(
                Exit::Incomplete,
                format!("at most {MOST_STEPS} steps are taken between two polls"),
            ));
        }
        steps.push(step);
        Ok(())
    }

    pub(super) fn families(&self) -> [Family; 2] {
        let standing = self.standing();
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
                name: "weir_tuning_state",
                help: "1 for what the tuning loop is doing",
                samples: State::ALL.map(of_state).into(),
            },
            Family {
                name: "weir_tuning_outcomes_total",
                help: "What came of the loop's searches and trials",
                samples: Outcome::ALL.map(of_outcome).into(),
            },
        ]
    }

    fn steps(&self) -> MutexGuard<'_, Vec<StepReport>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Until the server is dropped. What is then on trial is undone by its leases.
pub(super) fn start(server: Weak<Shared>) -> std::io::Result<()> {
    let runtime = Handle::current();
    let keep_tuning = move || {
        let (mut running, mut followed, mut due) = (None::<Running>, Weak::new(), Instant::now());
        loop {
            thread::sleep(GLANCE.min(due.saturating_duration_since(Instant::now())));
            let Some(shared) = server.upgrade() else { return };
            let settings = shared.settings();
            if Instant::now() < due {
                continue;
            }
            due = (due + settings.config.serving.interval).max(Instant::now());
            if !followed.ptr_eq(&Arc::downgrade(&settings)) {
                followed = Arc::downgrade(&settings);
                running = runtime.block_on(follow(running, settings, &shared));
            }
            let steps = std::mem::take(&mut *shared.tuning.steps());
            running.iter_mut().for_each(|running| runtime.block_on(running.step(&shared, &steps)));
        }
    };
    thread::Builder::new().name("tuning".to_owned()).spawn(keep_tuning).map(drop)
}

/// A reload that leaves the loop's settings and the topology as they were does not disturb it.
async fn follow(
    running: Option<Running>,
    settings: Arc<Settings>,
    shared: &Shared,
) -> Option<Running> {
    let (config, mode) = (&settings.config, settings.config.tuning.mode);
    let essentials = |settings: &Settings| {
        (
            settings.config.tuning.clone(),
            settings.config.topology.as_ref().map(|topology| topology.to_yaml()),
        )
    };
    let drivers = config.loop_drivers().map_err(|error| error.to_string());
    match running {
        Some(mut running)
            if essentials(&running.settings) == essentials(&settings) && drivers.is_ok() =>
        {
            (running.settings, running.drivers) = (settings.clone(), drivers.ok()?);
            return Some(running);
        }
        Some(mut running) => running.end(shared).await,
        None => {}
    }
    let opened =
        config.topology.clone().ok_or("the configuration has no `topology`".to_owned()).and_then(
            |topology| {
                Ok((
                    TuningLoop::open(config.tuning.clone(), topology.into(), &config.state_dir)?,
                    drivers?,
                ))
            },
        );
    match opened {
        Ok((tuning, drivers)) => {
            Some(Running { settings, tuning, drivers, search: None, stop: Arc::default() })
        }
        Err(detail) => {
            if config.topology.is_some() {
                log(&format!("error: nothing is tuned: {detail}"));
            }
            *shared.tuning.standing() = Standing { mode, detail, ..Standing::default() };
            None
        }
    }
}

impl Running {
    async fn step(&mut self, shared: &Shared, steps: &[StepReport]) {
        if let Some(search) = self.search.take_if(|search| search.is_finished()) {
            self.tuning
                .conclude(search.join().unwrap_or_else(|_| failed("the search failed".to_owned())));
        }
        let (Settings { config, waivers, .. }, Some(inspection)) =
            (&*self.settings, shared.watchman.latest())
        else {
            return;
        };
        let covered = inspection
            .findings
            .iter()
            .zip(waivers.covering(inspection.findings.iter(), Timestamp::now()));
        let findings: Vec<_> = covered
            .filter(|(_, waiver)| waiver.is_none())
            .map(|(finding, _)| finding.clone())
            .collect();
        let (snapshot, read_only) =
            (shared.fabric.snapshot(&Selection::default()), Policy::default());
        self.drivers.set_agents(shared.fabric.agents());
        let hands = Hands {
            state_dir: &config.state_dir,
            fleet: &self.drivers,
            policy: config.policy.as_ref().unwrap_or(&read_only),
        };
        if let Some(search) =
            self.tuning.step(Seen { snapshot: &snapshot, findings: &findings, steps }, &hands).await
        {
            let stop = self.stop.clone();
            match thread::Builder::new().name("search".to_owned()).spawn(move || run(search, &stop))
            {
                Ok(search) => self.search = Some(search),
                Err(error) => self.tuning.conclude(failed(error.to_string())),
            }
        }
        self.publish(shared);
    }

    /// Under the policy that the trial began with, which a new one might not let it undo.
    async fn end(&mut self, shared: &Shared) {
        let (config, read_only) = (&self.settings.config, Policy::default());
        let hands = Hands {
            state_dir: &config.state_dir,
            fleet: &self.drivers,
            policy: config.policy.as_ref().unwrap_or(&read_only),
        };
        self.tuning.stop("the configuration changed", steady_now(), &hands).await;
        self.publish(shared);
    }

    fn publish(&self, shared: &Shared) {
        let (new, mut shown) = (self.tuning.standing(), shared.tuning.standing());
        for event in new.events.iter().filter(|event| !shown.events.contains(event)) {
            let plan = event.plan.as_ref().map_or(String::new(), |id| format!(" plan {id}"));
            log(&format!("tuning{plan}: {}: {}", event.outcome, event.detail));
        }
        shown.clone_from(new);
        if new.mode == Mode::Off {
            shown.detail.clear();
        }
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
fn run(search: Search, stop: &Stop) -> Found {
    let _ = rustix::process::nice(19);
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| search.run(stop)),
        Err(error) => failed(error.to_string()),
    }
}

fn failed(why: String) -> Found {
    Found { learnt: None, candidate: Err(why) }
}
