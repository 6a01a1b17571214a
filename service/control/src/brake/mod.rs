//! Caps the NICs whose congestion pauses a long link, so that the others get through. The caps are never
//! confirmed: they stand under leases, and end with them. `docs/long-haul.md` gives the rules.

mod caps;
mod steering;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use weir_model::{
    finding::Check,
    fleet::Fleet,
    load::PortLoad,
    meter::{Measure, Window},
    reading::{Snapshot, Timestamp},
    topology::{PortId, Topology},
    workload::Workload,
};
use weir_orchestrator::brake::{Diagnosis, troubled_links};

use self::{caps::Caps, steering::Braking};
use crate::{
    Hands, Mode, Outcome, Seen, Standing, State,
    hands::{Actor, BUSY},
    sight::{Sight, sent_by},
};

/// Its name in the journal.
pub const ACTOR: &str = "brake";
/// Trouble must last for so many polls, and each change of the caps is judged over as many.
const POLLS: usize = 3;
/// After so many brakes that did not help, it waits for the trouble to end.
const MOST_FAILURES: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub mode: Mode,
    /// After how long a device takes a cap off by itself.
    pub expiry: Duration,
    /// The lowest cap, as a share of its port's speed.
    pub floor: f64,
}

pub struct Brake {
    settings: Settings,
    sight: Sight,
    has_long_links: bool,
    /// The busy ports of sites that other servers watch.
    far_ports: Vec<PortLoad>,
    /// The polls since the trouble began, or since the caps last changed.
    window: Window,
    /// Calm polls in a row, while trouble is gathered.
    lull: usize,
    braking: Option<Braking>,
    /// With its plan's id, and when that expires.
    awaiting: Option<(String, Timestamp, Course)>,
    last_trouble: Timestamp,
    rests_until: Timestamp,
    failures: u32,
    standing: Standing,
}

/// What a diagnosis calls for.
struct Course {
    caps: Caps,
    reason: String,
    roots: Vec<(PortId, f64)>,
    victims: BTreeSet<PortId>,
    victims_sent: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mode: Mode::default(), expiry: Duration::from_mins(10), floor: 0.01 }
    }
}

impl Brake {
    pub fn new(settings: Settings, topology: Arc<Topology>, workload: Option<&Workload>) -> Self {
        let has_long_links = topology.links().any(|(_, link)| link.long_haul);
        Self {
            standing: Standing::new(
                settings.mode,
                if has_long_links { "" } else { "the topology has no long-haul link" },
            ),
            settings,
            sight: Sight::new(topology, workload),
            has_long_links,
            far_ports: Vec::new(),
            window: Window::default(),
            lull: 0,
            braking: None,
            awaiting: None,
            last_trouble: Timestamp::MIN,
            rests_until: Timestamp::MIN,
            failures: 0,
        }
    }

    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    /// Congestion may begin at these, which are in no snapshot.
    pub fn hear_of(&mut self, far_ports: Vec<PortLoad>) {
        self.far_ports = far_ports;
    }

    /// Whether it waits only for another loop's trial, which should make way.
    pub fn is_kept_waiting(&self) -> bool {
        self.awaiting.is_some() && self.standing.detail == BUSY
    }

    /// For each poll.
    pub async fn step(&mut self, seen: Seen<'_>, hands: &Hands<'_, impl Fleet>) {
        let (actor, now) = (Actor { hands, name: ACTOR }, seen.snapshot.time);
        if self.sight.should_tidy(now) {
            actor.undo_abandoned(now, &mut self.standing).await;
        }
        if self.settings.mode == Mode::Off || !self.has_long_links {
            return;
        }
        let mut poll = self.sight.meter.read(seen.snapshot);
        poll.fill_in(self.sight.whole.topology(), &self.far_ports);
        let is_troubled = !troubled_links(&self.sight.whole, &poll).is_empty();
        self.lull = if is_troubled { 0 } else { self.lull + 1 };
        match self.braking.take() {
            Some(braking) => self.steer(braking, (&poll, is_troubled), seen.snapshot, &actor).await,
            None if is_troubled => self.consider(&poll, seen, &actor).await,
            // Pauses come in waves, which may be longer than a poll.
            None if self.lull < POLLS => {}
            None => {
                (self.window, self.awaiting, self.standing.plan) = (Window::default(), None, None);
                self.failures =
                    if now >= self.last_trouble + self.settings.expiry { 0 } else { self.failures };
                self.standing.detail = "no long link is paused, or marks".to_owned();
            }
        }
        self.last_trouble = if is_troubled { now } else { self.last_trouble };
        self.standing.state = match (&self.braking, &self.awaiting) {
            (Some(_), _) => State::Braking,
            (_, Some(_)) => State::AwaitingLeave,
            _ => State::Watching,
        };
    }

