//! `weir tune`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use weir_model::{
    reading::Snapshot,
    routes::Routes,
    topology::Topology,
    units::{Nanos, Probability},
};
use weir_rollout::Policy;
use weir_server::{Exit, Failure, Pace};
use weir_tuner::{
    Budget, Checkpoint, Evaluator, Goal, Limits, LocalEvaluator, Options, Progress, Start,
    Strategy, Tuning, Watcher,
    learn::{Learnt, Refusal, buffer_shown, check_health, learn},
    tune,
};
use weir_twin::{Equipment, Scenario};
use weir_workers::Workers;

use super::{
    learn::{self, Watched},
    simulate,
    worker::{NatsFlags, warn},
};
use crate::{
    context::{Context, Devices, Narrowing, Readings, warn_of_silence},
    output::{note, save, table},
    signals::Stop,
};

pub(super) const PARAMS: &str = "params.yaml";
pub(super) const REPORT: &str = "report.html";
const CHECKPOINT: &str = "checkpoint.jsonl";
const UNCONFIRMED: &str = "params.unconfirmed.yaml";

#[derive(Args)]
#[command(
    after_help = "Without --params, the search starts from what the devices of --config are running, or else from the vendors' defaults. \
                  Without --workload, it learns one from their counters."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    simulation: simulate::Arguments,
    /// Where params.yaml and report.html go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Without --workload: for how long to watch the fabric
    #[arg(
        long = "for",
        default_value = "1m",
        value_name = "DURATION",
        conflicts_with = "workloads"
    )]
    watch_for: Nanos,
    /// finish (step or completion time), latency (of small flows) or quiet (pauses, then queues)
    #[arg(long, default_value_t)]
    goal: Goal,
    /// anneal, or one of its peers: random, plain, paraleon-plus or ecn-window
    #[arg(long, default_value_t)]
    strategy: Strategy,
    /// Tune a curve for each speed of port, each role of switch, or both [default: for each `ecn` entry]
    #[arg(long, value_delimiter = ',', value_parser = ["speed", "role"])]
    ecn_by: Vec<String>,
    /// Reduce a large workload to its bottlenecks, aiming at so many million packet-hops a run. 0 reduces nothing
    #[arg(long, default_value_t = 10, value_name = "MILLIONS")]
    reduce_to: u32,
    /// The search's work, in full runs of the twin. The result then depends only on the inputs
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=1_000_000))]
    evaluations: u32,
    /// Search for this long instead, such as 5m. Confirming the winner is extra
    #[arg(long, conflicts_with = "evaluations", value_name = "DURATION")]
    budget: Option<Nanos>,
    /// Runs of the twin at once [default: the number of cores]
    #[arg(long, value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most candidates in a round. Raise it to keep more cores busy; it changes the result
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..=1024))]
    width: u16,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    nats: NatsFlags,
    #[command(flatten)]
    narrowing: Narrowing,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Time paused, as a share of the start's [default: 100%; none for quiet]
    #[arg(long, value_name = "PERCENT")]
    max_paused: Option<Probability>,
    /// The peak queue, as a share of the start's [default: 125%; none for quiet]
    #[arg(long, value_name = "PERCENT")]
    max_peak_queue: Option<Probability>,
    /// The last completion, as a share of the start's [default: 100%; 102% for quiet]
    #[arg(long, value_name = "PERCENT")]
    max_completion: Option<Probability>,
    /// Packets dropped in a run [default: 0]
    #[arg(long, value_name = "COUNT")]
    max_drops: Option<u64>,
    /// rpg_min_rate, as a share of line rate [default: 1%]
    #[arg(long, value_name = "PERCENT")]
    max_min_rate: Option<Probability>,
}

