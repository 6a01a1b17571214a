//! Carries a plan out, or takes it back. It makes no choices, and is safe to repeat.

mod monitor;
mod step;
mod walk;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    fleet::{DeviceError, Fleet, OtherSites, Unreached},
    plan::{Change, Plan, Value},
    units::Timestamp,
};

pub use self::monitor::{INTERRUPTED, Monitor, Unwatched};
use self::walk::Way;
use crate::{
    Entry, Journal, JournalError, Lock, Policy, State, Status, Step, WriterError,
    policy::{freeze_in_force, refuse},
};

/// Devices that are written at once. The journal is synced before and after each such batch.
const BATCH: usize = 64;

/// The sole right to change devices, for the sake of one plan.
pub struct Writer<'a, F> {
    journal: &'a mut Journal,
    fleet: &'a F,
    policy: &'a Policy,
    actor: &'a str,
    entry: Entry,
    changes: Vec<Change>,
    /// The positions of each wave's changes.
    waves: Vec<Vec<usize>>,
    /// The devices that a trial writes with no lease.
    unleased: BTreeSet<String>,
    may_have_leases: bool,
    unreached: Vec<Unreached>,
    _lock: Lock,
}

/// How a trial goes through a plan.
pub struct TrialOrder {
    /// The plan's changes, in the waves of the trial.
    pub plan: Plan,
    /// The devices that have no timed rollback, and are written all the same.
    pub unleased: BTreeSet<String>,
}

pub struct Report {
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
    pub entry: Entry,
    /// The sites that may have been changing at the same time.
    pub unreached: Vec<Unreached>,
    /// What was wrong with the fabric, if that and no failed write undid the plan.
    pub undone_because: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Done,
    /// Nothing was written.
    Refused,
    /// A write or a check of health failed, and every device is as it was before the plan.
    Undone,
    /// Devices are left changed or unknown: the entry's outstanding steps.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    #[serde(flatten)]
    pub change: Change,
    pub problem: String,
}

impl<'a, F: Fleet> Writer<'a, F> {
    pub fn new(
        journal: &'a mut Journal,
        fleet: &'a F,
        id: &str,
        policy: &'a Policy,
        actor: &'a str,
    ) -> Result<Self, WriterError> {
        let lock = journal.lock(id).map_err(|error| {
            WriterError::Refused(format!("the writer's lock cannot be taken: {error}"))
        })?;
        let Some(lock) = lock else {
            let plan = journal.plan_in_progress().unwrap_or_default();
            return Err(WriterError::Busy(plan));
        };
        let entry = journal.entry(id)?;
        let changes: Vec<Change> = entry.plan.changes().cloned().collect();
        if policy.is_read_only {
            return Err(WriterError::Refused("the configuration has no `write`".to_owned()));
        }
        let may_have_leases = journal.may_have_leases(id)?;
        Ok(Self {
            journal,
            fleet,
            policy,
            actor,
            waves: positions(&changes, &entry.plan),
            entry,
            changes,
            unleased: BTreeSet::new(),
            may_have_leases,
            unreached: Vec::new(),
            _lock: lock,
        })
    }

    /// Writes nothing unless every device answers, and has the value that the plan started from.
    /// If a write then fails, or changes are frozen, everything is taken back. It confirms a trial.
    pub async fn apply(self) -> Result<Report, WriterError> {
        self.apply_monitored(&mut Unwatched { progress: |_: &str| (), is_interrupted: || false })
            .await
    }

