//! Applying, trying and rolling back a plan.

use std::time::Duration;

use tokio::sync::watch;
use weir_api::{
    Failure,
    plans::{WriteOutcome, WriteParams},
};
use weir_config::Access;
use weir_model::units::Nanos;
use weir_rollout::{Journal, Unwatched, Writer};

use crate::{
    app::App,
    applying::Rollout,
    executor::JournalExecutor,
    fleet,
    observers::{FabricObserver, Polls},
    plans,
};

const DEFAULT_WINDOW: Duration = Duration::from_secs(10);
const MIN_POLLS_IN_A_BLOCK: u32 = 4;
/// A rollback goes ahead unmeasured if a poll takes longer.
const ROLLBACK_POLL_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteOrder {
    Apply,
    Trial,
    RollBack,
}

pub struct WriteRequest<'a> {
    pub app: &'a App,
    pub order: WriteOrder,
    pub params: WriteParams,
    pub progress: &'a dyn Fn(&str),
    /// Once it is true, a plan that is being applied or tried is undone. A rollback that has begun goes on.
    pub stop: watch::Receiver<bool>,
}

impl WriteRequest<'_> {
    pub async fn run(&self) -> Result<WriteOutcome, Failure> {
        let &Self { app: App { config, actor, .. }, order, ref params, progress, .. } = self;
        let id = &params.id;
        let (window, policy) = (self.window()?, fleet::write_policy(config)?);
        let mut journal = Journal::open(&config.state_dir)?;
        let (plan, measured) = (journal.entry(id)?.plan, journal.measurements(id)?.len());
        fleet::check_saving(config, &plan)?;
        let mut drivers = fleet::for_plan(config, &plan, Access::Write)?;
        drivers.agents = self.app.agents();
        let fleet = &drivers;
        // What repairs or brakes is meant for a fabric with faults, and to lower throughput.
        let observer = match (!params.no_watch && plan.takes_turns()).then(|| self.observer(window))
        {
            Some(Err(failure)) if order == WriteOrder::RollBack => {
                progress(&format!("nothing is measured: {}", failure.message));
                None
            }
            observer => observer.transpose()?,
        };
        let rollout = Rollout {
            executor: JournalExecutor::new(&config.state_dir, fleet, policy),
            id,
            actor,
            topology: config.topology.clone(),
            window,
            force: params.force,
        };
        let writer = |journal| Writer::new(journal, fleet, id, policy, actor);
        let report = match (order, observer) {
            (WriteOrder::Apply, Some(mut observer)) => {
                Box::pin(rollout.apply(&mut observer)).await?
            }
            (WriteOrder::Trial, Some(mut observer)) => {
                Box::pin(rollout.trial(config.loops.tuning.lease, &mut observer)).await?
            }
            (WriteOrder::RollBack, Some(mut observer)) => {
                Box::pin(rollout.roll_back(params.skip_conflicts, &mut observer)).await?
            }
            (WriteOrder::Apply, None) => {
                let mut monitor = Unwatched { progress, is_interrupted: || *self.stop.borrow() };
                writer(&mut journal)?.apply_monitored(&mut monitor).await?
            }
            (WriteOrder::RollBack, None) => {
                writer(&mut journal)?.roll_back(params.skip_conflicts).await?
            }
            (WriteOrder::Trial, None) => {
                return Err(Failure::usage(
                    "a trial watches the fabric, and is for knobs, curves and routes",
                ));
            }
        };
        let plan = plans::progress(report.entry, &journal)?;
        Ok(WriteOutcome {
            measurement: plan.measurements.get(measured).cloned(),
            plan,
            result: report.verdict,
            problems: report.problems,
            unreached: report.unreached,
            undone_because: report.undone_because,
        })
    }

    fn observer(&self, window: Duration) -> Result<FabricObserver<'_>, Failure> {
        let App { config, server, .. } = self.app;
        let is_short = window < MIN_POLLS_IN_A_BLOCK * config.serve.interval;
        let polls = match server {
            Some(_) if self.order == WriteOrder::Trial && is_short => {
                return Err(Failure::usage(format!(
                    "a trial's --watch must hold {MIN_POLLS_IN_A_BLOCK} polls of `serve.interval`"
                )));
            }
            Some(server) => Polls::Server(server.subscribe()),
            None => Polls::own(config, window)?,
        };
        let timeout =
            if self.order == WriteOrder::RollBack { ROLLBACK_POLL_TIMEOUT } else { Duration::MAX };
        Ok(FabricObserver { polls, timeout, progress: self.progress, stop: self.stop.clone() })
    }

    fn window(&self) -> Result<Duration, Failure> {
        match self.params.watch {
            None if self.order == WriteOrder::Trial => Ok(self.app.config.loops.tuning.block),
            None => Ok(DEFAULT_WINDOW),
            Some(given) if (Nanos::seconds(1)..=Nanos::seconds(3600)).contains(&given) => {
                Ok(given.into())
            }
            Some(_) => Err(Failure::usage("--watch must be from 1s to 1h")),
        }
    }
}
