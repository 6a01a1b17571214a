//! What the journal knows of one plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    plan::{Change, Plan, Value},
    units::Timestamp,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: String,
    pub plan: Plan,
    pub status: Status,
    /// When it came to that status, and at whose word.
    pub time: Timestamp,
    pub actor: String,
    /// In the order of the plan's changes.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Planned,
    Applying,
    /// Some waves are made, under leases that undo them unless the plan is then applied.
    OnTrial,
    Applied,
    /// A write or a check of health failed, and the plan took itself back.
    Undone,
    RollingBack,
    RolledBack,
    /// Its writer died. This is never stored: it is `Applying`, `OnTrial` or `RollingBack` with nobody at work.
    Interrupted,
    /// Some changes could not be taken back.
    Stuck,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub state: State,
    /// What the device made of the new value, if it stored something else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    #[default]
    Untouched,
    /// A write or an undo may have been sent. Only the device knows.
    InDoubt,
    Applied,
    Restored,
    /// Someone else has changed it since, so it is theirs.
    Conflict,
}

impl Entry {
    pub fn changes(&self) -> impl Iterator<Item = (&Change, &Step)> {
        self.plan.changes().zip(&self.steps)
    }

    pub fn count(&self, state: State) -> usize {
        self.steps.iter().filter(|step| step.state == state).count()
    }
}

impl Status {
    /// Unfinished, with nobody at work on it.
    pub fn is_abandoned(self) -> bool {
        matches!(self, Self::Interrupted | Self::Stuck)
    }

    /// Neither wholly made nor wholly taken back.
    pub fn is_unfinished(self) -> bool {
        matches!(
            self,
            Self::Applying | Self::OnTrial | Self::RollingBack | Self::Interrupted | Self::Stuck
        )
    }
}

impl Step {
    pub(crate) fn new(state: State, note: Option<String>) -> Self {
        Self { state, held: None, note }
    }

    /// Whether the device may be holding something that we wrote.
    pub fn is_outstanding(&self) -> bool {
        matches!(self.state, State::InDoubt | State::Applied)
    }

    /// Whether the value that the device now has came from this step.
    pub(crate) fn wrote(&self, change: &Change, present: Option<Value>) -> bool {
        self.is_outstanding()
            && (present == change.new || (present.is_some() && present == self.held))
    }
}

/// The word that is stored and shown for a status or a state.
pub(super) fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
