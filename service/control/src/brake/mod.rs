//! Caps the NICs whose congestion pauses a long link, so that the others get through. The caps are never
//! confirmed: they stand under leases, and end with them. `docs/long-links.md` gives the rules.

mod caps;
mod steering;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use weir_model::{
    finding::Check,
    load::PortLoad,
    meter::{Measure, Window},
    reading::Snapshot,
    topology::{PortId, Topology},
    units::Timestamp,
    workload::Workload,
};
use weir_orchestrator::brake::{Diagnosis, troubled_links};

use self::{caps::Caps, steering::Braking};
use crate::{
    Actor, Executor, ExecutorError, LoopInput, LoopStatus, Mode, Outcome, State,
    view::{FabricView, sent_by},
};

/// Its name in the journal.
pub const ACTOR: &str = "brake";
/// Trouble must last for so many polls, and each change of the caps is judged over as many.
const POLLS: usize = 3;
/// After so many brakes that did not help, it waits for the trouble to end.
const MAX_FAILURES: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct BrakeConfig {
    pub mode: Mode,
    /// After how long a device takes a cap off by itself.
    pub expiry: Duration,
    /// The lowest cap, as a share of its port's speed.
    pub floor: f64,
}

pub struct Brake {
    settings: BrakeConfig,
    view: FabricView,
    has_long_links: bool,
    /// The busy ports of sites that other servers watch.
    far_ports: Vec<PortLoad>,
    /// The polls since the trouble began, or since the caps last changed.
    window: Window,
    /// Calm polls in a row, while trouble is gathered.
    lull: usize,
    braking: Option<Braking>,
    /// With its plan's id, and when that expires.
    awaiting: Option<(String, Timestamp, BrakePlan)>,
    is_behind_a_trial: bool,
    last_trouble: Timestamp,
    rests_until: Timestamp,
    failures: u32,
    status: LoopStatus,
}

/// What a diagnosis calls for.
struct BrakePlan {
    caps: Caps,
    reason: String,
    roots: Vec<(PortId, f64)>,
    victims: BTreeSet<PortId>,
    victims_sent: f64,
}

impl Default for BrakeConfig {
    fn default() -> Self {
        Self { mode: Mode::default(), expiry: Duration::from_mins(10), floor: 0.01 }
    }
}

impl Brake {
    pub fn new(
        settings: BrakeConfig,
        topology: Arc<Topology>,
        workload: Option<&Workload>,
    ) -> Self {
        let has_long_links = topology.links().any(|(_, link)| link.long_haul);
        Self {
            status: LoopStatus::new(
                settings.mode,
                if has_long_links { "" } else { "the topology has no long-haul link" },
            ),
            settings,
            view: FabricView::new(topology, workload),
            has_long_links,
            far_ports: Vec::new(),
            window: Window::default(),
            lull: 0,
            braking: None,
            awaiting: None,
            is_behind_a_trial: false,
            last_trouble: Timestamp::MIN,
            rests_until: Timestamp::MIN,
            failures: 0,
        }
    }

    pub fn status(&self) -> &LoopStatus {
        &self.status
    }

    /// Congestion may begin at these, which are in no snapshot.
    pub fn set_far_ports(&mut self, far_ports: Vec<PortLoad>) {
        self.far_ports = far_ports;
    }

    /// Whether it waits only for another loop's trial, which should make way.
    pub fn is_blocked(&self) -> bool {
        self.awaiting.is_some() && self.is_behind_a_trial
    }

    /// Takes one poll.
    pub async fn step(&mut self, input: LoopInput<'_>, executor: &impl Executor) {
        let (actor, now) = (Actor { executor, name: ACTOR }, input.snapshot.time);
        if self.view.is_cleanup_due(now) {
            actor.clean_up(now, &mut self.status).await;
        }
        if self.settings.mode == Mode::Off || !self.has_long_links {
            return;
        }
        let mut poll = self.view.meter.read(input.snapshot);
        poll.fill_in(self.view.whole.topology(), &self.far_ports);
        let is_troubled = !troubled_links(&self.view.whole, &poll).is_empty();
        self.lull = if is_troubled { 0 } else { self.lull + 1 };
        match self.braking.take() {
            Some(braking) => {
                self.steer(braking, (&poll, is_troubled), input.snapshot, &actor).await
            }
            None if is_troubled => self.consider(&poll, input, &actor).await,
            // Pauses come in waves, which may be longer than a poll.
            None if self.lull < POLLS => {}
            None => {
                (self.window, self.awaiting, self.status.plan) = (Window::default(), None, None);
                self.failures =
                    if now >= self.last_trouble + self.settings.expiry { 0 } else { self.failures };
                self.status.detail = "no long link is paused, or marks".to_owned();
            }
        }
        self.last_trouble = if is_troubled { now } else { self.last_trouble };
        self.status.state = match (&self.braking, &self.awaiting) {
            (Some(_), _) => State::Braking,
            (_, Some(_)) => State::AwaitingApproval,
            _ => State::Watching,
        };
    }

