//! The server's own polls and findings, for a plan that it applies, tries or rolls back.

use std::sync::Arc;

use tokio::time::{Interval, MissedTickBehavior, interval};
use weir_control::applying::{Observation, Observer};
use weir_model::{
    reading::{Timestamp, steady_now},
    selection::Selection,
};

use super::Shared;
use crate::writing::unwaived;

pub(super) struct ServerObserver<'a> {
    shared: Arc<Shared>,
    clock: Interval,
    /// Steps up to this time have been given.
    steps_until: Timestamp,
    progress: &'a dyn Fn(&str),
}

impl<'a> ServerObserver<'a> {
    pub(super) fn new(shared: Arc<Shared>, progress: &'a dyn Fn(&str)) -> Self {
        let mut clock = interval(shared.settings().config.serving.interval);
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { shared, clock, steps_until: steady_now(), progress }
    }
}

impl Observer for ServerObserver<'_> {
    async fn next(&mut self) -> Option<Observation> {
        let (shared, mut stopping) = (&self.shared, self.shared.stopping.subscribe());
        tokio::select! {
            biased;
            _ = stopping.wait_for(|&is_stopping| is_stopping) => return None,
            _ = self.clock.tick() => {}
        }
        let findings = (shared.watchman.latest())
            .map_or(Vec::new(), |latest| unwaived(&latest.findings, &shared.settings().waivers));
        let steps = shared.loops.steps_after(self.steps_until);
        self.steps_until = steps.last().map_or(self.steps_until, |step| step.ended);
        Some(Observation {
            snapshot: shared.fabric.snapshot(&Selection::default()),
            findings,
            steps,
            cluster: shared.schedule.jobs().cluster.clone(),
        })
    }

    fn is_interrupted(&self) -> bool {
        *self.shared.stopping.borrow()
    }

    fn report(&mut self, progress: &str) {
        (self.progress)(progress);
    }
}
