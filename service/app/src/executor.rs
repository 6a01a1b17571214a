//! Carries out the loops' actions, on the journal and the devices.

use std::{path::Path, time::Duration};

use tokio::{sync::Mutex, time::timeout};
use weir_control::{Action, ActivePlan, Executor, ExecutorError, TrialLock, TuningMemory};
use weir_formats::state_file::{StateFile, StateFileError};
use weir_model::{
    fleet::Fleet,
    plan::{Change, Plan},
    units::Timestamp,
};
use weir_rollout::{
    Journal, JournalError, PlanOrigin, Policy, Problem, Status, Verdict, Writer, WriterError,
};

const MEMORY_VERSION: u32 = 1;
/// After this a write is tried without its turn, and the journal's lock decides.
const TURN_TIMEOUT: Duration = Duration::from_mins(2);

pub struct JournalExecutor<'a, F> {
    pub(crate) state_dir: &'a Path,
    pub(crate) fleet: &'a F,
    pub(crate) policy: &'a Policy,
    turns: Option<&'a Mutex<()>>,
}

pub fn load_tuning_memory(state_dir: &Path) -> Result<TuningMemory, StateFileError> {
    memory_file(state_dir).load_or_set_aside().map(Option::unwrap_or_default)
}

fn memory_file(state_dir: &Path) -> StateFile {
    StateFile::new(state_dir.join("tuning.json"), MEMORY_VERSION)
}

impl<'a, F: Fleet> JournalExecutor<'a, F> {
    pub fn new(state_dir: &'a Path, fleet: &'a F, policy: &'a Policy) -> Self {
        Self { state_dir, fleet, policy, turns: None }
    }

    /// Executors that share `turns` wait for each other's writes, where the journal would refuse them.
    pub fn taking_turns(self, turns: &'a Mutex<()>) -> Self {
        Self { turns: Some(turns), ..self }
    }

    fn journal<T>(
        &self,
        ask: impl FnOnce(&mut Journal) -> Result<T, JournalError>,
    ) -> Result<T, ExecutorError> {
        Journal::open(self.state_dir).and_then(|mut journal| ask(&mut journal)).map_err(failed)
    }

    /// As `journal`, and it makes no journal where there is none.
    fn read<T: Default>(
        &self,
        ask: impl FnOnce(&mut Journal) -> Result<T, JournalError>,
    ) -> Result<T, ExecutorError> {
        Journal::open_if_there(self.state_dir)
            .and_then(|it| it.map_or(Ok(T::default()), |mut it| ask(&mut it)))
            .map_err(failed)
    }
}

impl<F: Fleet> Executor for JournalExecutor<'_, F> {
    fn policy(&self) -> &Policy {
        self.policy
    }

    fn propose(
        &self,
        actor: &str,
        plan: &Plan,
        origin: Option<PlanOrigin>,
    ) -> Result<String, ExecutorError> {
        self.journal(|journal| {
            let id = journal.propose(plan, actor)?;
            origin.iter().try_for_each(|origin| journal.set_origin(&id, origin)).map(|()| id)
        })
    }

    async fn execute(
        &self,
        actor: &str,
        id: &str,
        action: Action<'_>,
    ) -> Result<(), ExecutorError> {
        let _turn = match self.turns {
            Some(turns) => timeout(TURN_TIMEOUT, turns.lock()).await.ok(),
            None => None,
        };
        let work = async {
            let mut journal = Journal::open(self.state_dir)?;
            let writer = Writer::new(&mut journal, self.fleet, id, self.policy, actor)?;
            Ok(Some(match action {
                Action::Try { waves, lease, order: None } => writer.try_out(waves, lease).await?,
                Action::Try { waves, lease, order: Some(order) } => {
                    writer.in_order(order).try_out(waves, lease).await?
                }
                Action::TakeOver(earlier) => return writer.take_over(earlier).map(|()| None),
                Action::Confirm => writer.apply().await?,
                Action::Undo => writer.roll_back(true).await?,
            }))
        };
        // Boxed, or the futures above and below it nest too deep for the compiler to lay out.
        let report = Box::pin(work).await.map_err(|error| match error {
            WriterError::Busy(_) => ExecutorError::Busy(error.to_string()),
            error => failed(error),
        })?;
        let Some(report) = report.filter(|it| it.verdict != Verdict::Done) else { return Ok(()) };
        Err(match report.problems.first() {
            Some(Problem { change, problem }) => {
                failed(format!("{} {}: {problem}", change.target, change.setting))
            }
            None => failed(format!("plan {id} is {}", report.entry.status)),
        })
    }

    fn status(&self, id: &str) -> Result<Option<Status>, ExecutorError> {
        let statuses = self.read(|journal| journal.statuses())?;
        Ok(statuses.into_iter().find(|(known, _)| known == id).map(|(_, status)| status))
    }

    fn active_plans(&self, actor: &str) -> Result<Vec<ActivePlan>, ExecutorError> {
        self.read(|journal| {
            let mut own = Vec::new();
            for (id, status, since) in journal.statuses_since()? {
                if (status == Status::Applied || status.is_abandoned())
                    && journal.author(&id)? == actor
                {
                    own.push(ActivePlan { plan: journal.entry(&id)?.plan, id, status, since });
                }
            }
            Ok(own)
        })
    }

    fn changes_in_force(&self) -> Result<Vec<Change>, ExecutorError> {
        self.read(|journal| journal.changes_in_force())
    }

    fn check_permitted(&self, id: &str) -> Result<(), ExecutorError> {
        let refusal = self.journal(|journal| {
            let frozen =
                journal.frozen()?.map(|freeze| format!("{} froze all changes", freeze.actor));
            Ok(frozen.or(self.policy.lack_of_approval(journal, id, Timestamp::now())?))
        });
        refusal?.map_or(Ok(()), |why| Err(failed(why)))
    }

    async fn check_other_sites(&self) -> Result<(), ExecutorError> {
        self.fleet.other_sites().await.busy.map_or(Ok(()), |why| Err(ExecutorError::Busy(why)))
    }

    fn begin_trial(&self, id: &str) -> Result<Box<dyn TrialLock>, ExecutorError> {
        let lock = self.journal(|journal| Ok(journal.begin_trial(id)))?;
        let lock =
            lock.map_err(|error| failed(format!("the trial's lock cannot be taken: {error}")))?;
        Ok(Box::new(lock.ok_or(ExecutorError::TrialInProgress)?))
    }

    fn save_memory(&self, memory: &TuningMemory) -> Result<(), ExecutorError> {
        memory_file(self.state_dir).store(memory).map_err(failed)
    }
}

fn failed(why: impl ToString) -> ExecutorError {
    ExecutorError::Failed(why.to_string())
}