/// What a search is given.
struct Inputs {
    scenarios: Vec<Scenario>,
    start: Start,
    /// If so, the last scenario is a safeguard.
    learnt: Option<Learnt>,
    is_complete: bool,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let Arguments { simulation, out, goal, .. } = &arguments;
    let threads =
        rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.unwrap_or(0).into());
    threads.build_global().map_err(Failure::incomplete)?;
    let nats = arguments.nats.connect().await?;
    let inputs = if simulation.workloads.is_empty() {
        arguments.learn(context).await?
    } else {
        Some(arguments.read(context).await?)
    };
    let Some(Inputs { mut scenarios, mut start, learnt, is_complete }) = inputs else {
        return Ok(Exit::Refused);
    };
    let safeguards = usize::from(learnt.is_some());
    for scenario in scenarios.iter_mut().filter(|_| arguments.reduce_to > 0 && learnt.is_none()) {
        *scenario = scenario.reduced_to(u64::from(arguments.reduce_to) * 1_000_000);
    }
    if let Some(Policy { bounds, .. }) = context.config()?.and_then(|config| config.policy) {
        start.bounds.narrow(&bounds.knobs, &bounds.curve);
    }
    let scenario = &scenarios[0];
    if !arguments.ecn_by.is_empty() {
        let is_by = |word: &str| arguments.ecn_by.iter().any(|given| given == word);
        start.split_curves(scenario.topology(), is_by("speed"), is_by("role"));
    }
    let evaluations = arguments.evaluations.saturating_mul(if learnt.is_some() {
        scenarios.len() as u32
    } else {
        1
    });
    let options = Options {
        goal: *goal,
        limits: arguments.limits.over(goal.limits()),
        budget: arguments
            .budget
            .map_or(Budget::Evaluations(evaluations), |time| Budget::Time(time.into())),
        seed: simulation.seed,
        width: arguments.width.into(),
        strategy: arguments.strategy,
        safeguards,
        without: &[],
    };
    options.check(&scenarios).map_err(Failure::usage)?;

    let watcher = Bar::new(out);
    watcher.stop_on_signal()?;
    let (local, workers) = (
        LocalEvaluator(&scenarios),
        nats.map(|nats| Workers::new(nats, &scenarios, warn))
            .transpose()
            .map_err(Failure::usage)?,
    );
    let evaluator = workers.as_ref().map_or(&local as &dyn Evaluator, |workers| workers);
    let tuning = search(&scenarios, &start, &options, evaluator, &watcher)?;
    if let Some(workers) = workers {
        note(
            "note",
            &format!(
                "workers made {} of the search's runs, and this process {}",
                workers.runs_by_workers(),
                workers.runs_made_here()
            ),
        );
    }
    let json = || {
        let mut json = json!(tuning);
        json["simulated"] = true.into();
        json["learnt"] = json!(learnt);
        json
    };
    let [params, report] = [PARAMS, REPORT].map(|name| out.join(name).display().to_string());
    let evidence =
        learnt.as_ref().map_or(String::new(), |learnt| learn::comparison(learnt) + "\n\n");
    context
        .print(json, || format!("{evidence}{}\n\nWrote {params} and {report}.", summary(&tuning)));
    Ok(Exit::complete_if(is_complete))
}

impl Arguments {
    async fn read(&self, context: &Context) -> Result<Inputs, Failure> {
        let scenarios = self.simulation.scenarios(context).await?;
        let (start, is_complete) = match (
            self.simulation.params(&scenarios[0])?,
            context.has_fabric(),
        ) {
            (None, true) => {
                let snapshot = self.readings(context, Pace::ONCE)?.poll().await?;
                (running(&snapshot, scenarios[0].topology())?, snapshot.silent.is_empty())
            }
            _ if self.narrowing.is_given() => {
                return Err(Failure::usage(
                    "--site, --role and --devices choose the devices to start from: give --config and no --params",
                ));
            }
            (params, _) => (Start::from(params.unwrap_or_default()), true),
        };
        Ok(Inputs { scenarios, start, learnt: None, is_complete })
    }

