//! Runs the tuning runs and inspections that are asked for, and keeps their reports in the state folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
};

use tokio::{runtime::Handle, sync::watch};
use weir_api::{
    Exit, Failure,
    fabric::DeviceFilter,
    reports::{InspectionRequest, ReportKind, ReportRow, ReportState, TuningRequest},
};
use weir_app::{
    App, WatchProgress, approvals,
    on_request::{self, Outcome},
};
use weir_config::Config;
use weir_formats::state_file::StateFile;
use weir_model::units::Timestamp;
use weir_rollout::Action;
use weir_tuner::{Progress, Watcher};

use crate::search::background_pool;

const FOLDER: &str = "on-request";
const STATUS: &str = "status.json";
const VERSION: u32 = 1;
const MAX_KEPT: usize = 100;
const MAX_INSPECTIONS: usize = 4;

/// Those that are running, by id. Each thread holds the only strong reference, so one that panics is not left here.
#[derive(Default)]
pub(crate) struct Requests(Mutex<BTreeMap<String, Weak<Running>>>);

struct Running {
    row: watch::Sender<ReportRow>,
    stop: watch::Sender<bool>,
}

impl Requests {
    pub(crate) fn tune(&self, app: App, request: TuningRequest) -> Result<ReportRow, Failure> {
        let options = on_request::check_tuning(&app, &request)?;
        let runtime = Handle::current();
        self.start(app, ReportKind::Tuning, request.only.clone(), move |app, out, running| {
            let pool = background_pool().map_err(Failure::incomplete)?;
            pool.install(|| runtime.block_on(on_request::tune(app, request, options, out, running)))
        })
    }

    pub(crate) fn inspect(
        &self,
        app: App,
        request: InspectionRequest,
    ) -> Result<ReportRow, Failure> {
        on_request::check_inspection(&request)?;
        let runtime = Handle::current();
        self.start(app, ReportKind::Inspection, request.only.clone(), move |app, out, running| {
            runtime.block_on(on_request::inspect(app, request, out, running))
        })
    }

    pub(crate) fn stop(&self, app: &App, id: &str) -> Result<ReportRow, Failure> {
        let running = self.running().get(id).and_then(Weak::upgrade);
        let running =
            running.ok_or_else(|| Failure::usage("no report with that id is being made"))?;
        running.stop.send_replace(true);
        approvals::record(&app.config, &app.actor, Action::Stopped, id.to_owned());
        Ok(running.row.borrow().clone())
    }

    /// Those that cannot be read are passed over.
    pub(crate) fn rows(&self, config: &Config) -> Vec<ReportRow> {
        let running = self.running();
        let row = |folder: PathBuf| {
            let live = running.get(folder.file_name()?.to_str()?).and_then(Weak::upgrade);
            if let Some(live) = live {
                return Some(live.row.borrow().clone());
            }
            let mut row: ReportRow = status_file(&folder).load().ok()??;
            if row.state == ReportState::Running {
                (row.state, row.headline) =
                    (ReportState::Failed, "the server stopped before it ended".to_owned());
            }
            Some(row)
        };
        folders(config).into_iter().filter_map(row).collect()
    }