    /// Takes the caps off, before the loop is dropped.
    pub async fn stop(&mut self, why: &str, now: Timestamp, executor: &impl Executor) {
        if let Some(braking) = self.braking.take() {
            self.end(
                braking,
                Outcome::Released,
                why.to_owned(),
                now,
                &Actor { executor, name: ACTOR },
            )
            .await;
        }
    }

    async fn consider(
        &mut self,
        poll: &Window,
        input: LoopInput<'_>,
        actor: &Actor<'_, impl Executor>,
    ) {
        let now = input.snapshot.time;
        self.awaiting.take_if(|(_, expires, _)| now >= *expires);
        if self.awaiting.is_none() && now >= self.rests_until && self.failures < MAX_FAILURES {
            self.window.add(poll);
            if self.window.polls >= POLLS
                && let Err(why) = self.plan(input, actor)
            {
                self.status.detail = why;
            }
        }
        let Some((id, expires, course)) = self.awaiting.take() else { return };
        let lock = match actor
            .executor
            .check_permitted(&id)
            .and_then(|()| actor.executor.begin_trial(&id))
        {
            Ok(lock) => lock,
            Err(why) => {
                self.is_behind_a_trial = why == ExecutorError::TrialInProgress;
                self.status.detail = why.to_string();
                return self.awaiting = Some((id, expires, course));
            }
        };
        let lasts = expires.duration_since(now).unsigned_abs();
        let written = actor.try_out(&id, lasts).await;
        self.status.detail = format!("capping {}: {}", course.caps.describe(), course.reason);
        let braking = self.begin(course, (id, lock), now..expires);
        match written {
            Ok(()) => self.braking = Some(braking),
            Err(why) => self.end(braking, Outcome::NoVerdict, why.to_string(), now, actor).await,
        }
    }

    fn plan(
        &mut self,
        LoopInput { snapshot, findings, .. }: LoopInput<'_>,
        actor: &Actor<'_, impl Executor>,
    ) -> Result<(), String> {
        let (now, window) = (snapshot.time, std::mem::take(&mut self.window));
        if let Some(fault) = findings.iter().find(|finding| {
            matches!(finding.check, Check::PauseStorm | Check::Deadlock) && finding.until.is_none()
        }) {
            return Err(format!("no cap can mend this: {}", fault.summary));
        }
        let (course, expires) = (self.diagnose(snapshot, &window)?, now + self.settings.expiry);
        let first = if self.settings.mode == Mode::Auto {
            &self.drained(&course.caps)
        } else {
            &course.caps
        };
        let plan =
            first.plan(&self.view.whole, &course.reason, expires, actor.executor.policy().max_wave);
        let id = actor.propose(&plan)?;
        self.status.plan = Some(id.clone());
        match (self.settings.mode, actor.executor.policy().objection(&plan)) {
            (Mode::Auto, None) => self.awaiting = Some((id, expires, course)),
            (mode, objection) => {
                let objection = objection
                    .filter(|_| mode == Mode::Auto)
                    .map_or(String::new(), |why| format!("; it is not applied: {why}"));
                self.status.record(
                    now,
                    Outcome::Advised,
                    Some(&id),
                    format!("cap {}: {}{objection}", course.caps.describe(), course.reason),
                );
                (self.rests_until, self.failures) = (expires, self.failures + 1);
            }
        }
        Ok(())
    }

    fn diagnose(&mut self, snapshot: &Snapshot, window: &Window) -> Result<BrakePlan, String> {
        let (network, flows) = self.view.flows(snapshot, window);
        let diagnosis = Diagnosis::of(&network, window, &flows, &troubled_links(&network, window))?;
        let (caps, left_alone) = Caps::of(&diagnosis, &network, snapshot, self.settings.floor);
        self.status.left_alone = left_alone;
        let Diagnosis { roots, mut victims, .. } = diagnosis;
        victims.retain(|&nic| window.mean(nic, Measure::Bits).is_some());
        let reason = format!(
            "congestion at {} holds up {} of the other NICs",
            network.topology().name_of(roots[0].0),
            victims.len()
        );
        match sent_by(window, &victims) {
            Some(victims_sent) if !caps.is_empty() && !victims.is_empty() => {
                Ok(BrakePlan { caps, reason, roots, victims, victims_sent })
            }
            _ => Err(format!("{reason}, and no culprit can be capped")),
        }
    }

    async fn end(
        &mut self,
        braking: Braking,
        outcome: Outcome,
        why: String,
        now: Timestamp,
        actor: &Actor<'_, impl Executor>,
    ) {
        let why = actor.undo_because(&braking.id, why).await;
        self.status.record(now, outcome, Some(&braking.id), why);
        (self.status.plan, self.window) = (None, Window::default());
        if outcome != Outcome::Released {
            (self.failures, self.rests_until) = (self.failures + 1, now + self.settings.expiry / 2);
        }
    }
}
