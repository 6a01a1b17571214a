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
use weir_model::units::{Nanos, Probability};
use weir_server::{Exit, Failure};
use weir_tuner::{
    Budget, Checkpoint, Goal, Limits, LocalEvaluator, Options, Progress, Start, Strategy, Tuning,
    Watcher, tune,
};
use weir_twin::Scenario;

use super::simulate;
use crate::{
    context::{Context, Devices, Narrowing, warn_of_silence},
    output::{note, save, table},
    signals::Stop,
};

pub(super) const PARAMS: &str = "params.yaml";
pub(super) const REPORT: &str = "report.html";
const CHECKPOINT: &str = "checkpoint.jsonl";
const UNCONFIRMED: &str = "params.unconfirmed.yaml";

#[derive(Args)]
#[command(
    after_help = "Without --params, the search starts from what the devices of --config are running, or else from the vendors' defaults."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    simulation: simulate::Arguments,
    /// Where params.yaml and report.html go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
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

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let Arguments { simulation, out, goal, narrowing, .. } = &arguments;
    let mut scenarios = simulation.scenarios(context).await?;
    for scenario in scenarios.iter_mut().filter(|_| arguments.reduce_to > 0) {
        *scenario = scenario.reduced_to(u64::from(arguments.reduce_to) * 1_000_000);
    }
    let scenario = &scenarios[0];
    let (mut start, is_complete) = match (simulation.params(scenario)?, context.has_fabric()) {
        (None, true) => {
            let devices = Devices { targets: Vec::new(), narrowing: narrowing.clone() };
            let snapshot = context.readings(&devices, weir_server::Pace::ONCE)?.poll().await?;
            warn_of_silence(&snapshot.silent);
            if snapshot.readings.is_empty() {
                return Err(Failure::new(
                    Exit::Incomplete,
                    "no device answered: give --params to start from",
                ));
            }
            (Start::running(&snapshot, scenario.topology()), snapshot.silent.is_empty())
        }
        _ if narrowing.is_given() => {
            return Err(Failure::usage(
                "--site, --role and --devices choose the devices to start from: give --config and no --params",
            ));
        }
        (params, _) => (Start::from(params.unwrap_or_default()), true),
    };
    if !arguments.ecn_by.is_empty() {
        let is_by = |word: &str| arguments.ecn_by.iter().any(|given| given == word);
        start.split_curves(scenario.topology(), is_by("speed"), is_by("role"));
    }
    let options = Options {
        goal: *goal,
        limits: arguments.limits.over(goal.limits()),
        budget: arguments
            .budget
            .map_or(Budget::Evaluations(arguments.evaluations), |time| Budget::Time(time.into())),
        seed: simulation.seed,
        width: arguments.width.into(),
        strategy: arguments.strategy,
        without: &[],
    };
    options.check(&scenarios).map_err(Failure::usage)?;
    let threads =
        rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.unwrap_or(0).into());
    threads.build_global().map_err(Failure::incomplete)?;

    let watcher = Bar::new(out);
    watcher.stop_on_signal()?;
    let tuning = search(&scenarios, &start, &options, &watcher)?;
    let json = || {
        let mut json = json!(tuning);
        json["simulated"] = true.into();
        json
    };
    let [params, report] = [PARAMS, REPORT].map(|name| out.join(name).display().to_string());
    context.print(json, || format!("{}\n\nWrote {params} and {report}.", summary(&tuning)));
    Ok(Exit::complete_if(is_complete))
}

/// Tunes, and leaves the parameters and the report in the bar's folder.
pub(super) fn search(
    scenarios: &[Scenario],
    start: &Start,
    options: &Options,
    bar: &Bar,
) -> Result<Tuning, Failure> {
    let out = &bar.out;
    // An hour's search should not end in finding that it has nowhere to go.
    fs::create_dir_all(out)
        .and_then(|()| tempfile::tempfile_in(out))
        .map_err(Failure::unwritable(out))?;
    let (local, file) = (LocalEvaluator(scenarios), out.join(CHECKPOINT));
    let checkpoint =
        Checkpoint::open(&file, scenarios, &local).map_err(Failure::unwritable(&file))?;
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
        tuning.put_to_stress(scenarios)?;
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