    fn start(
        &self,
        app: App,
        kind: ReportKind,
        only: DeviceFilter,
        work: impl FnOnce(App, &Path, &Running) -> Outcome + Send + 'static,
    ) -> Result<ReportRow, Failure> {
        let mut all = self.running();
        let alike =
            all.values().filter_map(Weak::upgrade).filter(|it| it.row.borrow().kind == kind);
        let most = if kind == ReportKind::Tuning { 1 } else { MAX_INSPECTIONS };
        if alike.count() >= most {
            let why = format!("the server runs at most {most} of these at once: wait, or stop one");
            return Err(Failure::new(Exit::Refused, why));
        }
        let is_idle = |folder: &&PathBuf| !all.keys().any(|id| folder.ends_with(id));
        for old in folders(&app.config).iter().rev().skip(MAX_KEPT - 1).filter(is_idle) {
            let _ = fs::remove_dir_all(old);
        }
        let time = Timestamp::now();
        let id = format!("{}-{kind}", format!("{time:.3}").replace(['-', ':', '.'], ""));
        let row = ReportRow {
            id: id.clone(),
            kind,
            state: ReportState::Running,
            headline: "Watching the fabric".to_owned(),
            share: None,
            time,
            by: app.actor.clone(),
            only,
            files: Vec::new(),
        };
        let folder = app.config.state_dir.join(FOLDER).join(&id);
        status_file(&folder).store(&row)?;
        approvals::record(&app.config, &app.actor, Action::Started, id.clone());
        let running = Arc::new(Running {
            row: watch::Sender::new(row.clone()),
            stop: watch::Sender::new(false),
        });
        all.insert(id, Arc::downgrade(&running));
        let run = move || running.finish(work(app, &folder, &running), &folder);
        thread::Builder::new().name(kind.to_string()).spawn(run).map_err(Failure::incomplete)?;
        Ok(row)
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<String, Weak<Running>>> {
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|_, it| it.strong_count() > 0);
        running
    }
}

impl Running {
    fn finish(&self, outcome: Outcome, folder: &Path) {
        let state = if outcome.is_ok() { ReportState::Done } else { ReportState::Failed };
        let (headline, files) = outcome.unwrap_or_else(|failure| (failure.message, Vec::new()));
        let row = self.row.borrow().clone();
        let files = files.iter().map(|name| address_of(&row.id, name)).collect();
        if let Err(error) =
            status_file(folder).store(&ReportRow { state, headline, files, share: None, ..row })
        {
            tracing::error!("{error}");
        }
    }

    fn show(&self, headline: String, share: Option<f64>) {
        self.row.send_modify(|row| (row.headline, row.share) = (headline, share));
    }
}

impl WatchProgress for Running {
    fn advance(&self, done: u64, total: u64) {
        let is_over = done >= total && self.row.borrow().kind == ReportKind::Tuning;
        let headline = if is_over { "Preparing the twin" } else { "Watching the fabric" };
        self.show(headline.to_owned(), (done < total).then(|| done as f64 / total as f64));
    }

    async fn interrupted(&self) {
        let _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }
}

impl Watcher for Running {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Expecting(time) => {
                let minutes =
                    weir_model::count(time.as_secs().div_ceil(60).max(1) as usize, "minute");
                self.show(format!("Searching, for about {minutes}"), Some(0.0));
            }
            Progress::Searching { spent, gain } => {
                let headline = format!(
                    "Searching: the best so far is {:.1}% better, in simulation",
                    100.0 * gain
                );
                self.show(headline, Some(spent));
            }
            Progress::Confirming { .. } => self.show("Confirming on unseen seeds".to_owned(), None),
        }
    }

    fn wants_to_stop(&self) -> bool {
        *self.stop.borrow()
    }
}

/// Only a file that the report lists is given.
pub(crate) fn file(config: &Config, id: &str, name: &str) -> Result<PathBuf, Failure> {
    let folder =
        folders(config).into_iter().find(|folder| folder.file_name().is_some_and(|it| it == id));
    let lists_it = |folder: &PathBuf| {
        let row: Option<ReportRow> = status_file(folder).load().ok().flatten();
        row.is_some_and(|row| row.files.contains(&address_of(id, name)))
    };
    let missing = || {
        Failure::usage(format!(
            "there is no such file: the server keeps the last {MAX_KEPT} reports"
        ))
    };
    Ok(folder.filter(lists_it).ok_or_else(missing)?.join(name))
}

fn address_of(id: &str, name: &str) -> String {
    format!("api/v1/reports/{id}/files/{name}")
}

/// Oldest first.
fn folders(config: &Config) -> Vec<PathBuf> {
    let entries = config.state_dir.join(FOLDER).read_dir().into_iter().flatten().flatten();
    let mut folders = Vec::from_iter(entries.map(|entry| entry.path()));
    folders.sort();
    folders
}

fn status_file(folder: &Path) -> StateFile {
    StateFile::new(folder.join(STATUS), VERSION)
}
