//! Every plan, and how far each of its changes has come. Each call is on disk when it returns.

mod audit;
mod entry;
mod evidence;
mod file;
mod lock;
mod pruning;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use weir_model::{
    input::unknown,
    plan::{Change, Plan},
    units::Timestamp,
};

use self::entry::word;
pub use self::{
    audit::{Action, AuditEntry, Window},
    entry::{Entry, State, Status, Step},
    evidence::{Comparison, Estimate, Measurement, Operation, PlanOrigin},
    lock::Lock,
};

pub struct Journal {
    folder: PathBuf,
    connection: Connection,
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the journal cannot be used: {0}")]
    Database(rusqlite::Error),
    #[error("{}: the journal cannot be opened: {cause}", path.display())]
    Unopenable { path: PathBuf, cause: String },
    #[error("{}: the journal has version {found}, and this Weir knows up to {known}: upgrade Weir", path.display())]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{file} is damaged ({0}), so nothing may be written: run `weir recover`", file = Journal::FILE)]
    Damaged(String),
    #[error("{0}")]
    NoSuchPlan(String),
}

impl From<rusqlite::Error> for JournalError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Database(error),
        }
    }
}

impl Journal {
    /// What plans wrote and did not take back, as the devices stored it, the latest last.
    pub fn changes_in_force(&self) -> Result<Vec<Change>, JournalError> {
        let mut changes = Vec::new();
        for (id, status) in self.statuses()? {
            if status != Status::Applied && !status.is_unfinished() {
                continue;
            }
            let entry = self.entry(&id)?;
            let made = entry.changes().filter(|(_, step)| step.state == State::Applied);
            changes.extend(
                made.map(|(change, step)| Change {
                    new: step.held.or(change.new),
                    ..change.clone()
                }),
            );
        }
        Ok(changes)
    }

    /// The devices of plans that a living writer is making, trying or taking back.
    pub fn devices_changing(&self) -> Result<BTreeSet<String>, JournalError> {
        self.devices_of_plans(|status, _| status.is_unfinished() && !status.is_abandoned())
    }

    /// The devices of plans that were begun, ended or taken back after `time`.
    pub fn devices_changed_after(&self, time: Timestamp) -> Result<BTreeSet<String>, JournalError> {
        self.devices_of_plans(|status, since| status != Status::Planned && since > time)
    }

    fn devices_of_plans(
        &self,
        is_wanted: impl Fn(Status, Timestamp) -> bool,
    ) -> Result<BTreeSet<String>, JournalError> {
        let mut devices = BTreeSet::new();
        for (id, status, since) in self.statuses_since()? {
            if is_wanted(status, since) {
                devices.extend(
                    self.entry(&id)?.plan.changes().map(|change| change.target.device.clone()),
                );
            }
        }
        Ok(devices)
    }

    /// When it was last written, by any process. Returns `None` if there is no journal.
    pub fn changed_at(folder: &Path) -> Option<std::time::SystemTime> {
        folder.join(Self::FILE).metadata().and_then(|file| file.modified()).ok()
    }

    /// Stores a plan and gives its id. A plan that is already there keeps its history.
    pub fn propose(&mut self, plan: &Plan, actor: &str) -> Result<String, JournalError> {
        let id = plan.id();
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let is_new = transaction
            .execute("INSERT OR IGNORE INTO plans VALUES (?, ?)", [&id, &plan.to_json()])?
            == 1;
        if is_new {
            add_event(&transaction, &id, Status::Planned, actor)?;
        }
        transaction.commit()?;
        if is_new {
            self.prune(Timestamp::now(), pruning::MAX_BYTES)?;
        } else {
            self.note_planned_again(&id, actor)?;
        }
        Ok(id)
    }

    /// The plans' ids and statuses, the one that moved last coming last.
    pub fn statuses(&self) -> Result<Vec<(String, Status)>, JournalError> {
        Ok(self.statuses_since()?.into_iter().map(|(id, status, _)| (id, status)).collect())
    }

    /// The same, with when each came to its status.
    pub fn statuses_since(&self) -> Result<Vec<(String, Status, Timestamp)>, JournalError> {
        let mut query = self.connection.prepare(
            "SELECT plan, status, time, max(number) AS last FROM events GROUP BY plan ORDER BY last",
        )?;
        let statuses = query.query_and_then([], |row| {
            let id: String = row.get(0)?;
            let status = self.status_now(&id, parse_word(row, 1)?);
            Ok((id, status, parse_word(row, 2)?))
        })?;
        statuses.collect()
    }

    pub fn entry(&self, id: &str) -> Result<Entry, JournalError> {
        let plan = self.unchecked_plan(id)?;
        if plan.id() != id {
            return Err(JournalError::Damaged(format!("plan {id} no longer matches its id")));
        }
        self.entry_of(id, plan)
    }

    /// For showing only. Checking a large plan against its id takes several times as long as reading it.
    pub fn unchecked_plan(&self, id: &str) -> Result<Plan, JournalError> {
        let mut query = self.connection.prepare("SELECT content FROM plans WHERE id = ?")?;
        let mut rows = query.query([id])?;
        let Some(row) = rows.next()? else { return Err(self.no_such_plan(id)) };
        parse_json(&row.get::<_, String>(0)?)
    }