    /// Takes the caps off, before the loop is dropped.
    pub async fn stop(&mut self, why: &str, now: Timestamp, hands: &Hands<'_, impl Fleet>) {
        if let Some(braking) = self.braking.take() {
            self.end(
                braking,
                Outcome::Released,
                why.to_owned(),
                now,
                &Actor { hands, name: ACTOR },
            )
            .await;
        }
    }

    async fn consider(&mut self, poll: &Window, seen: Seen<'_>, actor: &Actor<'_, impl Fleet>) {
        let now = seen.snapshot.time;
        self.awaiting.take_if(|(_, expires, _)| now >= *expires);
        if self.awaiting.is_none() && now >= self.rests_until && self.failures < MOST_FAILURES {
            self.window.add(poll);
            if self.window.polls >= POLLS
                && let Err(why) = self.plan(seen, actor)
            {
                self.standing.detail = why;
            }
        }
        let Some((id, expires, course)) = self.awaiting.take() else { return };
        let lock = match actor.has_leave(&id).and_then(|()| actor.begin_trial(&id)) {
            Ok(lock) => lock,
            Err(why) => {
                return (self.standing.detail, self.awaiting) = (why, Some((id, expires, course)));
            }
        };
        let lasts = expires.duration_since(now).unsigned_abs();
        let written = actor.try_out(&id, usize::MAX, lasts).await;
        self.standing.detail = format!("capping {}: {}", course.caps.describe(), course.reason);
        let braking = self.begin(course, (id, lock), now..expires);
        match written {
            Ok(()) => self.braking = Some(braking),
            Err(why) => self.end(braking, Outcome::NoVerdict, why, now, actor).await,
        }
    }

    fn plan(
        &mut self,
        Seen { snapshot, findings, .. }: Seen<'_>,
        actor: &Actor<'_, impl Fleet>,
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
            first.plan(&self.sight.whole, &course.reason, expires, actor.hands.policy.max_wave);
        let id = actor.propose(&plan)?;
        self.standing.plan = Some(id.clone());
        match (self.settings.mode, actor.hands.policy.objection(&plan)) {
            (Mode::Auto, None) => self.awaiting = Some((id, expires, course)),
            (mode, objection) => {
                let objection = objection
                    .filter(|_| mode == Mode::Auto)
                    .map_or(String::new(), |why| format!("; it is not applied: {why}"));
                self.standing.note(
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

    fn diagnose(&mut self, snapshot: &Snapshot, window: &Window) -> Result<Course, String> {
        let (network, flows) = self.sight.flows(snapshot, window);
        let diagnosis = Diagnosis::of(&network, window, &flows, &troubled_links(&network, window))?;
        let (caps, left_alone) = Caps::of(&diagnosis, &network, snapshot, self.settings.floor);
        self.standing.left_alone = left_alone;
        let Diagnosis { roots, mut victims, .. } = diagnosis;
        victims.retain(|&nic| window.mean(nic, Measure::Bits).is_some());
        let reason = format!(
            "congestion at {} holds up {} of the other NICs",
            network.topology().name_of(roots[0].0),
            victims.len()
        );
        match sent_by(window, &victims) {
            Some(victims_sent) if !caps.is_empty() && !victims.is_empty() => {
                Ok(Course { caps, reason, roots, victims, victims_sent })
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
        actor: &Actor<'_, impl Fleet>,
    ) {
        let why = actor.undo_because(&braking.id, why).await;
        self.standing.note(now, outcome, Some(&braking.id), why);
        (self.standing.plan, self.window) = (None, Window::default());
        if outcome != Outcome::Released {
            (self.failures, self.rests_until) = (self.failures + 1, now + self.settings.expiry / 2);
        }
    }
}
