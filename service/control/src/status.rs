//! What a loop is doing and has done, for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::units::Timestamp;
use weir_tuner::learn::Learnt;

use crate::Mode;

const EVENTS_KEPT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LoopStatus {
    pub mode: Mode,
    pub state: State,
    pub detail: String,
    /// The one that is advised, awaits approval or is on trial.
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

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    #[default]
    Off,
    Watching,
    Searching,
    #[serde(rename = "awaiting-leave")]
    #[strum(to_string = "awaiting-leave")]
    AwaitingApproval,
    Trying,
    Braking,
    Repairing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub outcome: Outcome,
    pub plan: Option<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
        Self::AwaitingApproval,
        Self::Trying,
        Self::Braking,
        Self::Repairing,
    ];
}

impl LoopStatus {
    pub fn new(mode: Mode, detail: &str) -> Self {
        Self { mode, detail: detail.to_owned(), ..Self::default() }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize]
    }

    pub(crate) fn record(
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