    /// How far a plan that was read earlier has come by now.
    pub fn entry_of(&self, id: &str, plan: Plan) -> Result<Entry, JournalError> {
        let mut query = self.connection.prepare(
            "SELECT status, time, actor FROM events WHERE plan = ? ORDER BY number DESC LIMIT 1",
        )?;
        let mut rows = query.query([id])?;
        let Some(row) = rows.next()? else { return Err(self.no_such_plan(id)) };
        Ok(Entry {
            id: id.to_owned(),
            status: self.status_now(id, parse_word(row, 0)?),
            time: parse_word(row, 1)?,
            actor: row.get(2)?,
            steps: self.steps(id, plan.changes().count())?,
            plan,
        })
    }

    pub(crate) fn lock(&self, id: &str) -> io::Result<Option<Lock>> {
        Lock::take(&self.folder.join(lock::WRITING), id)
    }

    /// A plan is on trial only while this is held. Returns `None` if another is.
    pub fn begin_trial(&self, id: &str) -> io::Result<Option<Lock>> {
        Lock::take(&self.folder.join(lock::TRYING), id)
    }

    /// Whether it has been on trial since it was last wholly made or taken back.
    pub(crate) fn may_have_leases(&self, id: &str) -> Result<bool, JournalError> {
        let query = "SELECT status = 'on-trial', max(number) FROM events
            WHERE plan = ? AND status IN ('planned', 'on-trial', 'applied', 'undone', 'rolled-back')";
        Ok(self.connection.query_row(query, [id], |row| row.get(0))?)
    }

    /// The plan that is being written or tried, if other sites must wait for it.
    pub fn plan_at_its_turn(&self) -> Result<Option<String>, JournalError> {
        let held = [lock::WRITING, lock::TRYING].map(|name| Lock::holder(&self.folder.join(name)));
        for id in held.iter().flatten().flat_map(|plans| plans.split(' ')) {
            // A lock has no id for a moment, and a mistyped one until its writer has looked.
            match self.entry(id) {
                Ok(entry) if entry.plan.takes_turns() => return Ok(Some(entry.id)),
                Ok(_) | Err(JournalError::NoSuchPlan(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    pub(crate) fn plan_in_progress(&self) -> Option<String> {
        Lock::holder(&self.folder.join(lock::WRITING))
    }

    pub(crate) fn set_status(
        &self,
        id: &str,
        status: Status,
        actor: &str,
    ) -> Result<(), JournalError> {
        Ok(add_event(&self.connection, id, status, actor)?)
    }

    /// All or none of them.
    pub(crate) fn record<'a>(
        &mut self,
        id: &str,
        steps: impl Iterator<Item = (usize, &'a Step)>,
    ) -> Result<(), JournalError> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut store =
            transaction.prepare("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?)")?;
        for (position, step) in steps {
            let held = step.held.map(|held| serde_json::json!(held).to_string());
            store.execute(params![id, position as i64, word(step.state), held, step.note])?;
        }
        drop(store);
        Ok(transaction.commit()?)
    }

    fn steps(&self, id: &str, count: usize) -> Result<Vec<Step>, JournalError> {
        let mut steps = vec![Step::default(); count];
        let mut query = self
            .connection
            .prepare("SELECT position, state, held, note FROM steps WHERE plan = ?")?;
        let mut rows = query.query([id])?;
        while let Some(row) = rows.next()? {
            let beyond = || JournalError::Damaged(format!("plan {id} has a step with no change"));
            *steps.get_mut(row.get::<_, u32>(0)? as usize).ok_or_else(beyond)? = Step {
                state: parse_word(row, 1)?,
                held: row.get::<_, Option<String>>(2)?.as_deref().map(parse_json).transpose()?,
                note: row.get(3)?,
            };
        }
        Ok(steps)
    }

    fn status_now(&self, id: &str, stored: Status) -> Status {
        let attended = match stored {
            Status::Applying | Status::RollingBack => self.plan_in_progress(),
            Status::OnTrial => Lock::holder(&self.folder.join(lock::TRYING)),
            _ => return stored,
        };
        if attended.is_some_and(|plans| plans.split(' ').any(|plan| plan == id)) {
            stored
        } else {
            Status::Interrupted
        }
    }

    fn no_such_plan(&self, id: &str) -> JournalError {
        let known = self.statuses().unwrap_or_default();
        let nearest = unknown("plan", id, known.iter().map(|(id, _)| id.as_str()));
        JournalError::NoSuchPlan(format!("{}: {nearest}", self.folder.join(Self::FILE).display()))
    }
}

fn add_event(
    connection: &Connection,
    id: &str,
    status: Status,
    actor: &str,
) -> rusqlite::Result<()> {
    let values = [id, &Timestamp::now().to_string(), actor, &word(status)];
    connection
        .execute("INSERT INTO events (plan, time, actor, status) VALUES (?, ?, ?, ?)", values)
        .map(drop)
}

fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T, JournalError> {
    serde_json::from_str(text).map_err(|error| JournalError::Damaged(error.to_string()))
}

fn parse_word<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, JournalError> {
    parse_json(&serde_json::Value::String(row.get(column)?).to_string())
}
