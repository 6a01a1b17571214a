//! What a loop does to the journal and the devices. Each failure comes back as a sentence.

use std::{path::Path, time::Duration};

use weir_model::{
    fleet::Fleet,
    plan::{Change, Plan},
    reading::Timestamp,
};
use weir_rollout::{
    Journal, JournalError, Lock, Policy, Problem, Report, Status, Verdict, Writer, WriterError,
};

pub struct Hands<'a, F> {
    pub state_dir: &'a Path,
    pub fleet: &'a F,
    pub policy: &'a Policy,
}

/// The hands, in one loop's name.
pub(crate) struct Actor<'a, F> {
    pub(crate) hands: &'a Hands<'a, F>,
    pub(crate) name: &'static str,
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

    pub(crate) fn in_force(&self) -> Result<Vec<Change>, String> {
        self.journal(|journal| journal.changes_in_force())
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

    pub(crate) fn begin_trial(&self, id: &str) -> Result<Lock, String> {
        let lock = self.journal(|journal| Ok(journal.begin_trial(id)))?;
        lock.map_err(|error| format!("the trial's lock cannot be taken: {error}"))?
            .ok_or_else(|| "another plan is on trial".to_owned())
    }

    pub(crate) async fn try_out(
        &self,
        id: &str,
        waves: usize,
        lease: Duration,
    ) -> Result<(), String> {
        self.write(id, async |writer| writer.try_out(waves, lease).await).await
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

    /// Its own plans that a dead server or a failed undo left half made.
    pub(crate) fn abandoned(&self) -> Result<Vec<String>, String> {
        self.journal(|journal| {
            let mut own = Vec::new();
            for (id, status) in journal.statuses()? {
                if status.is_abandoned() && journal.author(&id)? == self.name {
                    own.push(id);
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
        let report = work.await.map_err(|error: WriterError| error.to_string())?;
        match (report.verdict, report.problems.first()) {
            (Verdict::Done, _) => Ok(()),
            (_, Some(Problem { change, problem })) => {
                Err(format!("{} {}: {problem}", change.target, change.setting))
            }
            (_, None) => Err(format!("plan {id} is {}", report.entry.status)),
        }
    }
}