    /// Like [`Self::apply`], with a monitor. It hears nothing of a plan that is wholly made already.
    pub async fn apply_monitored(
        mut self,
        monitor: &mut impl Monitor,
    ) -> Result<Report, WriterError> {
        self.admit(Way::Forward).await?;
        let (problems, missing) = self.preflight(|_| true, |DeviceError(why)| Some(why)).await;
        if !problems.is_empty() {
            return Ok(self.report(Verdict::Refused, problems));
        }
        let is_due = |wave: &Vec<usize>| wave.iter().any(|position| missing.contains(position));
        let due: Vec<bool> = self.waves.iter().map(is_due).collect();
        if due.contains(&true) {
            monitor.before_writes().await.map_err(|why| self.refuse(why))?;
        }
        if monitor.is_interrupted() {
            return Err(self.refuse(format!("{INTERRUPTED}, and nothing was written")));
        }
        self.set_status(Status::Applying)?;
        for wave in 0..due.len() {
            // A plan that was wholly made already is only being read back, and must stay.
            let is_interrupted = || due[wave] && monitor.is_interrupted();
            let walked = self.walk_until(wave..wave + 1, Way::Forward, is_interrupted).await;
            let Some(problems) = walked.map_err(WriterError::Abandoned)? else {
                return self.undo(INTERRUPTED.to_owned()).await;
            };
            if !problems.is_empty() {
                return self.fail(problems).await;
            }
            let (made, is_last) =
                (&self.entry.plan.waves()[..=wave], !due[wave + 1..].contains(&true));
            if due[wave]
                && let Err(why) = monitor.after_wave(made, due.len(), is_last).await
            {
                return self.undo(why).await;
            }
        }
        self.set_status(Status::Applied).map_err(WriterError::Abandoned)?;
        Ok(self.report(Verdict::Done, Vec::new()))
    }

    /// Puts the plan on trial, and writes nothing yet. The caller holds [`Journal::begin_trial`].
    pub async fn begin_trial(
        mut self,
        lease: Duration,
        monitor: &mut impl Monitor,
    ) -> Result<Report, WriterError> {
        self.admit(Way::Leased(lease)).await?;
        let (problems, _) = self.preflight(|_| true, |DeviceError(why)| Some(why)).await;
        if !problems.is_empty() {
            return Ok(self.report(Verdict::Refused, problems));
        }
        monitor.before_writes().await.map_err(|why| self.refuse(why))?;
        self.set_status(Status::OnTrial)?;
        Ok(self.report(Verdict::Done, problems))
    }

    /// Sets the order of waves for [`Self::try_out`]. The plan keeps its id, and so its approval.
    pub fn in_order(self, order: &TrialOrder) -> Self {
        Self {
            waves: positions(&self.changes, &order.plan),
            unleased: order.unleased.clone(),
            ..self
        }
    }

    /// Tries a plan as [`Self::apply`], but only so many waves are made, or stay made, and each of their devices goes
    /// back by itself after `lease`. The caller holds [`Journal::begin_trial`].
    pub async fn try_out(mut self, waves: usize, lease: Duration) -> Result<Report, WriterError> {
        self.admit(Way::Leased(lease)).await?;
        // Each step looks before it writes, so a trial's later moves need not read everything again.
        if self.entry.status != Status::OnTrial {
            let (problems, _) = self.preflight(|_| true, |DeviceError(why)| Some(why)).await;
            if !problems.is_empty() {
                return Ok(self.report(Verdict::Refused, problems));
            }
            self.set_status(Status::OnTrial)?;
        }
        self.may_have_leases = true;
        let mut problems =
            self.walk(waves..usize::MAX, Way::Back).await.map_err(WriterError::Abandoned)?;
        if problems.is_empty() {
            problems =
                self.walk(0..waves, Way::Leased(lease)).await.map_err(WriterError::Abandoned)?;
        }
        if problems.is_empty() {
            Ok(self.report(Verdict::Done, problems))
        } else {
            self.fail(problems).await
        }
    }

    /// Takes back a plan that is being applied or tried, since the fabric got worse. One that has
    /// ended meanwhile is left as it is.
    pub async fn undo(self, why: String) -> Result<Report, WriterError> {
        let report = if self.entry.status.is_unfinished() {
            self.fail(Vec::new()).await?
        } else {
            self.report(Verdict::Undone, Vec::new())
        };
        Ok(Report { undone_because: Some(why), ..report })
    }

    /// Takes on what a plan on trial has made of the same settings, from the same old values, so that
    /// they need not go back first. The caller then rolls that plan back, and tries this one out.
    pub fn take_over(mut self, earlier: &str) -> Result<(), WriterError> {
        let other = self.journal.entry(earlier)?;
        let made =
            other.changes().enumerate().filter(|(_, (_, step))| step.state == State::Applied);
        let made: BTreeMap<_, _> =
            made.map(|(at, (change, _))| (&change.target, (at, change))).collect();
        let (mut taken, mut given) = (Vec::new(), Vec::new());
        for (position, change) in self.changes.iter().enumerate() {
            if let Some(&(at, theirs)) = made
                .get(&change.target)
                .filter(|(_, theirs)| (theirs.setting, theirs.old) == (change.setting, change.old))
            {
                taken
                    .push((position, Step { state: State::InDoubt, held: theirs.new, note: None }));
                given.push((
                    at,
                    Step::new(
                        State::Untouched,
                        Some(format!("plan {} took it over", self.entry.id)),
                    ),
                ));
            }
        }
        self.set_status(Status::OnTrial)?;
        self.journal.record(&self.entry.id, taken.iter().map(|(at, step)| (*at, step)))?;
        Ok(self.journal.record(earlier, given.iter().map(|(at, step)| (*at, step)))?)
    }

