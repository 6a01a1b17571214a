//! The sequences of actions that the loops have in common.

use std::time::Duration;

use weir_model::{plan::Plan, units::Timestamp};
use weir_rollout::Status;

use crate::{
    executor::{Action, ActivePlan, Executor, ExecutorError, TrialLock},
    status::{LoopStatus, Outcome},
};

/// An executor, with the name that the audit trail gives to what is done through it.
pub struct Actor<'a, E> {
    pub executor: &'a E,
    pub name: &'a str,
}

impl<E: Executor> Actor<'_, E> {
    pub(crate) fn propose(&self, plan: &Plan) -> Result<String, ExecutorError> {
        self.executor.propose(self.name, plan, None)
    }

    pub(crate) async fn execute(&self, id: &str, action: Action<'_>) -> Result<(), ExecutorError> {
        self.executor.execute(self.name, id, action).await
    }

    /// Writes all of a plan under a lease.
    pub(crate) async fn try_out(&self, id: &str, lease: Duration) -> Result<(), ExecutorError> {
        self.execute(id, Action::Try { waves: usize::MAX, lease, order: None }).await
    }

    /// Begins a trial that is permitted, and that no other site is in the way of.
    pub(crate) async fn begin_trial(&self, id: &str) -> Result<Box<dyn TrialLock>, ExecutorError> {
        self.executor.check_permitted(id)?;
        self.executor.check_other_sites().await?;
        self.executor.begin_trial(id)
    }

    /// Puts a plan on trial in the place of an earlier one, with no moment at which both are undone.
    pub(crate) async fn replace(
        &self,
        (earlier, trial): (&str, &mut dyn TrialLock),
        id: &str,
        lease: Duration,
    ) -> Result<(), String> {
        trial
            .extend_to(id)
            .map_err(|error| format!("the trial's lock cannot be written: {error}"))?;
        self.execute(id, Action::TakeOver(earlier)).await?;
        self.execute(earlier, Action::Undo).await?;
        Ok(self.try_out(id, lease).await?)
    }

    /// Undoes its plans that were left half made or have expired. It does so in any mode, since that may have been changed.
    pub(crate) async fn clean_up(&self, now: Timestamp, log: &mut LoopStatus) {
        let plans = self.executor.active_plans(self.name).unwrap_or_default();
        for ActivePlan { id, status, plan, .. } in plans {
            let (outcome, why) = match plan.expires() {
                _ if status.is_abandoned() => (Outcome::NoVerdict, "it was left half made"),
                Some(expires) if expires <= now => (Outcome::Released, "it has expired"),
                _ => continue,
            };
            if self.execute(&id, Action::Undo).await.is_ok() {
                log.record(now, outcome, Some(&id), format!("{why}, and is now undone"));
            }
        }
    }

    /// Undoes a plan. It gives `why`, with what went wrong if anything did.
    pub(crate) async fn undo_because(&self, id: &str, why: String) -> String {
        match self.execute(id, Action::Undo).await {
            Ok(()) => why,
            Err(failure) => format!("{why}; undoing it failed, and will be tried again: {failure}"),
        }
    }

    /// Fails once the trial is no longer the loop's to go on with.
    pub(crate) fn check_trial(&self, id: &str, has_run_out: bool) -> Result<(), String> {
        match self.executor.status(id)? {
            _ if has_run_out => Err("the leases ran out".to_owned()),
            Some(Status::OnTrial) => Ok(()),
            _ => Err("somebody else has moved the plan".to_owned()),
        }
    }

    /// Applies a plan with no soak, and still under leases until all of it is read back.
    pub(crate) async fn apply(&self, id: &str, lease: Duration) -> Result<(), ExecutorError> {
        self.executor.check_permitted(id)?;
        let _trial = self.executor.begin_trial(id)?;
        self.try_out(id, lease).await?;
        self.execute(id, Action::Confirm).await
    }
}
