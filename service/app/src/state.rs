//! The fabric as of a server's latest inspection. The loops and the plans that are being watched all follow this.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::watch;
use weir_api::Failure;
use weir_inspection::report::Waivers;
use weir_local::clock::steady_now;
use weir_model::{
    cluster::Cluster,
    finding::{Finding, Inspection},
    reading::Snapshot,
    units::Timestamp,
    workload::StepReport,
};

use crate::journal_summary::JournalSummary;

const MAX_STEPS: usize = 10_000;

pub struct FabricState {
    /// Its time is the clock of every loop.
    pub snapshot: Snapshot,
    pub inspection: Inspection,
    /// The inspection's findings, without those that are waived.
    pub findings: Vec<Finding>,
    pub cluster: Option<Cluster>,
    pub journal: Arc<JournalSummary>,
    /// When the inspection began, and how long it took.
    pub began: Instant,
    pub took: Duration,
}

/// Holds the latest state, and the training steps that jobs have reported.
#[derive(Default)]
pub struct StateChannel {
    state: watch::Sender<Option<Arc<FabricState>>>,
    steps: Mutex<VecDeque<StepReport>>,
}

/// One follower's view of a [`StateChannel`].
pub struct StateFeed {
    channel: Arc<StateChannel>,
    states: watch::Receiver<Option<Arc<FabricState>>>,
    /// Steps up to this time have been given.
    steps_until: Timestamp,
    is_first: bool,
}

impl StateChannel {
    pub fn publish(&self, state: FabricState) {
        self.state.send_replace(Some(state.into()));
    }

    pub fn latest(&self) -> Option<Arc<FabricState>> {
        self.state.borrow().clone()
    }

    pub fn subscribe(self: &Arc<Self>) -> StateFeed {
        StateFeed {
            channel: self.clone(),
            states: self.state.subscribe(),
            steps_until: steady_now(),
            is_first: true,
        }
    }

    pub fn add_step(&self, step: StepReport) -> Result<(), Failure> {
        let (polled, mut steps) = (self.latest().map(|state| state.snapshot.time), self.steps());
        if steps.len() == MAX_STEPS
            && steps.pop_front_if(|first| Some(first.ended) <= polled).is_none()
        {
            return Err(Failure::incomplete(format!(
                "at most {MAX_STEPS} steps are taken between two polls"
            )));
        }
        steps.push_back(step);
        Ok(())
    }

    fn steps(&self) -> MutexGuard<'_, VecDeque<StepReport>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StateFeed {
    /// Waits for the next state, and gives it with the steps since the last. The first call gives the latest state.
    pub async fn next(&mut self) -> Option<(Arc<FabricState>, Vec<StepReport>)> {
        // One that came while the follower was writing may show the devices as they were before.
        if !self.is_first {
            self.states.mark_unchanged();
            self.states.changed().await.ok()?;
        }
        let state = self.states.wait_for(Option::is_some).await.ok()?.clone()?;
        let steps = self.channel.steps();
        let steps =
            Vec::from_iter(steps.iter().filter(|step| step.ended > self.steps_until).cloned());
        (self.steps_until, self.is_first) =
            (steps.last().map_or(self.steps_until, |step| step.ended), false);
        Some((state, steps))
    }
}

pub fn unwaived(findings: &[Finding], waivers: &Waivers) -> Vec<Finding> {
    let covered = findings.iter().zip(waivers.covering(findings.iter(), Timestamp::now()));
    covered.filter(|(_, waiver)| waiver.is_none()).map(|(finding, _)| finding.clone()).collect()
}
