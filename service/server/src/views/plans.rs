//! Plans, their progress and their diffs, and the audit trail.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
};

use weir_api::{
    Failure, Id,
    lists::{DiffLine, DiffRow, ListParams, Listing, PlanRow},
    plans::WriteOutcome,
    views::{MeasurementView, PlanView},
};
use weir_app::measured;
use weir_inspection::report::fold_names;
use weir_model::{
    gather,
    plan::{Change, Setting, show},
};
use weir_rollout::{Approval, AuditEntry, Entry, Journal, Measurement, Step, Verdict};

use super::listing::{page, shortened};
use crate::state::ServerState;

const MAX_LINES: usize = 12;
const MAX_PLANS_FOLLOWED: usize = 100;
const MAX_REASONS: usize = 5;

#[derive(Default)]
pub(crate) struct PlanBoard {
    /// The lines of progress of the latest plans to be written.
    progress: Mutex<VecDeque<Progress>>,
    /// A plan may be large and never changes, so it is read for its row only once.
    rows: Mutex<HashMap<String, PlanRow>>,
    /// The one that was looked at last, for the same reason.
    viewed: Mutex<Option<Entry>>,
}

#[derive(Clone, Default)]
struct Progress {
    id: String,
    lines: VecDeque<String>,
    has_failed: bool,
}

impl PlanBoard {
    fn view<T>(
        &self,
        journal: &Journal,
        id: &str,
        look: impl FnOnce(&Entry) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut viewed = lock(&self.viewed);
        let known = viewed.take().filter(|entry| entry.id == id);
        let plan = known.map_or_else(|| journal.unchecked_plan(id), |entry| Ok(entry.plan))?;
        look(viewed.insert(journal.entry_of(id, plan)?))
    }

    pub(crate) fn begin(&self, id: &str) {
        let mut progress = lock(&self.progress);
        progress.retain(|other| other.id != id);
        progress.truncate(MAX_PLANS_FOLLOWED);
        progress.push_front(Progress { id: id.to_owned(), ..Progress::default() });
    }

    pub(crate) fn add(&self, id: &str, line: String) {
        if let Some(Progress { lines, .. }) = lock(&self.progress).iter_mut().find(|it| it.id == id)
        {
            lines.push_back(line);
            lines.drain(..lines.len().saturating_sub(MAX_LINES));
        }
    }

    pub(crate) fn end(&self, id: &str, outcome: &Result<WriteOutcome, Failure>) {
        let has_failed = !outcome.as_ref().is_ok_and(|outcome| outcome.result == Verdict::Done);
        lock(&self.progress)
            .iter_mut()
            .filter(|it| it.id == id)
            .for_each(|it| it.has_failed = has_failed);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(failure) => return self.add(id, format!("it did not go through: {failure}")),
        };
        for problem in outcome.problems.iter().take(MAX_LINES / 2) {
            self.add(
                id,
                format!(
                    "{} {}: {}",
                    problem.change.target, problem.change.setting, problem.problem
                ),
            );
        }
        outcome.unreached.iter().for_each(|peer| self.add(id, peer.to_string()));
        outcome.undone_because.iter().for_each(|why| self.add(id, why.clone()));
        let last = match outcome.result {
            Verdict::Done => "done, and read back",
            Verdict::Refused => "refused, and nothing was written",
            Verdict::Undone => "it failed and is undone: every device is as it was",
            Verdict::Stuck => "it is NOT undone: some devices are changed or unknown",
        };
        self.add(id, last.to_owned());
    }
}

pub(crate) fn list(server: &ServerState, params: ListParams) -> Result<Listing<PlanRow>, Failure> {
    Ok(page(rows(server)?, &params))
}

pub(crate) fn get(server: &ServerState, Id { id }: Id) -> Result<PlanView, Failure> {
    let journal = required_journal(server)?;
    server.plans.view(&journal, &id, |entry| summary(server, &journal, entry))
}

fn summary(server: &ServerState, journal: &Journal, entry: &Entry) -> Result<PlanView, Failure> {
    let (id, config) = (&entry.id, server.loaded().config.clone());
    let (origin, policy) = (journal.origin(id)?, config.policy.as_ref());
    let reasons = BTreeSet::from_iter(entry.plan.changes().map(|change| &change.reason));
    let states = gather(entry.steps.iter().map(|step| (step.state.to_string(), ())));
    let view = |measurement: Measurement| MeasurementView {
        rows: measured::rows(&measurement, origin.as_ref()),
        remark: measured::remark(&measurement),
        measurement,
    };
    let progress =
        lock(&server.plans.progress).iter().find(|it| it.id == *id).cloned().unwrap_or_default();
    Ok(PlanView {
        row: row(journal, entry)?,
        reasons: reasons.into_iter().take(MAX_REASONS).cloned().collect(),
        states: states.into_iter().map(|(state, all)| (state, all.len())).collect(),
        waves: entry.plan.waves().len(),
        needs_approval: policy.is_some_and(|policy| policy.approval != Approval::None),
        objection: policy
            .and_then(|policy| policy.objection(&entry.plan))
            .map(|why| why.to_string()),
        can_be_tried: entry.plan.takes_turns(),
        progress: progress.lines.into(),
        has_failed: progress.has_failed,
        measurements: journal.measurements(id)?.into_iter().map(view).collect(),
        origin,
    })
}

