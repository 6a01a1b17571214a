//! What a loop asks of the world outside. Whoever runs the loops has the journal, the devices and the clock.

use std::{io, time::Duration};

use weir_model::{
    plan::{Change, Plan},
    units::Timestamp,
};
use weir_rollout::{PlanOrigin, Policy, Status, TrialOrder};

use crate::memory::TuningMemory;

/// A change to the devices, on behalf of one plan.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Writes the first so many waves under a lease, or renews that lease.
    Try { waves: usize, lease: Duration, order: Option<&'a TrialOrder> },
    /// Takes over the values that this earlier plan has on trial.
    TakeOver(&'a str),
    /// Writes all of the plan for good.
    Confirm,
    /// Restores the old values, but for those that somebody else has changed since.
    Undo,
}

pub trait Executor {
    fn policy(&self) -> &Policy;

    /// Stores a plan, and gives its id.
    fn propose(
        &self,
        actor: &str,
        plan: &Plan,
        origin: Option<PlanOrigin>,
    ) -> Result<String, ExecutorError>;

    fn execute(
        &self,
        actor: &str,
        id: &str,
        action: Action<'_>,
    ) -> impl Future<Output = Result<(), ExecutorError>>;

    fn status(&self, id: &str) -> Result<Option<Status>, ExecutorError>;

    /// This actor's plans that are applied, or were left half made.
    fn active_plans(&self, actor: &str) -> Result<Vec<ActivePlan>, ExecutorError>;

    fn changes_in_force(&self) -> Result<Vec<Change>, ExecutorError>;

    /// Fails while changes are frozen, or the plan lacks an approval that it needs.
    fn check_permitted(&self, id: &str) -> Result<(), ExecutorError>;

    /// Fails while another site is being changed.
    fn check_other_sites(&self) -> impl Future<Output = Result<(), ExecutorError>>;

    /// One plan is on trial at a time.
    fn begin_trial(&self, id: &str) -> Result<Box<dyn TrialLock>, ExecutorError>;

    fn save_memory(&self, memory: &TuningMemory) -> Result<(), ExecutorError>;
}

/// Held for as long as a plan is on trial.
pub trait TrialLock {
    /// Covers one more plan, with no moment at which either is unattended.
    fn extend_to(&mut self, id: &str) -> io::Result<()>;
}

pub struct ActivePlan {
    pub id: String,
    pub status: Status,
    /// When it came to that status.
    pub since: Timestamp,
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExecutorError {
    #[error("another plan is on trial")]
    TrialInProgress,
    /// Nothing was written, and a later try may succeed.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Failed(String),
}

/// A loop shows each failure as the reason for what it does next.
impl From<ExecutorError> for String {
    fn from(error: ExecutorError) -> Self {
        error.to_string()
    }
}

impl TrialLock for weir_rollout::Lock {
    fn extend_to(&mut self, id: &str) -> io::Result<()> {
        Self::extend_to(self, id)
    }
}
