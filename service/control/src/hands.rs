//! What a loop does to the journal and the devices. Each failure comes back as a sentence.

use std::{path::Path, time::Duration};

use weir_model::{
    fleet::Fleet,
    params::Params,
    plan::{Change, Plan},
    reading::Timestamp,
};
use weir_rollout::{
    Journal, JournalError, Lock, PlanOrigin, Policy, Problem, Report, Status, TrialOrder, Verdict,
    Writer, WriterError,
};

use crate::{Outcome, Standing};

pub(crate) const BUSY: &str = "another plan is on trial";

pub struct Hands<'a, F> {
    pub state_dir: &'a Path,
    pub fleet: &'a F,
    pub policy: &'a Policy,
}

/// The hands, in the name of one loop or person.
pub(crate) struct Actor<'a, F> {
    pub(crate) hands: &'a Hands<'a, F>,
    pub(crate) name: &'a str,
}

impl<F: Fleet> Actor<'_, F> {
    fn journal<T>(
        &self,
        ask: impl FnOnce(&mut Journal) -> Result<T, JournalError>,
    ) -> Result<T, String> {
        Journal::open(self.hands.state_dir)
            .and_then(|mut journal| ask(&mut journal))
            .map_err(|error| error.to_string())
    }

    pub(crate) fn propose(&self, plan: &Plan) -> Result<String, String> {
        self.journal(|journal| journal.propose(plan, self.name))
    }

    pub(crate) fn set_origin(&self, id: &str, params: &Params) -> Result<(), String> {
        let Some(origin) = PlanOrigin::of(params) else { return Ok(()) };
        self.journal(|journal| journal.set_origin(id, &origin))
    }

    pub(crate) fn in_force(&self) -> Result<Vec<Change>, String> {
        self.journal(|journal| journal.changes_in_force())
    }

    /// Its own plans that are applied, each with when that was.
    pub(crate) fn applied(&self) -> Result<Vec<(String, Plan, Timestamp)>, String> {
        if Journal::changed_at(self.hands.state_dir).is_none() {
            return Ok(Vec::new());
        }
        self.journal(|journal| {
            let mut own = Vec::new();
            for (id, status, time) in journal.statuses_since()? {
                if status == Status::Applied && journal.author(&id)? == self.name {
                    own.push((id.clone(), journal.entry(&id)?.plan, time));
                }
            }
            Ok(own)
        })
    }

    pub(crate) fn status(&self, id: &str) -> Result<Option<Status>, String> {
        let statuses = self.journal(|journal| journal.statuses())?;
        Ok(statuses.into_iter().find(|(known, _)| known == id).map(|(_, status)| status))
    }

    /// Fails while changes are frozen, or the plan lacks an approval that it needs.
    pub(crate) fn has_leave(&self, id: &str) -> Result<(), String> {
        let lack = self.journal(|journal| {
            let frozen = journal.frozen()?.map(|deed| format!("{} froze all changes", deed.actor));
            Ok(frozen.or(self.hands.policy.lack_of_approval(journal, id, Timestamp::now())?))
        });
        lack?.map_or(Ok(()), Err)
    }

    /// Fails while another site is being changed.
    pub(crate) async fn has_turn(&self) -> Result<(), String> {
        self.hands.fleet.other_sites().await.busy.map_or(Ok(()), Err)
    }

    pub(crate) fn begin_trial(&self, id: &str) -> Result<Lock, String> {
        let lock = self.journal(|journal| Ok(journal.begin_trial(id)))?;
        lock.map_err(|error| format!("the trial's lock cannot be taken: {error}"))?
            .ok_or_else(|| BUSY.to_owned())
    }

    pub(crate) async fn try_out(
        &self,
        id: &str,
        waves: usize,
        lease: Duration,
    ) -> Result<(), String> {
        self.write(id, async |writer| writer.try_out(waves, lease).await).await
    }

    pub(crate) async fn try_in_order(
        &self,
        id: &str,
        order: &TrialOrder,
        waves: usize,
        lease: Duration,
    ) -> Result<(), String> {
        self.write(id, async |writer| writer.in_order(order).try_out(waves, lease).await).await
    }

    /// Puts a plan on trial in the place of an earlier one, with no moment at which both are undone.
    pub(crate) async fn replace(
        &self,
        (earlier, trial): (&str, &mut Lock),
        id: &str,
        lease: Duration,
    ) -> Result<(), String> {
        trial
            .extend_to(id)
            .map_err(|error| format!("the trial's lock cannot be written: {error}"))?;
        let take_over = |journal: &mut Journal| {
            Writer::new(journal, self.hands.fleet, id, self.hands.policy, self.name)?
                .take_over(earlier)
        };
        self.journal(|journal| Ok(take_over(journal)))?.map_err(|error| error.to_string())?;
        self.undo(earlier).await?;
        self.try_out(id, usize::MAX, lease).await
    }

    /// In any mode, since the mode may have been changed meanwhile.
    pub(crate) async fn undo_abandoned(&self, now: Timestamp, standing: &mut Standing) {
        let ids = Journal::changed_at(self.hands.state_dir).and_then(|_| self.overdue(now).ok());
        for (id, outcome, why) in ids.unwrap_or_default() {
            if self.undo(&id).await.is_ok() {
                standing.note(now, outcome, Some(&id), format!("{why}, and is now undone"));
            }
        }
    }

    /// Gives `why`, with what went wrong if anything did.
    pub(crate) async fn undo_because(&self, id: &str, why: String) -> String {
        match self.undo(id).await {
            Ok(()) => why,
            Err(failure) => format!("{why}; undoing it failed, and will be tried again: {failure}"),
        }
    }

    /// Fails once the trial is no longer the loop's to go on with.
    pub(crate) fn check_trial(&self, id: &str, has_run_out: bool) -> Result<(), String> {
        match self.status(id)? {
            _ if has_run_out => Err("the leases ran out".to_owned()),
            Some(Status::OnTrial) => Ok(()),
            _ => Err("somebody else has moved the plan".to_owned()),
        }
    }

    pub(crate) async fn confirm(&self, id: &str) -> Result<(), String> {
        self.write(id, async |writer| writer.apply().await).await
    }

    /// What somebody else has changed since stays theirs.
    pub(crate) async fn undo(&self, id: &str) -> Result<(), String> {
        self.write(id, async |writer| writer.roll_back(true).await).await
    }

    /// Makes a plan with no soak, and still under leases until all of it is read back.
    pub(crate) async fn make(&self, id: &str, lease: Duration) -> Result<(), String> {
        self.has_leave(id)?;
        let _trial = self.begin_trial(id)?;
        self.try_out(id, usize::MAX, lease).await?;
        self.confirm(id).await
    }

    /// Its own plans that a dead server or a failed undo left half made, or that were applied and have expired.
    fn overdue(&self, now: Timestamp) -> Result<Vec<(String, Outcome, &'static str)>, String> {
        self.journal(|journal| {
            let mut own = Vec::new();
            for (id, status) in journal.statuses()? {
                if !(status.is_abandoned() || status == Status::Applied)
                    || journal.author(&id)? != self.name
                {
                    continue;
                }
                if status.is_abandoned() {
                    own.push((id, Outcome::NoVerdict, "it was left half made"));
                } else if journal.entry(&id)?.plan.expires().is_some_and(|expires| expires <= now) {
                    own.push((id, Outcome::Released, "it has expired"));
                }
            }
            Ok(own)
        })
    }

    async fn write(
        &self,
        id: &str,
        order: impl AsyncFnOnce(Writer<'_, F>) -> Result<Report, WriterError>,
    ) -> Result<(), String> {
        let Hands { state_dir, fleet, policy } = *self.hands;
        let work = async {
            let mut journal = Journal::open(state_dir)?;
            order(Writer::new(&mut journal, fleet, id, policy, self.name)?).await
        };
        // Boxed, or the futures above and below it nest too deep for the compiler to lay out.
        let report = Box::pin(work).await.map_err(|error: WriterError| error.to_string())?;
        match (report.verdict, report.problems.first()) {
            (Verdict::Done, _) => Ok(()),
            (_, Some(Problem { change, problem })) => {
                Err(format!("{} {}: {problem}", change.target, change.setting))
            }
            (_, None) => Err(format!("plan {id} is {}", report.entry.status)),
        }
    }
}
