//! What happened to each alarm, and the alarms that have ended.

use rusqlite::{Connection, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{finding::Severity, units::Timestamp};

use super::{Store, StoreError};
use crate::Alarm;

/// Of the minor ones, and of the others.
const MAX_RESOLVED: u32 = 1000;
/// Of one alarm.
const MAX_EVENTS: u32 = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlarmEvent {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub kind: AlarmEventKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlarmEventKind {
    Opened,
    Worsened,
    Routed,
    Acknowledged,
    Muted,
    Unmuted,
    Resolved,
}

impl Store {
    /// Oldest first. It spans every time that the same fault was an alarm.
    pub fn timeline(&self, id: &str) -> Result<Vec<AlarmEvent>, StoreError> {
        let query = "SELECT number, content FROM events WHERE alarm = ? ORDER BY number";
        Ok(self.rows::<i64, _>(query, [id])?.into_iter().map(|(_, event)| event).collect())
    }

    /// The latest first, each with when it ended.
    pub fn resolved(&self) -> Result<Vec<(Timestamp, Alarm)>, StoreError> {
        let rows = self.rows("SELECT second, content FROM resolved ORDER BY second DESC", [])?;
        let dated = |(second, alarm)| (Timestamp::from_second(second).unwrap_or_default(), alarm);
        Ok(rows.into_iter().map(dated).collect())
    }
}

/// `old` is absent for an alarm that has just opened.
pub(super) fn record_change(
    connection: &Connection,
    old: Option<&Alarm>,
    new: &Alarm,
    now: Timestamp,
) -> Result<(), StoreError> {
    if old.is_none() {
        connection.execute("DELETE FROM resolved WHERE id = ?", [&new.id])?;
    }
    differences(old, new, now).iter().try_for_each(|event| add(connection, &new.id, event))
}

pub(super) fn record_ends<'a>(
    connection: &Connection,
    ended: impl Iterator<Item = &'a Alarm>,
    now: Timestamp,
) -> Result<(), StoreError> {
    let mut has_grown = false;
    for alarm in ended {
        let is_lesser =
            alarm.finding.severity == Severity::Info || alarm.finding.caused_by.is_some();
        let content = serde_json::to_string(&Alarm { covers: None, ..alarm.clone() })?;
        let values =
            params![alarm.id, now.as_second(), is_lesser && alarm.paged.is_empty(), content];
        connection.execute("INSERT OR REPLACE INTO resolved VALUES (?, ?, ?, ?)", values)?;
        let event = AlarmEvent { time: now, kind: AlarmEventKind::Resolved, detail: String::new() };
        add(connection, &alarm.id, &event)?;
        has_grown = true;
    }
    for is_minor in [false, true].into_iter().filter(|_| has_grown) {
        let oldest =
            "SELECT id FROM resolved WHERE is_minor = ? ORDER BY second DESC, id LIMIT -1 OFFSET ?";
        for rows in ["events WHERE alarm", "resolved WHERE id"] {
            connection.execute(
                &format!("DELETE FROM {rows} IN ({oldest})"),
                params![is_minor, MAX_RESOLVED],
            )?;
        }
    }
    Ok(())
}

fn add(connection: &Connection, id: &str, event: &AlarmEvent) -> Result<(), StoreError> {
    let values = [id, &serde_json::to_string(event)?];
    connection.execute("INSERT INTO events (alarm, content) VALUES (?, ?)", values)?;
    connection.execute(
        "DELETE FROM events WHERE number IN
         (SELECT number FROM events WHERE alarm = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
        params![id, MAX_EVENTS],
    )?;
    Ok(())
}

fn differences(old: Option<&Alarm>, new: &Alarm, now: Timestamp) -> Vec<AlarmEvent> {
    use AlarmEventKind::*;
    let severity = new.finding.severity;
    let routed =
        new.paged.iter().filter(|(to, told)| old.and_then(|old| old.paged.get(*to)) != Some(told));
    let routed = Vec::from_iter(routed.map(|(to, _)| to.as_str())).join(", ");
    let acknowledged = new
        .acknowledged
        .as_ref()
        .filter(|_| old.is_none_or(|old| old.acknowledged != new.acknowledged));
    let was_muted = old.and_then(|old| old.muted.as_ref());
    let events = [
        old.is_none()
            .then(|| (new.opened, Opened, format!("as {severity}: {}", new.finding.summary))),
        old.filter(|old| old.finding.severity < severity)
            .map(|_| (now, Worsened, format!("to {severity}"))),
        (!routed.is_empty()).then(|| (now, Routed, format!("to {routed}"))),
        acknowledged.map(|given| {
            let note = given.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            (given.time, Acknowledged, format!("by {}{note}", given.by))
        }),
        new.muted
            .as_ref()
            .filter(|&why| Some(why) != was_muted)
            .map(|why| (now, Muted, why.clone())),
        was_muted.filter(|_| new.muted.is_none()).map(|_| (now, Unmuted, String::new())),
    ];
    events
        .into_iter()
        .flatten()
        .map(|(time, kind, detail)| AlarmEvent { time, kind, detail })
        .collect()
}
