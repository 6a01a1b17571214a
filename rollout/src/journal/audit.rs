//! Who ordered what: approvals, freezes and refusals, and with the plans' events, the audit trail.

use std::{collections::BTreeSet, fmt, time::Duration};

use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::units::Timestamp;

use super::{Journal, JournalError, Status, entry::word, parse_json, parse_word};

/// The same refusal is recorded once in this time.
const REPEATS_FOLDED: Duration = Duration::from_hours(1);

/// One line of the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub actor: String,
    pub action: Action,
    pub plan: Option<String>,
    /// Of an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Approved,
    Frozen,
    Thawed,
    Refused,
    Acknowledged,
    Silenced,
    Unsilenced,
    /// A tuning run or an inspection, on a server.
    Started,
    Stopped,
    #[serde(untagged)]
    Moved(Status),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
}

impl AuditEntry {
    pub fn now(actor: &str, action: Action, plan: Option<&str>) -> Self {
        let (actor, plan) = (actor.to_owned(), plan.map(str::to_owned));
        Self { time: Timestamp::now(), actor, action, plan, window: None, reason: None }
    }
}

impl Journal {
    /// Records a freeze or a thaw. Until it is thawed, no plan is applied, and one that is being applied is taken back.
    /// The order keeps the time at which it was given, at whatever site.
    pub fn freeze_or_thaw(&self, order: &AuditEntry) -> Result<(), JournalError> {
        self.note(order)
    }

    /// When the latest freeze or thaw was ordered.
    pub fn last_frozen_or_thawed(&self) -> Result<Option<Timestamp>, JournalError> {
        let orders = self.orders("action IN ('frozen', 'thawed')", [])?;
        Ok(orders.into_iter().map(|(_, entry)| entry.time).max())
    }

    /// The freeze that is in force.
    pub fn frozen(&self) -> Result<Option<AuditEntry>, JournalError> {
        let last =
            self.orders("action IN ('frozen', 'thawed') ORDER BY number DESC LIMIT 1", [])?.pop();
        Ok(last.map(|(_, entry)| entry).filter(|entry| entry.action == Action::Frozen))
    }

    /// Oldest first.
    pub fn trail(&self) -> Result<Vec<AuditEntry>, JournalError> {
        let mut entries = self.events("true", [])?;
        entries.extend(self.orders("action = 'event' ORDER BY number", [])?);
        entries.extend(self.orders("action != 'event' ORDER BY number", [])?);
        entries.sort_by_key(|&(event, _)| event);
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }

    /// Everyone who has made this plan, first or again.
    pub(crate) fn authors(&self, id: &str) -> Result<BTreeSet<String>, JournalError> {
        let again = self.orders("action = 'planned' AND plan = ?", [id])?;
        Ok(again.into_iter().map(|(_, entry)| entry.actor).chain([self.author(id)?]).collect())
    }

    /// Records that an actor made the plan again, unless they were the last to touch it, and only by making it.
    pub(super) fn note_planned_again(&self, id: &str, actor: &str) -> Result<(), JournalError> {
        let events = self.events("plan = ? ORDER BY number DESC LIMIT 1", [id])?;
        let orders =
            self.orders("action = 'planned' AND plan = ? ORDER BY number DESC LIMIT 1", [id])?;
        let planned = AuditEntry::now(actor, Action::Moved(Status::Planned), Some(id));
        match events.into_iter().chain(orders).max_by_key(|&(event, _)| event) {
            Some((_, last)) if last.action == planned.action && last.actor == actor => Ok(()),
            _ => self.note(&planned),
        }
    }

    /// Whoever made it first.
    pub fn author(&self, id: &str) -> Result<String, JournalError> {
        let query = "SELECT actor FROM events WHERE plan = ? ORDER BY number LIMIT 1";
        Ok(self.connection.query_row(query, [id], |row| row.get(0))?)
    }

    /// Those given since the plan was last applied or taken back, the latest last.
    pub(crate) fn approvals(&self, id: &str) -> Result<Vec<AuditEntry>, JournalError> {
        let condition = "action = 'approved' AND plan = ?1 AND after_event >=
            (SELECT coalesce(max(number), 0) FROM events
             WHERE plan = ?1 AND status IN ('applied', 'rolling-back'))
            ORDER BY number";
        Ok(self.orders(condition, [id])?.into_iter().map(|(_, entry)| entry).collect())
    }

    pub fn note(&self, entry: &AuditEntry) -> Result<(), JournalError> {
        // A loop or a script may be refused at every poll.
        let is_repeat = |(_, last): &(i64, AuditEntry)| {
            *last == AuditEntry { time: last.time, ..entry.clone() }
                && entry.time < last.time + REPEATS_FOLDED
        };
        if entry.action == Action::Refused
            && self.orders("true ORDER BY number DESC LIMIT 1", [])?.iter().any(is_repeat)
        {
            return Ok(());
        }
        self.connection.execute(
            "INSERT INTO orders (after_event, content, action, plan)
             SELECT coalesce(max(number), 0), ?, ?, ? FROM events",
            params![serde_json::json!(entry).to_string(), word(entry.action), entry.plan],
        )?;
        Ok(())
    }

    /// The events that meet a condition, each with its number.
    pub(super) fn events(
        &self,
        condition: &'static str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<(i64, AuditEntry)>, JournalError> {
        let mut query = self.connection.prepare(&format!(
            "SELECT number, time, actor, status, plan FROM events WHERE {condition}"
        ))?;
        let events = query.query_and_then(values, |row| {
            let (time, actor, plan) = (parse_word(row, 1)?, row.get(2)?, row.get(4)?);
            let action = Action::Moved(parse_word(row, 3)?);
            Ok((row.get(0)?, AuditEntry { time, actor, action, plan, window: None, reason: None }))
        })?;
        events.collect()
    }

    /// Each with the number of the event before it.
    fn orders(
        &self,
        condition: &'static str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<(i64, AuditEntry)>, JournalError> {
        let mut query = self
            .connection
            .prepare(&format!("SELECT after_event, content FROM orders WHERE {condition}"))?;
        let orders = query.query_and_then(values, |row| {
            Ok((row.get(0)?, parse_json(&row.get::<_, String>(1)?)?))
        })?;
        orders.collect()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {:.0} to {:.0}", self.from, self.until)
    }
}
