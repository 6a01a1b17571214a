//! Keeps the journal from growing for ever. A plan goes only if no device holds anything of it.

use std::{collections::BTreeSet, time::Duration};

use rusqlite::{Transaction, TransactionBehavior, params};
use weir_model::units::Timestamp;

use super::{Journal, JournalError, State, Status};

pub(super) const MAX_BYTES: u64 = 512 << 20;
const PLANS_KEPT_FOR: Duration = Duration::from_hours(365 * 24);
const TRAIL_KEPT_FOR: Duration = Duration::from_hours(3 * 365 * 24);
/// The latest so many stay, however large they are.
const MIN_PLANS: usize = 20;

impl Journal {
    /// Removes the spent plans that are old, and more of them while it is over `max_bytes`. Their
    /// lines of the audit trail stay for longer.
    pub fn prune(&mut self, now: Timestamp, max_bytes: u64) -> Result<(), JournalError> {
        let statuses = self.statuses_since()?;
        let is_old = |time: Timestamp| time + PLANS_KEPT_FOR < now;
        if !statuses.iter().any(|&(.., time)| is_old(time)) && self.bytes_in_use()? <= max_bytes {
            return Ok(());
        }
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        for (id, time) in self.spent_plans()?.into_iter().rev() {
            if is_old(time) || self.bytes_in_use()? > max_bytes {
                self.remove(&id)?;
            }
        }
        transaction.execute(
            "DELETE FROM orders WHERE plan IS NULL AND content ->> 'time' < ? AND number !=
             (SELECT coalesce(max(number), 0) FROM orders WHERE action IN ('frozen', 'thawed'))",
            [(now - TRAIL_KEPT_FOR).to_string()],
        )?;
        Ok(transaction.commit()?)
    }

    /// Newest first: those that were never applied, were taken back, or were wholly overwritten by later ones.
    fn spent_plans(&self) -> Result<Vec<(String, Timestamp)>, JournalError> {
        let (mut overwritten, mut spent) = (BTreeSet::new(), Vec::new());
        for (place, (id, status, time)) in self.statuses_since()?.into_iter().rev().enumerate() {
            let mut is_in_force = status.is_unfinished();
            if status == Status::Applied {
                let entry = self.entry(&id)?;
                for (change, _) in entry.changes().filter(|(_, step)| step.state == State::Applied)
                {
                    is_in_force |= overwritten.insert((change.target.clone(), change.setting));
                }
            }
            if !is_in_force && place >= MIN_PLANS {
                spent.push((id, time));
            }
        }
        Ok(spent)
    }

    /// Its events become orders with the action `event`, which belong to no plan.
    fn remove(&self, id: &str) -> Result<(), JournalError> {
        for (number, entry) in self.events("plan = ?", [id])? {
            self.connection.execute(
                "INSERT INTO orders (after_event, content, action) VALUES (?, ?, 'event')",
                params![number, serde_json::json!(entry).to_string()],
            )?;
        }
        self.connection.execute("UPDATE orders SET plan = NULL WHERE plan = ?", [id])?;
        for table in ["events", "steps", "origins", "measurements"] {
            self.connection.execute(&format!("DELETE FROM {table} WHERE plan = ?"), [id])?;
        }
        Ok(self.connection.execute("DELETE FROM plans WHERE id = ?", [id]).map(drop)?)
    }

    /// SQLite uses freed pages again, so the file stops growing.
    fn bytes_in_use(&self) -> Result<u64, JournalError> {
        let query = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.connection.query_row(query, [], |row| row.get::<_, i64>(0))? as u64)
    }
}
