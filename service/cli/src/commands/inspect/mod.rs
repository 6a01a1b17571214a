//! `weir inspect`.

mod table;

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::Args;
use weir_api::{Exit, Failure};
use weir_app::inspect::{InspectRequest, inspect};
use weir_formats::read_bytes;
use weir_inspection::report::{Report, Verdict};
use weir_model::{finding::Severity, input::InputError, units::Nanos};

use crate::{
    context::{Context, TargetFlags},
    output::{note, print_csv, save},
    progress::WatchBar,
};

/// In the state folder.
const LAST_RUN: &str = "last-inspection.json";

#[derive(Args)]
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
    devices: TargetFlags,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let config = context.service.config()?;
    arguments.check()?;
    let named_run = arguments.last_run.as_deref().map(read_report).transpose()?.flatten();

    let request = arguments.request();
    let (mut report, is_whole) = inspect(&context.service, &request, &WatchBar::new()).await?;
    let is_own_fabric = request.is_live() && request.targets.endpoints.is_empty();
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

impl Arguments {
    fn request(&self) -> InspectRequest {
        InspectRequest {
            targets: self.devices.targets(),
            replay: self.replay.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            soak: self.soak,
            look: self.look,
            interval: self.interval,
            topology: self.topology.clone(),
            port_table: self.port_table.clone(),
            intent: self.intent.clone(),
            waivers: self.waivers.clone(),
        }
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
