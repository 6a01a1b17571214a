//! Reports on cron schedules. Each covers the inspections since the one before.

use std::{
    collections::HashMap,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tracing::{error, warn};
use weir_config::{Config, Schedule};
use weir_formats::state_file::write_atomically;
use weir_inspection::report::{Period, Report, Waivers};
use weir_model::{
    finding::{Check, Finding, Inspection, Severity},
    units::Timestamp,
};
use weir_paging::{Notice, Pager};

const STATE_FILE: &str = "schedule.json";
const VERSION: u32 = 1;

/// The running schedules, by name.
#[derive(Default)]
pub(crate) struct Schedules(HashMap<String, Running>);

struct Running {
    folder: PathBuf,
    state: ScheduleState,
    period: Period,
    /// The server has not been running since the last report.
    has_a_gap: bool,
    /// The diary on disk is a later release's, and is left as it is.
    is_foreign: bool,
}

/// What a restart must know of a schedule.
#[derive(Serialize, Deserialize)]
struct ScheduleState {
    version: u32,
    /// The pattern and time zone that `due` came from.
    when: String,
    due: Option<Timestamp>,
    /// It stands until a run succeeds.
    missed: Option<Missed>,
}

#[derive(Serialize, Deserialize)]
struct Missed {
    due: Timestamp,
    why: String,
}

impl Schedules {
    /// Starts and ends schedules until they are those of `config`. Gives a finding for each missed run.
    pub(crate) fn follow(&mut self, config: &Config, now: Timestamp) -> Vec<Finding> {
        let (mut earlier, mut findings) = (std::mem::take(&mut self.0), Vec::new());
        for schedule in &config.alarms.schedules {
            let folder = config.state_dir.join("reports").join(&schedule.name);
            let mut running = earlier
                .remove(&schedule.name)
                .unwrap_or_else(|| Running::resume(folder, schedule, now));
            if running.state.when != schedule.when.to_string() {
                running.plan_next(schedule, now);
            }
            let missed = running.state.missed.as_ref();
            findings.extend(missed.map(|missed| missed.finding(config.server_name(), schedule)));
            self.0.insert(schedule.name.clone(), running);
        }
        findings
    }

    /// Runs those that are due.
    pub(crate) fn add(
        &mut self,
        inspection: &Inspection,
        config: &Config,
        (waivers, pager): (&Waivers, &Pager),
        now: Timestamp,
    ) {
        for schedule in &config.alarms.schedules {
            let Some(running) = self.0.get_mut(&schedule.name) else { continue };
            running.period.add(inspection);
            let Some(due) = running.state.due.filter(|&due| due <= now) else { continue };
            let Some(report) = running.close_period(waivers) else { continue };
            let saved = running.save(&report, due, schedule.keep);
            let text = match &saved {
                Ok(page) => format!("{}\nThe whole report: {}", report.digest(), page.display()),
                Err(_) => report.digest(),
            };
            let (source, name) = (config.server_name().to_owned(), schedule.name.clone());
            pager.send(&Notice { source, name, text }, &schedule.to, now);
            let why = match saved {
                Err(error) => {
                    Some(format!("it was not saved in {}: {error}", running.folder.display()))
                }
                Ok(_) => (report.coverage.checked == 0).then(|| "no device was read".to_owned()),
            };
            running.state.missed = why.map(|why| Missed { due, why });
            running.plan_next(schedule, now);
        }
    }
}

impl Running {
    fn resume(folder: PathBuf, schedule: &Schedule, now: Timestamp) -> Self {
        let file = folder.join(STATE_FILE);
        let version = read::<serde_json::Value>(&file).and_then(|state| state["version"].as_u64());
        let later = version.filter(|&version| version > VERSION.into());
        if let Some(later) = later {
            error!(
                "{} has version {later}, and this Weir knows {VERSION}: a missed run may go unnoticed",
                file.display()
            );
        }
        let kept = version.filter(|_| later.is_none()).and_then(|_| read::<ScheduleState>(&file));
        let has_a_gap = kept.is_some();
        let state = kept.unwrap_or(ScheduleState {
            version: VERSION,
            when: String::new(),
            due: None,
            missed: None,
        });
        let mut running = Self {
            folder,
            state,
            period: Period::default(),
            has_a_gap,
            is_foreign: later.is_some(),
        };
        if let Some(due) = running.state.due.filter(|&due| due <= now) {
            running.state.missed =
                Some(Missed { due, why: "the server was not running".to_owned() });
            running.plan_next(schedule, now);
        }
        running
    }

    fn plan_next(&mut self, schedule: &Schedule, now: Timestamp) {
        (self.state.when, self.state.due) =
            (schedule.when.to_string(), schedule.when.next_after(now));
        if !self.is_foreign
            && let Err(error) = self.write(STATE_FILE, &serde_json::json!(self.state).to_string())
        {
            error!("{}: {error}", self.folder.join(STATE_FILE).display());
        }
    }

    fn close_period(&mut self, waivers: &Waivers) -> Option<Report> {
        let mut report = std::mem::take(&mut self.period).report()?;
        if let Some(last) = self.saved().last().and_then(|file| read(file)) {
            report.compare(&last);
        }
        report.waive(waivers);
        if std::mem::take(&mut self.has_a_gap) {
            let since = report.since;
            report
                .notes
                .push(format!("the server restarted, so nothing before {since:.0} is covered"));
        }
        Some(report)
    }

    /// Gives the path of its page.
    fn save(
        &self,
        report: &Report,
        due: Timestamp,
        keep: usize,
    ) -> Result<PathBuf, Box<dyn Error>> {
        let name = format!("{due:.0}").replace(':', "");
        let page = self.write(&format!("{name}.html"), &report.to_html()?)?;
        self.write(&format!("{name}.json"), &serde_json::to_string(report)?)?;
        for old in self.saved().iter().rev().skip(keep) {
            let _ = (fs::remove_file(old), fs::remove_file(old.with_extension("html")));
        }
        Ok(page)
    }

    /// The reports' JSON files, oldest first.
    fn saved(&self) -> Vec<PathBuf> {
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        let reports = files.filter(|file| file.file_name().to_string_lossy().ends_with("Z.json"));
        let mut reports: Vec<PathBuf> = reports.map(|file| file.path()).collect();
        reports.sort();
        reports
    }

    fn write(&self, name: &str, text: &str) -> std::io::Result<PathBuf> {
        let file = self.folder.join(name);
        fs::create_dir_all(&self.folder)?;
        write_atomically(&file, text.as_bytes()).map(|()| file)
    }
}

impl Missed {
    fn finding(&self, server: &str, schedule: &Schedule) -> Finding {
        let (Self { due, why }, name) = (self, &schedule.name);
        Finding {
            key: format!("{}/{name}", Check::InspectionMissed),
            summary: format!("the report {name}, due at {due:.0}, was missed: {why}"),
            action:
                "Run `weir inspect --since` over that time. This ends when the next run succeeds."
                    .to_owned(),
            ..Finding::new(Check::InspectionMissed, Severity::Warning, server, None, *due)
        }
    }
}

/// One that is damaged is logged, and done without.
fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let parsed = serde_json::from_slice(&fs::read(file).ok()?);
    parsed.map_err(|error| warn!("{}: {error}", file.display())).ok()
}
