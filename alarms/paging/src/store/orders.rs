//! Acknowledgements and silences. Anyone may write them, and the server reads them at each inspection.

use rusqlite::params;
use weir_model::units::Timestamp;

use super::{Store, StoreError};
use crate::{Acknowledgement, Orders, Silence};

const MAX_SILENCES: usize = 1000;

impl Store {
    /// The operators' orders, without the silences that are over.
    pub fn orders(&self, now: Timestamp) -> Result<Orders, StoreError> {
        let query = "SELECT id, content FROM silences WHERE until_second >= ? ORDER BY id";
        let silences = self.rows(query, [now.as_second()])?;
        let silences = silences.into_iter().map(|(id, silence)| Silence { id, ..silence });
        let acknowledgements = self.rows("SELECT key, content FROM acknowledgements", [])?;
        Ok(Orders {
            silences: silences.filter(|silence| now < silence.until).collect(),
            acknowledgements: acknowledgements.into_iter().collect(),
        })
    }

    pub fn acknowledge(&self, key: &str, given: &Acknowledgement) -> Result<(), StoreError> {
        let values = [key, &serde_json::to_string(given)?];
        self.connection.execute("INSERT OR REPLACE INTO acknowledgements VALUES (?, ?)", values)?;
        Ok(())
    }

    /// Gives it an id, which is never used again.
    pub fn silence(&self, silence: Silence, now: Timestamp) -> Result<Silence, StoreError> {
        self.connection
            .execute("DELETE FROM silences WHERE until_second < ?", [now.as_second()])?;
        if self.orders(now)?.silences.len() >= MAX_SILENCES {
            return Err(StoreError::Refused(format!(
                "there are {MAX_SILENCES} silences: end some"
            )));
        }
        self.connection.execute(
            "INSERT INTO silences (until_second, content) VALUES (?, ?)",
            params![silence.until.as_second(), serde_json::to_string(&silence)?],
        )?;
        let id = self.connection.last_insert_rowid() as u32;
        Ok(Silence { id, ..silence })
    }

    pub fn end_silence(&self, id: u32, now: Timestamp) -> Result<Silence, StoreError> {
        let unknown = format!("there is no silence {id}: `weir alarms list` shows them");
        let found = self.orders(now)?.silences.into_iter().find(|silence| silence.id == id);
        let silence = found.ok_or(StoreError::Refused(unknown))?;
        self.connection.execute("DELETE FROM silences WHERE id = ?", [id])?;
        Ok(Silence { until: now, ..silence })
    }
}
