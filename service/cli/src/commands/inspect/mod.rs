//! `weir inspect`.

mod far_ends;
mod live;
mod session;
mod table;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;
use weir_inspection::{
    Expected,
    jobs::Footprints,
    report::{Report, Verdict, Waivers},
};
use weir_model::{
    finding::Severity,
    history::Query,
    input::{InputError, Source, read_bytes},
    intent::Intent,
    units::Nanos,
};
use weir_server::{Config, Exit, Failure, Intended, jobs::Jobs};

use self::session::Session;
use crate::{
    context::{Context, Devices},
    output::{note, print_csv, save},
    past::{Past, parse_range},
    recording::Recording,
};

/// In the state folder.
const LAST_RUN: &str = "last-inspection.json";

#[derive(Args, Default)]
pub(crate) struct Arguments {
    /// Inspect what `weir collect --json` printed; `-` is standard input
    #[arg(long, value_name = "RECORDING", conflicts_with = "targets")]
    replay: Option<PathBuf>,
    /// Inspect history, or a part of the recording: RFC 3339, or such as `2h ago`
    #[arg(long, value_name = "TIME", conflicts_with = "targets")]
    since: Option<String>,
    /// [default: now]
    #[arg(long, value_name = "TIME", requires = "since")]
    until: Option<String>,
    /// Soak for this long, and give each link pass, fail or unknown
    #[arg(long = "for", value_name = "DURATION")]
    soak: Option<Nanos>,
    /// How long to watch [default: 5s, or longer for devices that refresh slowly]
    #[arg(long, value_name = "DURATION", conflicts_with_all = ["replay", "since", "soak"])]
    look: Option<Nanos>,
    /// The time from one poll to the next [default: 1s; 5s in a soak of 5m or more]
    #[arg(long, value_name = "DURATION", conflicts_with_all = ["replay", "since"])]
    interval: Option<Nanos>,
    /// How the fabric should be cabled [default: the configuration's]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// A table of `label` and `port`, where --topology has other names for ports, such as faceplate numbers
    #[arg(long, value_name = "FILE", requires = "topology")]
    port_table: Option<PathBuf>,
    /// How ports should be set [default: the server's or the configuration's]
    #[arg(long, value_name = "FILE")]
    intent: Option<PathBuf>,
    /// Findings that are accepted until a date [default: the server's or the configuration's]
    #[arg(long, value_name = "FILE")]
    waivers: Option<PathBuf>,
    /// Exit with 1 for findings of this severity or worse: info, warning or critical [default: warning]
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// Compare with the report in this file, and then keep this one there [default, for the
    /// configuration's devices: in the state folder]
    #[arg(long, value_name = "FILE")]
    last_run: Option<PathBuf>,
    /// Print the report as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    devices: Devices,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let config = context.config()?;
    arguments.check()?;
    let named_run = arguments.last_run.as_deref().map(read_report).transpose()?.flatten();

    let (mut report, is_whole) = inspect(&arguments, context, config.as_ref()).await?;
    let is_own_fabric = arguments.is_live() && arguments.devices.targets.is_empty();
    match (&arguments.last_run, config.filter(|_| is_own_fabric)) {
        (None, Some(config)) => compare_in_state_folder(&mut report, &config.state_dir),
        _ => named_run.iter().for_each(|last| report.compare(last)),
    }

    // Files first: whoever reads the output may stop at its first line.
    let saved = arguments.save(&report);
    if arguments.csv {
        print_csv(report.rows());
    } else {
        context.print(|| &report, || table::render(&report));
    }
    saved.map(|()| exit_status(&report, arguments.fail_on.unwrap_or(Severity::Warning), is_whole))
}

/// Also says whether what it read was whole.
async fn inspect(
    arguments: &Arguments,
    context: &Context,
    config: Option<&Config>,
) -> Result<(Report, bool), Failure> {
    let waivers = arguments.waivers(context, config).await?;
    let until = arguments.until.as_deref().unwrap_or("now");
    let range = arguments.since.as_deref().map(|since| parse_range(since, until)).transpose()?;
    let selection = arguments.devices.narrowing.query().selection()?;
    let expected = arguments.expected(context, config).await?;
    let topology = expected.topology.clone();
    let devices = far_ends::with_planned(&selection.names, topology.as_deref());
    let (mut session, mut damage) = (Session::new(expected, selection, arguments.soak), None);
    match (&arguments.replay, range) {
        (Some(file), _) => {
            // A recording's clock may be ahead of ours.
            let range =
                range.map(|(since, until)| (since, arguments.until.as_ref().map(|_| until)));
            let notes = Recording::open(file)?.play(range, |snapshot| {
                session.add_recorded(snapshot);
                !session.is_over()
            })?;
            session.notes.extend(notes)
        }
        (None, Some((since, until))) => {
            let mut past = Past::new(
                context,
                Query { since, until, devices: devices.into_iter().collect(), ports: [].into() },
            )?;
            while let Some(part) = past.next_part().await?.filter(|_| !session.is_over()) {
                part.into_iter().for_each(|snapshot| session.add_recorded(snapshot));
            }
            damage = past.damage();
        }
        (None, None) => live::watch(arguments, context, &mut session).await?,
    }
    session.notes.extend(damage.clone());
    let mut report = session.report(&waivers)?;
    // A server has named them already.
    if let Some((config, topology)) =
        config.zip(topology).filter(|_| arguments.replay.is_none() && !context.has_server())
    {
        match Jobs::of(config) {
            Ok(Jobs { roster, .. }) => {
                let runs: Vec<_> = roster
                    .runs
                    .iter()
                    .filter(|run| run.overlaps(report.since, report.until))
                    .collect();
                Footprints::new(topology)
                    .name_jobs(report.findings.iter_mut().map(|entry| &mut entry.finding), &runs);
            }
            Err(failure) => report.notes.push(format!("no jobs are named: {}", failure.message)),
        }
    }
    Ok((report, damage.is_none()))
}