    /// Nothing, once it has said why it proposes nothing.
    async fn learn(&self, context: &Context) -> Result<Option<Inputs>, Failure> {
        if !context.has_fabric() || self.simulation.params.is_some() {
            return Err(Failure::usage(
                "give --workload; or to learn it from the fabric, --config or --server and no --params",
            ));
        }
        if !(Nanos::seconds(1)..=Nanos::seconds(86_400)).contains(&self.watch_for) {
            return Err(Failure::usage("--for must be from 1s to 24h"));
        }
        let mut topology = self.simulation.topology(context).await?;
        if let Some(config) = context.config()? {
            topology = config.own_part(&topology).map_err(Failure::usage)?;
        }
        let (routes, length) = (Routes::new(topology.into()), Duration::from(self.watch_for));
        let readings = self
            .readings(context, Pace { interval: length / learn::POLLS, describe_every: length })?;
        let Watched { window, last, findings } =
            learn::watch(context, &readings, routes.topology(), length).await?;
        let (start, usual) = (running(&last, routes.topology())?, self.simulation.equipment());
        let equipment =
            Equipment { buffer: usual.buffer.or(buffer_shown(routes.topology(), &last)), ..usual };
        let fitted = check_health(&findings)
            .and_then(|()| learn(&routes, equipment, &start.params, &window));
        let (learnt, refusal) = match fitted {
            Ok((learnt, other)) => {
                learn::save_workload(&learnt, &self.out)?;
                match learnt.check() {
                    Ok(()) => {
                        let scenarios =
                            learnt.scenarios(&routes, equipment, Some(other.as_slice()))?;
                        return Ok(Some(Inputs {
                            scenarios,
                            start,
                            learnt: Some(learnt),
                            is_complete: last.silent.is_empty(),
                        }));
                    }
                    Err(refusal) => (Some(learnt), refusal),
                }
            }
            Err(Refusal::Input(why)) => return Err(Failure::usage(why)),
            Err(unseen @ Refusal::Unseen(..)) => return Err(Failure::incomplete(unseen)),
            Err(refusal) => (None, refusal),
        };
        // An earlier answer in that folder must not pass for this one.
        [PARAMS, REPORT].into_iter().for_each(|name| _ = fs::remove_file(self.out.join(name)));
        let verdict = format!("Nothing is proposed: {refusal}.");
        let evidence =
            learnt.as_ref().map_or(String::new(), |learnt| learn::comparison(learnt) + "\n\n");
        context.print(
            || json!({"changed": false, "verdict": verdict, "evaluations": 0, "learnt": learnt}),
            || evidence + &verdict,
        );
        Ok(None)
    }

    fn readings(&self, context: &Context, pace: Pace) -> Result<Readings, Failure> {
        context.readings(&Devices { targets: Vec::new(), narrowing: self.narrowing.clone() }, pace)
    }
}

fn running(snapshot: &Snapshot, topology: &Topology) -> Result<Start, Failure> {
    warn_of_silence(&snapshot.silent);
    if snapshot.readings.is_empty() {
        return Err(Failure::new(
            Exit::Incomplete,
            "no device answered: give --params to start from",
        ));
    }
    Ok(Start::running(snapshot, topology))
}

/// Tunes, and leaves the parameters and the report in the bar's folder.
pub(super) fn search(
    scenarios: &[Scenario],
    start: &Start,
    options: &Options,
    evaluator: &dyn Evaluator,
    bar: &Bar,
) -> Result<Tuning, Failure> {
    let out = &bar.out;
    // An hour's search should not end in finding that it has nowhere to go.
    fs::create_dir_all(out)
        .and_then(|()| tempfile::tempfile_in(out))
        .map_err(Failure::unwritable(out))?;
    let file = out.join(CHECKPOINT);
    let checkpoint =
        Checkpoint::open(&file, scenarios, evaluator).map_err(Failure::unwritable(&file))?;
    if let runs @ 1.. = checkpoint.recorded_runs() {
        bar.bar.suspend(|| {
            note("resuming", &format!("{} has {runs} runs of this scenario", file.display()))
        });
    }
    let tuning = tune(scenarios, start, options, &checkpoint, bar);
    bar.bar.finish_and_clear();
    if let Some(error) = checkpoint.trouble() {
        note("warning", &format!("cannot write {}: {error}", file.display()));
    }
    let mut tuning = tuning.map_err(Failure::incomplete)?;
    if !tuning.interrupted {
        tuning.put_to_stress(&scenarios[..scenarios.len() - options.safeguards])?;
    }
    tuning.caveats.iter().for_each(|caveat| note("note", caveat));
    save(&out.join(PARAMS), &format!("# {}\n{}", tuning.verdict, tuning.params.to_yaml()))?;
    let _ = fs::remove_file(out.join(UNCONFIRMED));
    let report = tuning.report(&scenarios[0]).map_err(Failure::incomplete)?;
    save(&out.join(REPORT), &report)?;
    if !tuning.interrupted {
        let _ = fs::remove_file(file);
    }
    Ok(tuning)
}