    /// Refuses what the policy, a freeze, another plan or another site does not allow now.
    async fn admit(&mut self, way: Way) -> Result<(), WriterError> {
        let expired = self
            .entry
            .plan
            .expires()
            .filter(|&expires| way == Way::Forward && expires <= Timestamp::now());
        let objection = freeze_in_force(self.journal)?
            .or(expired.map(|time| format!("plan {} expired at {time:.0}", self.entry.id)))
            .or_else(|| self.policy.objection(&self.entry.plan))
            .or(self.policy.lack_of_approval(self.journal, &self.entry.id, Timestamp::now())?)
            .or(self.overlap()?);
        if let Some(why) = objection {
            return Err(self.refuse(why));
        }
        self.wait_for_other_sites().await.map_or(Ok(()), |why| Err(self.refuse(why)))
    }

    fn refuse(&self, why: String) -> WriterError {
        refuse(self.journal, &self.entry.id, self.actor, why)
    }

    async fn fail(mut self, mut problems: Vec<Problem>) -> Result<Report, WriterError> {
        let verdict = self.take_back(Status::Undone, &mut problems).await;
        Ok(self.report(verdict.map_err(WriterError::Abandoned)?, problems))
    }

    /// Restores all that it can reach. Somebody else's change stops it before any write, unless
    /// `skip_conflicts` says to leave those as they are.
    pub async fn roll_back(mut self, skip_conflicts: bool) -> Result<Report, WriterError> {
        if !self.entry.status.is_unfinished() && !self.entry.steps.iter().any(Step::is_outstanding)
        {
            return Ok(self.report(Verdict::Done, Vec::new()));
        }
        let mut problems = Vec::new();
        if !skip_conflicts {
            problems = self.preflight(Step::is_outstanding, |_| None).await.0;
        }
        if !problems.is_empty() {
            return Ok(self.report(Verdict::Refused, problems));
        }
        let verdict = self
            .take_back(Status::RolledBack, &mut problems)
            .await
            .map_err(WriterError::Abandoned)?;
        Ok(self.report(if verdict == Verdict::Undone { Verdict::Done } else { verdict }, problems))
    }

    async fn take_back(
        &mut self,
        success: Status,
        problems: &mut Vec<Problem>,
    ) -> Result<Verdict, JournalError> {
        self.set_status(Status::RollingBack)?;
        problems.extend(self.walk(0..usize::MAX, Way::Back).await?);
        let is_stuck = self
            .entry
            .changes()
            .any(|(change, step)| step.is_outstanding() && !change.irreversible);
        self.set_status(if is_stuck { Status::Stuck } else { success })?;
        Ok(if is_stuck { Verdict::Stuck } else { Verdict::Undone })
    }

    /// It asks only once it holds its own lock, so of two sites that begin together, at most one goes on.
    async fn wait_for_other_sites(&mut self) -> Option<String> {
        if self.entry.status == Status::OnTrial || !self.entry.plan.takes_turns() {
            return None;
        }
        let OtherSites { busy, unreached } = self.fleet.other_sites().await;
        self.unreached = unreached;
        busy
    }

    /// Building on half of another plan would bury the values that it has yet to restore.
    fn overlap(&self) -> Result<Option<String>, JournalError> {
        let targets: BTreeSet<_> = self.changes.iter().map(|change| &change.target).collect();
        for (id, status) in self.journal.statuses()? {
            if id == self.entry.id || !status.is_unfinished() {
                continue;
            }
            let other = self.journal.entry(&id)?;
            if let Some((change, _)) = other
                .changes()
                .find(|(change, step)| step.is_outstanding() && targets.contains(&change.target))
            {
                return Ok(Some(format!(
                    "plan {id} is {status}, with a change outstanding on {}: first run `weir rollback {id}` or `weir apply {id}`",
                    change.target
                )));
            }
        }
        Ok(None)
    }

