//! A reviewed plan behind the canary, control group and soak of the tuning loop.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use weir_control::{
    Actor, Executor, LoopInput,
    trial::{Criterion, Ending, Staging, Trial},
};
use weir_model::{
    fleet::Fleet,
    meter::{Meter, Window},
    plan::{Change, Plan},
    topology::Topology,
    units::Timestamp,
};
use weir_rollout::{Monitor, Operation, Report, Status, Step, Verdict, WriterError};

use super::{Observation, Observer, Rollout, watch::Watch};

/// The traffic is surveyed for a block, and for at least so many polls.
const SURVEY_POLLS: usize = 4;
/// For how many polls an undo waits for another writer.
const UNDO_ATTEMPTS: usize = 60;

/// Finds the groups that share no bottleneck, once the plan is known to be allowed.
struct Survey<'a, O> {
    watch: Watch<'a, O>,
    meter: Meter,
    topology: Arc<Topology>,
    plan: &'a Plan,
    block: Duration,
    force: bool,
    /// With the time of the last poll.
    staging: Option<(Staging, Timestamp)>,
}

impl<F: Fleet> Rollout<'_, F> {
    /// The canary need not gain, but must be shown to do no harm. Devices that have a timed rollback
    /// go back by themselves after `lease`, if they hear no more.
    pub async fn trial(
        &self,
        lease: Duration,
        observer: &mut impl Observer,
    ) -> Result<Report, WriterError> {
        let refuse = |why: &str| WriterError::Refused(why.to_owned());
        let topology = self.topology.clone().ok_or_else(|| refuse("a trial needs a `topology`"))?;
        let (actor, mut journal) =
            (Actor { executor: &self.executor, name: self.actor }, self.journal()?);
        let entry = journal.entry(self.id)?;
        if entry.status.is_unfinished() || entry.steps.iter().any(Step::is_outstanding) {
            let (id, status) = (self.id, entry.status);
            return Err(refuse(&format!(
                "plan {id} is {status}, and a trial starts from the old values: first run `weir rollback {id}`"
            )));
        }
        let lock = self.executor.begin_trial(self.id).map_err(|why| refuse(&why.to_string()))?;
        let mut survey = Survey {
            watch: Watch::new(observer, &entry.plan, Some(&topology)),
            meter: Meter::new(topology.clone()),
            topology,
            plan: &entry.plan,
            block: self.window,
            force: self.force,
            staging: None,
        };
        let report = self.writer(&mut journal)?.begin_trial(lease, &mut survey).await?;
        let Some((staging, now)) =
            survey.staging.take().filter(|_| report.verdict == Verdict::Done)
        else {
            return Ok(report);
        };
        let mut trial =
            Trial::new(self.id.to_owned(), staging, lock, [self.window, lease], now).begun(now);
        let why = match survey.follow(&mut trial, &actor).await {
            Ending::Kept(_) => None,
            Ending::Undone(why) | Ending::NoVerdict(why) => Some(why),
        };
        let ended = match why.clone() {
            None => {
                Report { entry: journal.entry(self.id).map_err(WriterError::Abandoned)?, ..report }
            }
            Some(why) => {
                Report { unreached: report.unreached, ..self.undo(why, &mut survey.watch).await? }
            }
        };
        let is_tried = |name: &str| {
            why.is_none()
                || survey.topology.find_device(name).is_some_and(|id| trial.has_reached(id))
        };
        let measurement = survey.watch.measurement(Operation::Trial, is_tried);
        self.store(measurement, &ended, &mut survey.watch);
        Ok(ended)
    }

    async fn undo(
        &self,
        why: String,
        watch: &mut Watch<'_, impl Observer>,
    ) -> Result<Report, WriterError> {
        watch.report(&format!("undoing: {why}"));
        let mut attempts = 1;
        loop {
            let undone = async { self.writer(&mut self.journal()?)?.undo(why.clone()).await };
            match undone.await {
                Err(WriterError::Refused(_) | WriterError::Busy(_)) if attempts < UNDO_ATTEMPTS => {
                    drop(watch.poll().await)
                }
                Err(error) => return Err(WriterError::NotUndone { why, cause: error.into() }),
                // An operator who has applied it meanwhile has confirmed it.
                Ok(report) if report.entry.status == Status::Applied => {
                    return Ok(Report { verdict: Verdict::Done, undone_because: None, ..report });
                }
                Ok(report) => return Ok(report),
            }
            attempts += 1;
        }
    }
}

impl<O: Observer> Survey<'_, O> {
    fn measure(&mut self, Observation { snapshot, cluster, .. }: &Observation) -> Window {
        let mut poll = self.meter.read(snapshot);
        poll.place_jobs(&self.topology, cluster.iter().flat_map(|cluster| &cluster.running));
        poll
    }

    async fn follow(&mut self, trial: &mut Trial, actor: &Actor<'_, impl Executor>) -> Ending {
        let mut place = String::new();
        loop {
            if trial.place() != place {
                place = trial.place();
                self.watch.report(&format!("measuring: {place}"));
            }
            let observation = match self.watch.poll_for_faults().await {
                Ok(observation) => observation,
                Err(why) => return Ending::NoVerdict(why),
            };
            let (poll, made) = (self.measure(&observation), trial.waves_made());
            let Observation { snapshot, findings, steps, cluster } = &observation;
            let input = LoopInput { snapshot, findings, steps, cluster: cluster.as_ref() };
            if let Some(ending) = trial.step(&self.topology, (input, &poll), actor).await {
                return ending;
            }
            if trial.waves_made() != made {
                self.watch.note_write(trial.waves_made() > 0);
            }
        }
    }
}

impl<O: Observer> Monitor for Survey<'_, O> {
    fn is_interrupted(&self) -> bool {
        self.watch.is_interrupted()
    }

    async fn before_writes(&mut self) -> Result<(), String> {
        self.watch.report("surveying the traffic, to choose a canary");
        let mut window = Window::default();
        let snapshot = loop {
            let observation = self.watch.poll_baseline(self.force).await?;
            window.add(&self.measure(&observation));
            if self.watch.has_lasted(self.block, SURVEY_POLLS) {
                break observation.snapshot;
            }
        };
        let mut staging = Staging::new(&self.topology, &window, self.plan, Criterion::NoHarm)
            .ok_or("no job runs on the plan's devices, so a trial has nothing to measure: apply it without --trial")?;
        let devices = snapshot.readings.iter().map(|reading| &reading.device);
        let leased: BTreeSet<&String> =
            devices.filter(|device| device.undoes_itself).map(|device| &device.name).collect();
        let changed = self.plan.changes().map(|change| &change.target.device);
        staging.order.unleased = changed.filter(|name| !leased.contains(name)).cloned().collect();
        let control = if staging.control.is_some() {
            "a control group beside it"
        } else {
            "no control group, since all the jobs share links"
        };
        self.watch.report(&format!(
            "the canary has {} of the {} NICs, with {control}",
            staging.groups[0].senders.len(),
            self.topology.nics().count()
        ));
        self.staging = Some((staging, snapshot.time));
        Ok(())
    }

    async fn after_wave(&mut self, _: &[Vec<Change>], _: usize, _: bool) -> Result<(), String> {
        Ok(())
    }
}
