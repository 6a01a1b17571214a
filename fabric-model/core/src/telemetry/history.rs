//! Past readings, as the code that keeps them and the code that asks for them see them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    input::Invalid,
    reading::{Reading, Silent, Snapshot},
    topology::PortName,
    units::{Bytes, Nanos, Timestamp},
};

pub trait History: Send + Sync {
    /// Never waits for the disk. What cannot be kept is counted in [`Health`].
    fn record(&self, entry: Entry);

    /// As [`Self::record`]. It calls `on_written` once the entry is written, and drops it otherwise.
    fn record_and_confirm(&self, entry: Entry, on_written: OnWritten);

    fn query(&self, query: &Query) -> Result<Answer, HistoryError>;

    /// Leaves out the last few minutes, which are not yet indexed and are slow to search.
    fn query_settled(&self, query: &Query) -> Result<Answer, HistoryError>;

    fn health(&self) -> Health;

    fn set_retention(&self, retention: Retention);
}

pub type OnWritten = Box<dyn FnOnce() + Send>;

#[derive(Debug, Default)]
pub struct Answer {
    /// In order of time. No device is in a snapshot twice.
    pub snapshots: Vec<Snapshot>,
    /// The names of the damaged files that may have held more.
    pub damaged: BTreeSet<String>,
}

/// The result of one poll of one device.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Read(Reading),
    Missed(Silent, Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// From this time, up to but not including that.
    pub since: Timestamp,
    pub until: Timestamp,
    /// Whole devices, and single ports. With neither, everything.
    pub devices: BTreeSet<String>,
    pub ports: BTreeSet<PortName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For how long every poll is kept, and then one in each `thinned_interval`.
    pub full: Nanos,
    pub thinned: Nanos,
    pub thinned_interval: Nanos,
    /// History is thinned further to stay within this, and to leave that much of the disk to others.
    pub max_size: Bytes,
    pub min_free: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
pub struct Health {
    pub size_bytes: u64,
    /// How far back it reaches.
    #[schemars(with = "Option<String>")]
    pub oldest: Option<Timestamp>,
    pub kept: u64,
    pub dropped: u64,
    /// Why it is not keeping readings now.
    pub error: Option<String>,
    /// Why the last round of compacting and thinning failed.
    pub upkeep_error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("that is more than {0} values: ask for a shorter time or fewer ports")]
    TooMuch(usize),
    #[error("{0}")]
    Unreadable(String),
}

impl Default for Retention {
    fn default() -> Self {
        const DAY: u64 = 86_400;
        Self {
            full: Nanos::seconds(DAY),
            thinned: Nanos::seconds(30 * DAY),
            thinned_interval: Nanos::seconds(60),
            max_size: Bytes::mebibytes(50 << 10),
            min_free: Bytes::mebibytes(256),
        }
    }
}

impl Entry {
    pub fn device(&self) -> &str {
        match self {
            Self::Read(reading) => &reading.device.name,
            Self::Missed(silent, _) => &silent.name,
        }
    }

    pub fn time(&self) -> Timestamp {
        match self {
            Self::Read(reading) => reading.time,
            Self::Missed(_, time) => *time,
        }
    }
}

impl Query {
    pub fn wants_device(&self, name: &str) -> bool {
        let first_port = self.ports.range(PortName::new(name, "")..).next();
        self.wants_all_of(name) || first_port.is_some_and(|port| port.device == name)
    }

    pub fn wants_all_of(&self, device: &str) -> bool {
        (self.devices.is_empty() && self.ports.is_empty()) || self.devices.contains(device)
    }
}

/// Reads RFC 3339, `now`, or a duration before `now` such as `2h ago`.
pub fn parse_time(text: &str, now: Timestamp) -> Result<Timestamp, Invalid> {
    let refuse = || format!("`{text:.60}` is not a time: write 2026-12-25T06:00:00Z or `2h ago`");
    match text.trim().strip_suffix("ago") {
        Some(span) => {
            let span: Nanos = span.parse().map_err(|error| format!("{error}"))?;
            now.checked_sub(std::time::Duration::from(span)).map_err(|_| refuse()).map_err(Invalid)
        }
        None if text.trim() == "now" => Ok(now),
        None => text.trim().parse().map_err(|_| refuse()).map_err(Invalid),
    }
}
