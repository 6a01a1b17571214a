//! What a loop is doing and has done, for people.

use serde::{Deserialize, Serialize};
use weir_model::reading::Timestamp;
use weir_tuner::learn::Learnt;

use crate::Mode;

const EVENTS_KEPT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    pub mode: Mode,
    pub state: State,
    pub detail: String,
    /// The one that is advised, awaits leave or is on trial.
    pub plan: Option<String>,
    /// The tuning loop's latest.
    pub learnt: Option<Learnt>,
    pub left_alone: Vec<String>,
    /// The latest so many, oldest first.
    pub events: Vec<Event>,
    /// Since the server started, in the order of [`Outcome::ALL`].
    #[serde(skip)]
    pub counts: [u64; Outcome::ALL.len()],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Off,
    Watching,
    Searching,
    AwaitingLeave,
    Trying,
    Braking,
    Repairing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    pub outcome: Outcome,
    pub plan: Option<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    NoChange,
    Advised,
    Kept,
    Undone,
    /// Undone too.
    NoVerdict,
    Mended,
    /// The brake has taken its caps off, or what was repaired is back.
    Released,
    Repaired,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::NoChange,
        Self::Advised,
        Self::Kept,
        Self::Undone,
        Self::NoVerdict,
        Self::Mended,
        Self::Released,
        Self::Repaired,
    ];
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Off,
        Self::Watching,
        Self::Searching,
        Self::AwaitingLeave,
        Self::Trying,
        Self::Braking,
        Self::Repairing,
    ];
}

impl Standing {
    pub fn new(mode: Mode, detail: &str) -> Self {
        Self { mode, detail: detail.to_owned(), ..Self::default() }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize]
    }

    pub(crate) fn note(
        &mut self,
        time: Timestamp,
        outcome: Outcome,
        plan: Option<&str>,
        detail: String,
    ) {
        self.detail.clone_from(&detail);
        self.counts[outcome as usize] += 1;
        self.events.push(Event { time, outcome, plan: plan.map(str::to_owned), detail });
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
    }
}

macro_rules! shown_as_stored {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }
    )*};
}

shown_as_stored!(State, Outcome);
