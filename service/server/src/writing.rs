//! Applying, trying and rolling back. The command line and the API both come here.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Interval, MissedTickBehavior, interval, timeout},
};
use weir_control::{
    Hands,
    applying::{Observation, Observer, Rollout},
};
use weir_inspection::{Inspector, report::Waivers};
use weir_model::{
    finding::Finding,
    fleet::{Fleet, Unreached},
    reading::{Silent, Timestamp},
    selection::Selection,
    units::Nanos,
};
use weir_rollout::{Journal, Measurement, Problem, Unwatched, Verdict, Writer};

use crate::{Access, Config, Drivers, Endpoint, Failure, Member, Pace, operations::Progress};

const USUAL_WINDOW: Duration = Duration::from_secs(10);
const POLLS_IN_A_WINDOW: u32 = 10;
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// A rollback goes ahead unmeasured if a poll takes longer.
const ROLLBACK_POLL_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Apply,
    Trial,
    RollBack,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriteOptions {
    /// Only writes and reads back.
    pub no_watch: bool,
    /// The shortest measurement.
    #[serde(rename = "watch_ns", skip_serializing_if = "Option::is_none")]
    pub watch: Option<Nanos>,
    /// Applies in spite of critical findings.
    pub force: bool,
    pub skip_conflicts: bool,
    /// Of the API: the answer is lines of JSON, each a [`Note`] but for the last.
    pub progress: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub progress: String,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub plan: Progress,
    pub result: Verdict,
    pub problems: Vec<Problem>,
    /// The servers of other sites that could not say whether they were changing too.
    #[serde(default)]
    pub unreached: Vec<Unreached>,
    /// What was wrong with the fabric, if that undid the plan.
    #[serde(default)]
    pub undone_because: Option<String>,
    /// What this order measured.
    #[serde(default)]
    pub measurement: Option<Measurement>,
}

pub struct WriteRequest<'a> {
    pub id: &'a str,
    pub order: Order,
    pub options: WriteOptions,
    pub actor: &'a str,
    pub progress: &'a dyn Fn(&str),
    /// Once it is true, a plan that is being applied or tried is undone. A rollback that has begun goes on.
    pub stop: watch::Receiver<bool>,
}

impl WriteRequest<'_> {
    /// In this process, which polls the devices itself.
    pub async fn run(&self, config: &Config) -> Result<Outcome, Failure> {
        let observe = |window| Poller::new(config, window, self.progress, self.stop.clone());
        Box::pin(self.run_with(config, std::convert::identity, observe)).await
    }

    /// `connect` adds whatever reaches devices that the configuration alone does not. `observe` is given the window.
    pub(crate) async fn run_with<O: Observer>(
        &self,
        config: &Config,
        connect: impl Fn(Drivers) -> Drivers,
        observe: impl FnOnce(Duration) -> Result<O, Failure>,
    ) -> Result<Outcome, Failure> {
        let &Self { id, order, options, actor, progress, .. } = self;
        let (window, policy) = (self.window(config)?, config.write_policy()?);
        let mut journal = Journal::open(&config.state_dir)?;
        let (plan, measured) = (journal.entry(id)?.plan, journal.measurements(id)?.len());
        config.check_saving(&plan)?;
        let fleet = &connect(config.drivers_for(&plan, Access::Write)?);
        // What repairs or brakes is meant for a fabric with faults, and to lower throughput.
        let observer = match (!options.no_watch && plan.takes_turns()).then(|| observe(window)) {
            Some(Err(failure)) if order == Order::RollBack => {
                progress(&format!("nothing is measured: {}", failure.message));
                None
            }
            observer => observer.transpose()?,
        };
        let rollout = Rollout {
            hands: Hands { state_dir: &config.state_dir, fleet, policy },
            id,
            actor,
            topology: config.topology.clone().map(Arc::new),
            window,
            force: options.force,
        };
        let writer = |journal| Writer::new(journal, fleet, id, policy, actor);
        let report = match (order, observer) {
            (Order::Apply, Some(mut observer)) => rollout.apply(&mut observer).await?,
            (Order::Trial, Some(mut observer)) => {
                rollout.trial(config.tuning.lease, &mut observer).await?
            }
            (Order::RollBack, Some(observer)) => {
                rollout.roll_back(options.skip_conflicts, &mut WithTimeout(observer)).await?
            }
            (Order::Apply, None) => {
                let mut monitor = Unwatched { progress, is_interrupted: || *self.stop.borrow() };
                writer(&mut journal)?.apply_monitored(&mut monitor).await?
            }
            (Order::RollBack, None) => {
                writer(&mut journal)?.roll_back(options.skip_conflicts).await?
            }
            (Order::Trial, None) => {
                return Err(Failure::usage(
                    "a trial watches the fabric, and is for knobs, curves and routes",
                ));
            }
        };
        let plan = Progress::new(report.entry, &journal)?;
        Ok(Outcome {
            measurement: plan.measurements.get(measured).cloned(),
            plan,
            result: report.verdict,
            problems: report.problems,
            unreached: report.unreached,
            undone_because: report.undone_because,
        })
    }

    fn window(&self, config: &Config) -> Result<Duration, Failure> {
        match self.options.watch {
            None if self.order == Order::Trial => Ok(config.tuning.block),
            None => Ok(USUAL_WINDOW),
            Some(given) if (Nanos::seconds(1)..=Nanos::seconds(3600)).contains(&given) => {
                Ok(given.into())
            }
            Some(_) => Err(Failure::usage("--watch must be from 1s to 1h")),
        }
    }
}