pub(super) fn comparison(tuning: &Tuning) -> String {
    let rows =
        tuning.comparisons().into_iter().map(|row| [row.name, row.before, row.after, row.change]);
    let heading = format!("SIMULATED, MEAN OF {} UNSEEN SEEDS", tuning.seeds.len());
    format!("{}\n\n{}", tuning.verdict, table([&heading, ">BEFORE", ">AFTER", ">CHANGE"], rows))
}

fn summary(tuning: &Tuning) -> String {
    let rows = tuning
        .changes
        .iter()
        .map(|change| [&change.name, &change.old, &change.new].map(String::clone));
    let changes = if tuning.changed {
        format!("\n\n{}", table(["SETTING", ">FROM", ">TO"], rows))
    } else {
        String::new()
    };
    let weaknesses = tuning.stresses.iter().filter_map(|stress| {
        Some(format!("\nWith {}, it breaks the limit on {}.", stress.name, stress.breaks?))
    });
    let weaknesses: String = weaknesses.collect();
    comparison(tuning) + &changes + if weaknesses.is_empty() { "" } else { "\n" } + &weaknesses
}

impl LimitFlags {
    fn over(&self, usual: Limits) -> Limits {
        let share = |flag: Option<Probability>| flag.map(Probability::as_fraction);
        Limits {
            paused: share(self.max_paused).or(usual.paused),
            peak_queue: share(self.max_peak_queue).or(usual.peak_queue),
            completion: share(self.max_completion).unwrap_or(usual.completion),
            drops: self.max_drops.unwrap_or(usual.drops),
            min_rate: share(self.max_min_rate).unwrap_or(usual.min_rate),
        }
    }
}

/// The progress bar. It draws only on a terminal.
pub(super) struct Bar {
    bar: ProgressBar,
    out: PathBuf,
    stopping: Arc<AtomicBool>,
}

impl Bar {
    const LENGTH: f64 = 1000.0;

    pub(super) fn new(out: &Path) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>3} [{bar:30}] {percent:>3}%  {msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::new(Self::LENGTH as u64)
            .with_style(style)
            .with_message("running the start");
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, out: out.to_owned(), stopping: Arc::default() }
    }

    fn stop_on_signal(&self) -> Result<(), Failure> {
        let (mut stop, bar, stopping) = (Stop::listen()?, self.bar.clone(), self.stopping.clone());
        tokio::spawn(async move {
            stop.requested().await;
            stopping.store(true, Ordering::Relaxed);
            bar.suspend(|| {
                note(
                    "stopping",
                    "the best so far will be confirmed and written; Ctrl-C again ends at once",
                )
            });
            stop.requested().await;
            std::process::exit(130);
        });
        Ok(())
    }
}

impl Watcher for Bar {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Searching { spent, gain } => {
                self.bar.set_position((spent * Self::LENGTH) as u64);
                self.bar.set_message(format!("best so far: {:.1}% better", 100.0 * gain));
            }
            Progress::Confirming { candidate } => {
                self.bar.set_position(Self::LENGTH as u64);
                self.bar.set_message("confirming on unseen seeds");
                // A second Ctrl-C then loses nothing. If this fails, so will the result, and say why.
                let _ = save(
                    &self.out.join(UNCONFIRMED),
                    &format!("# Not confirmed on unseen seeds.\n{}", candidate.to_yaml()),
                );
            }
        }
    }

    fn wants_to_stop(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}