    /// Also gives the positions that do not have their new value.
    async fn preflight(
        &self,
        matters: fn(&Step) -> bool,
        if_unreadable: fn(DeviceError) -> Option<String>,
    ) -> (Vec<Problem>, BTreeSet<usize>) {
        let values = read(self.fleet, &self.entry, matters).await;
        let missing = values.iter().filter(|(at, value)| *value != Ok(self.changes[*at].new));
        let missing = missing.map(|&(position, _)| position).collect();
        let problems = values.into_iter().filter_map(|(position, value)| {
            let (change, step) = (&self.changes[position], &self.entry.steps[position]);
            let problem = value
                .map_or_else(if_unreadable, |present| step::conflict(change, step, present))?;
            Some(Problem { change: change.clone(), problem })
        });
        (problems.collect(), missing)
    }

    fn set_status(&mut self, status: Status) -> Result<(), JournalError> {
        self.journal.set_status(&self.entry.id, status, self.actor)?;
        self.entry.status = status;
        Ok(())
    }

    fn report(self, verdict: Verdict, problems: Vec<Problem>) -> Report {
        if let (Verdict::Refused, [Problem { change, problem }, ..]) = (verdict, &problems[..]) {
            refuse(
                self.journal,
                &self.entry.id,
                self.actor,
                format!("{} {}: {problem}", change.target, change.setting),
            );
        }
        Report {
            verdict,
            problems,
            entry: self.entry,
            unreached: self.unreached,
            undone_because: None,
        }
    }
}

/// Asks the devices about the steps that a dead writer or a failed undo left outstanding: a lease
/// may have restored them since. The journal is not changed.
pub async fn look_into_doubts(entry: &mut Entry, fleet: &impl Fleet) {
    let values = read(fleet, entry, Step::is_outstanding).await;
    let changes: Vec<&Change> = entry.plan.changes().collect();
    for (position, value) in values {
        let (change, step) = (changes[position], &mut entry.steps[position]);
        let was_applied = step.state == State::Applied;
        *step = match value {
            Ok(present) if present == change.old => {
                Step::new(if was_applied { State::Restored } else { State::Untouched }, None)
            }
            Ok(present) => match step::conflict(change, step, present) {
                None => Step { state: State::Applied, ..step.clone() },
                why => Step::new(State::Conflict, why),
            },
            Err(DeviceError(why)) => Step { note: Some(why), ..step.clone() },
        };
    }
}

/// Where the changes of each of the plan's waves are among `changes`.
fn positions<'a>(changes: &'a [Change], plan: &'a Plan) -> Vec<Vec<usize>> {
    let mut places: BTreeMap<_, VecDeque<usize>> = BTreeMap::new();
    for (position, change) in changes.iter().enumerate() {
        places.entry((&change.target, change.setting)).or_default().push_back(position);
    }
    let waves = plan.waves().iter().map(|wave| {
        let place =
            |change: &'a Change| places.get_mut(&(&change.target, change.setting))?.pop_front();
        wave.iter().filter_map(place).collect()
    });
    waves.collect()
}

type Present = Result<Option<Value>, DeviceError>;

/// The present value at each position whose step matters.
async fn read(
    fleet: &impl Fleet,
    entry: &Entry,
    matters: fn(&Step) -> bool,
) -> Vec<(usize, Present)> {
    let wanted = entry.changes().enumerate().filter(|(_, (_, step))| matters(step));
    let devices = by_device(wanted.map(|(position, (change, _))| (position, change)));
    let read_device = async |changes: Vec<(usize, &Change)>| {
        let mut values: Vec<(usize, Present)> = Vec::new();
        for (position, change) in changes {
            // A silent device would take its whole timeout again for every setting.
            let value = match values.last() {
                Some((_, Err(error))) => Err(error.clone()),
                _ => fleet.get(&change.target, change.setting).await,
            };
            values.push((position, value));
        }
        values
    };
    stream::iter(devices).map(read_device).buffered(BATCH).concat().await
}

fn by_device<'a>(
    changes: impl Iterator<Item = (usize, &'a Change)>,
) -> Vec<Vec<(usize, &'a Change)>> {
    let mut devices: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (position, change) in changes {
        devices.entry(&change.target.device).or_default().push((position, change));
    }
    devices.into_values().collect()
}