pub(crate) fn diff(server: &ServerState, params: ListParams) -> Result<Listing<DiffRow>, Failure> {
    let (id, wanted) =
        (params.id.as_deref().unwrap_or_default(), params.filter.trim().to_lowercase());
    let rows =
        server.plans.view(&required_journal(server)?, id, |entry| Ok(diff_rows(entry, &wanted)))?;
    Ok(page(rows, &ListParams { filter: String::new(), ..params }))
}

/// Of the devices whose names hold `wanted`.
fn diff_rows(entry: &Entry, wanted: &str) -> Vec<DiffRow> {
    let changes =
        entry.changes().filter(|(change, _)| change.target.device.to_lowercase().contains(wanted));
    let parts =
        gather(changes.map(|(change, step)| {
            ((&change.target.device, &change.target.part), line(change, step))
        }));
    let of_devices = gather(
        parts.into_iter().map(|((device, part), lines)| ((device, lines), part.to_string())),
    );
    let alike = gather(
        of_devices
            .into_iter()
            .map(|((device, lines), parts)| ((fold_names(&parts), lines), device)),
    );
    let rows = alike.into_iter().map(|((parts, lines), devices)| DiffRow {
        devices: fold_names(devices),
        parts: shortened(parts),
        lines,
    });
    rows.collect()
}

pub(crate) fn audit(
    server: &ServerState,
    params: ListParams,
) -> Result<Listing<AuditEntry>, Failure> {
    let mut entries = trail(server)?;
    entries.retain(|entry| params.id.is_none() || entry.plan == params.id);
    entries.reverse();
    Ok(page(entries, &params))
}

/// Oldest first.
pub(super) fn trail(server: &ServerState) -> Result<Vec<AuditEntry>, Failure> {
    Ok(journal(server)?.map(|journal| journal.trail()).transpose()?.unwrap_or_default())
}

/// The unfinished ones first, and then the latest.
pub(super) fn rows(server: &ServerState) -> Result<Vec<PlanRow>, Failure> {
    let Some(journal) = journal(server)? else { return Ok(Vec::new()) };
    let (mut known, mut rows) = (lock(&server.plans.rows), Vec::new());
    for (id, status, time) in journal.statuses_since()?.into_iter().rev() {
        let fixed = known.remove(&id).map_or_else(
            || row(&journal, &journal.entry_of(&id, journal.unchecked_plan(&id)?)?),
            Ok,
        )?;
        rows.push(PlanRow { status, time, ..fixed });
    }
    *known = rows.iter().map(|row| (row.id.clone(), row.clone())).collect();
    rows.sort_by_key(|row| !row.status.is_unfinished());
    Ok(rows)
}

fn row(
    journal: &Journal,
    Entry { id, plan, status, time, .. }: &Entry,
) -> Result<PlanRow, Failure> {
    let settings = BTreeSet::from_iter(plan.changes().map(|change| change.setting.to_string()));
    Ok(PlanRow {
        id: id.clone(),
        status: *status,
        time: *time,
        author: journal.author(id)?,
        what: match (plan.changes().next(), plan.changes().nth(1)) {
            (Some(only), None) => format!("{} {}: {}", only.target, only.setting, show(only.new)),
            _ => Vec::from_iter(settings).join(", "),
        },
        changes: plan.changes().count(),
        devices: BTreeSet::from_iter(plan.changes().map(|change| &change.target.device)).len(),
    })
}

fn line(change: &Change, step: &Step) -> DiffLine {
    let unit = match change.setting {
        Setting::Knob(knob) if knob.spec().unit != "flag" => format!(" {}", knob.spec().unit),
        _ => String::new(),
    };
    let notes = [
        step.note.clone(),
        step.held.map(|held| format!("the device holds {}", show(Some(held)))),
        change.expires.map(|time| format!("until {time:.0}")),
        change.irreversible.then(|| "it cannot be undone".to_owned()),
        (!change.reaches.is_empty())
            .then(|| format!("used by {}", shortened(fold_names(&change.reaches)))),
    ];
    DiffLine {
        setting: change.setting.to_string(),
        old: show(change.old) + &unit,
        new: show(change.new) + &unit,
        state: step.state.to_string(),
        note: notes.into_iter().flatten().reduce(|all, next| format!("{all}; {next}")),
    }
}

fn journal(server: &ServerState) -> Result<Option<Journal>, Failure> {
    Ok(Journal::open_if_there(&server.loaded().config.state_dir)?)
}

fn required_journal(server: &ServerState) -> Result<Journal, Failure> {
    journal(server)?.ok_or_else(|| Failure::usage("there are no plans yet"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