/// Polls and inspects the devices that this process can reach.
struct Poller<'a> {
    config: &'a Config,
    members: Vec<Member>,
    drivers: Drivers,
    /// Those of the first poll, which are not asked again: each would hold up every poll.
    silent: Option<Vec<Silent>>,
    inspector: Inspector,
    waivers: Waivers,
    clock: Interval,
    progress: &'a dyn Fn(&str),
    stop: watch::Receiver<bool>,
}

impl<'a> Poller<'a> {
    fn new(
        config: &'a Config,
        window: Duration,
        progress: &'a dyn Fn(&str),
        stop: watch::Receiver<bool>,
    ) -> Result<Self, Failure> {
        let unwatchable =
            |error| Failure::usage(format!("{error}; without that, only --no-watch can write"));
        let mut members =
            config.members(&Selection::default(), Access::Read).map_err(unwatchable)?;
        // Agents report to a server, and a server may have the sockets of the taps.
        members
            .retain(|member| !matches!(member.endpoint, Endpoint::Agent { .. } | Endpoint::Tap(_)));
        let mut clock = interval((window / POLLS_IN_A_WINDOW).min(LONGEST_INTERVAL));
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            config,
            drivers: Drivers::new(
                members.clone(),
                &config.profiles,
                Pace::of_server(clock.period()),
            )?,
            members,
            silent: None,
            inspector: Inspector::new(config.expected()?),
            waivers: config.waivers()?,
            clock,
            progress,
            stop,
        })
    }
}

impl Observer for Poller<'_> {
    async fn next(&mut self) -> Option<Observation> {
        let poll = async {
            self.clock.tick().await;
            self.drivers.poll().await
        };
        let mut snapshot = tokio::select! {
            biased;
            Ok(_) = self.stop.wait_for(|&is_stopping| is_stopping) => return None,
            snapshot = poll => snapshot,
        };
        match &self.silent {
            Some(silent) => snapshot.silent.extend_from_slice(silent),
            None if snapshot.silent.is_empty() => self.silent = Some(Vec::new()),
            None => {
                self.members.retain(|member| snapshot.reading(&member.name).is_some());
                let pace = Pace::of_server(self.clock.period());
                self.drivers =
                    Drivers::new(self.members.clone(), &self.config.profiles, pace).ok()?;
                self.silent = Some(snapshot.silent.clone());
            }
        }
        let findings = unwaived(&self.inspector.inspect(&snapshot).findings, &self.waivers);
        Some(Observation { snapshot, findings, steps: Vec::new(), cluster: None })
    }

    fn is_interrupted(&self) -> bool {
        *self.stop.borrow()
    }

    fn report(&mut self, progress: &str) {
        (self.progress)(progress);
    }
}

struct WithTimeout<O>(O);

impl<O: Observer> Observer for WithTimeout<O> {
    async fn next(&mut self) -> Option<Observation> {
        timeout(ROLLBACK_POLL_TIMEOUT, self.0.next()).await.ok()?
    }

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }

    fn report(&mut self, progress: &str) {
        self.0.report(progress);
    }
}

pub(crate) fn unwaived(findings: &[Finding], waivers: &Waivers) -> Vec<Finding> {
    let covered = findings.iter().zip(waivers.covering(findings.iter(), Timestamp::now()));
    covered.filter(|(_, waiver)| waiver.is_none()).map(|(finding, _)| finding.clone()).collect()
}