/// What a plain `weir inspect` finds now, with its waivers.
pub(super) async fn look(context: &Context) -> Result<Report, Failure> {
    let config = context.config()?;
    Ok(inspect(&Arguments::default(), context, config.as_ref()).await?.0)
}

impl Arguments {
    fn is_live(&self) -> bool {
        self.replay.is_none() && self.since.is_none()
    }

    /// Before a long soak, and not after it.
    fn check(&self) -> Result<(), Failure> {
        for (flag, time) in [("--for", self.soak), ("--interval", self.interval)] {
            if time.is_some_and(|time| time < Nanos::millis(1)) {
                return Err(Failure::usage(format!("{flag} must be at least 1ms")));
            }
        }
        for file in self.html.iter().chain(&self.last_run) {
            let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
            let folder = folder.unwrap_or(Path::new("."));
            tempfile::tempfile_in(folder).map_err(Failure::unwritable(file))?;
        }
        Ok(())
    }

    async fn expected(
        &self,
        context: &Context,
        config: Option<&Config>,
    ) -> Result<Expected, Failure> {
        let inspects_for_server = self.is_on_server(context)? && !live::asks_the_server(self);
        let mut expected = match context.client()?.filter(|_| inspects_for_server) {
            Some(client) => client.get::<Intended>(&["intended"], &()).await?.into_expected()?,
            None => config.map(Config::expected).transpose()?.unwrap_or_default(),
        };
        if let Some(file) = &self.topology {
            let options = weir_inventory::Options {
                port_table: self.port_table.clone(),
                ..Default::default()
            };
            let topology = super::topology::import(file, &options)?;
            expected.topology = Some(Arc::new(topology));
        } else if inspects_for_server {
            expected.topology = context.topology().await?.map(Arc::new);
            expected.elsewhere = context.other_sites().await?;
        }
        if let Some(file) = &self.intent {
            expected.intent = Intent::parse(&Source::read(file)?)?;
            expected.topology.iter().try_for_each(|topology| expected.intent.check(topology))?;
        }
        Ok(expected)
    }

    async fn waivers(
        &self,
        context: &Context,
        config: Option<&Config>,
    ) -> Result<Waivers, Failure> {
        Ok(match &self.waivers {
            Some(file) => Waivers::parse(&Source::read(file)?)?,
            None if self.is_on_server(context)? => {
                context.rules().await?.map(|rules| rules.waivers).unwrap_or_default()
            }
            None => config.map(Config::waivers).transpose()?.unwrap_or_default(),
        })
    }

    fn is_on_server(&self, context: &Context) -> Result<bool, Failure> {
        Ok(self.replay.is_none() && self.devices.targets.is_empty() && context.client()?.is_some())
    }

    fn save(&self, report: &Report) -> Result<(), Failure> {
        if let Some(file) = &self.html {
            save(file, &report.to_html().map_err(Failure::incomplete)?)?;
        }
        self.last_run.as_deref().map_or(Ok(()), |file| write_report(file, report))
    }
}

/// The folder may belong to the server's user, and that must not cost anyone their inspection.
fn compare_in_state_folder(report: &mut Report, folder: &Path) {
    let file = folder.join(LAST_RUN);
    match read_report(&file) {
        Ok(last) => last.iter().for_each(|last| report.compare(last)),
        Err(error) => return note("warning", &format!("not compared with the last run: {error}")),
    }
    let made = fs::create_dir_all(folder).map_err(Failure::unwritable(folder));
    if let Err(failure) = made.and_then(|()| write_report(&file, report)) {
        note("warning", &format!("not kept for the next run: {}", failure.message));
    }
}

fn read_report(file: &Path) -> Result<Option<Report>, InputError> {
    if !file.exists() {
        return Ok(None);
    }
    serde_json::from_slice(&read_bytes(file)?).map_err(|error| InputError {
        file: file.display().to_string(),
        line: Some(error.line()),
        message: format!("this is not a report of `weir inspect`, so remove it: {error}"),
    })
}

fn write_report(file: &Path, report: &Report) -> Result<(), Failure> {
    save(file, &serde_json::to_string(report).map_err(Failure::incomplete)?)
}

fn exit_status(report: &Report, fail_on: Severity, is_whole: bool) -> Exit {
    let soak = report.soak.as_ref().map(|soak| soak.verdict());
    let has_failed = report.worst() >= Some(fail_on) || soak == Some(Verdict::Fail);
    // With nothing read, there is no verdict on the fabric.
    if has_failed && report.coverage.checked > 0 {
        return Exit::Refused;
    }
    Exit::complete_if(is_whole && report.is_complete() && soak != Some(Verdict::Unknown))
}
