//! Caps that are in force: draining, judging, tightening and releasing them.

use std::ops::Range;

use weir_model::{
    meter::{Measure, Window},
    reading::Snapshot,
    units::Timestamp,
};
use weir_orchestrator::brake::{FILL, troubled_links};

use super::{Brake, BrakePlan, Caps, POLLS};
use crate::{Actor, Executor, Outcome, TrialLock, view::sent_by};

/// Pauses on a long link keep themselves going until its queues are empty, so caps begin at this share
/// of the fair level, for so many polls.
const DRAINING: (f64, usize) = (0.5, 2);
/// The victims must send so many times what they did.
const RECOVERY: f64 = 1.05;
/// Pauses can go on and harm nobody. They do while the victims send less than this share of their best.
const UNHARMED: f64 = 0.95;
/// Caps are released in these steps, each a multiple of the last, and then taken off.
const RELEASE: [f64; 3] = [1.25, 1.25, 1.25];
/// The share of its expiry after which a cap's release begins.
const HELD_FOR: f64 = 0.75;
/// A root has room below this share of its capacity, and a culprit is busy or idle at these of its cap.
const ROOMY: f64 = 0.9;
const BUSY_CULPRIT: f64 = 0.9;
const IDLE_CULPRIT: f64 = 0.1;
const MAX_TIGHTENINGS: u32 = 3;

pub(super) struct Braking {
    course: BrakePlan,
    pub(super) id: String,
    lock: Box<dyn TrialLock>,
    expires: Timestamp,
    releases_at: Timestamp,
    polls_since_write: usize,
    /// While the queues drain: the caps that follow.
    after_draining: Option<Caps>,
    has_helped: bool,
    /// The most that the victims have sent in a poll.
    victims_best: f64,
    /// The caps before they were last raised, to go back to if the trouble returns.
    fallback: Option<Caps>,
    may_raise: bool,
    released_steps: usize,
    tightenings: u32,
}

enum Move {
    Hold,
    Change(Caps),
    /// Drain the queues first.
    Clamp(Caps),
    End(Outcome, String),
}

impl Braking {
    fn victims_suffer(&self, window: &Window) -> bool {
        sent_by(window, &self.course.victims).is_none_or(|sent| sent < UNHARMED * self.victims_best)
    }
}

impl Brake {
    /// Begins steering for a plan of the drained caps, whose leases last for `leased`.
    pub(super) fn begin(
        &self,
        mut course: BrakePlan,
        (id, lock): (String, Box<dyn TrialLock>),
        leased: Range<Timestamp>,
    ) -> Braking {
        let drained = self.drained(&course.caps);
        Braking {
            after_draining: Some(std::mem::replace(&mut course.caps, drained)),
            course,
            id,
            lock,
            expires: leased.end,
            releases_at: leased.start + leased.end.duration_since(leased.start).mul_f64(HELD_FOR),
            polls_since_write: 0,
            has_helped: false,
            victims_best: 0.0,
            fallback: None,
            may_raise: true,
            released_steps: 0,
            tightenings: 0,
        }
    }

    pub(super) fn drained(&self, caps: &Caps) -> Caps {
        caps.scaled(&self.view.whole, |_| DRAINING.0, self.settings.floor)
    }

    pub(super) async fn steer(
        &mut self,
        mut braking: Braking,
        (poll, is_troubled): (&Window, bool),
        snapshot: &Snapshot,
        actor: &Actor<'_, impl Executor>,
    ) {
        let now = snapshot.time;
        braking.polls_since_write += 1;
        // The poll that spans a write is left out.
        if braking.polls_since_write > 1 {
            self.window.add(poll);
            braking.victims_best =
                braking.victims_best.max(sent_by(poll, &braking.course.victims).unwrap_or(0.0));
        }
        let next = match actor.check_trial(&braking.id, now >= braking.expires) {
            Err(why) => Move::End(Outcome::NoVerdict, why),
            Ok(()) if braking.after_draining.is_some() => braking
                .after_draining
                .take_if(|_| braking.polls_since_write >= DRAINING.1)
                .map_or(Move::Hold, Move::Change),
            Ok(())
                if is_troubled
                    && braking.victims_suffer(poll)
                    && let Some(caps) = braking.fallback.take() =>
            {
                let was_releasing = std::mem::take(&mut braking.released_steps) > 0;
                (braking.may_raise, braking.releases_at) =
                    (was_releasing, now + self.settings.expiry.mul_f64(HELD_FOR));
                Move::Clamp(caps)
            }
            Ok(()) if self.window.polls < POLLS => Move::Hold,
            Ok(()) => self.judge(&mut braking, snapshot),
        };
        let caps = match next {
            Move::End(outcome, why) => return self.end(braking, outcome, why, now, actor).await,
            Move::Hold => None,
            Move::Change(caps) => Some(caps),
            Move::Clamp(caps) => Some(self.drained(braking.after_draining.insert(caps))),
        };
        if let Some(caps) = caps.filter(|caps| *caps != braking.course.caps) {
            if caps.is_empty() {
                return self
                    .end(
                        braking,
                        Outcome::Released,
                        "the link is calm without the caps".to_owned(),
                        now,
                        actor,
                    )
                    .await;
            } else if let Err(why) = self.change(&mut braking, caps, now, actor).await {
                return self.end(braking, Outcome::NoVerdict, why, now, actor).await;
            }
        }
        self.braking = Some(braking);
    }

    fn judge(&mut self, braking: &mut Braking, snapshot: &Snapshot) -> Move {
        let (window, BrakePlan { caps, roots, victims, victims_sent, .. }) =
            (std::mem::take(&mut self.window), &braking.course);
        if !std::mem::replace(&mut braking.has_helped, true) {
            let Some(gain) = sent_by(&window, victims).map(|sent| sent / victims_sent) else {
                return Move::End(
                    Outcome::NoVerdict,
                    "some of the victims were not read".to_owned(),
                );
            };
            let news =
                format!("with {}, the victims send {gain:.2} times what they did", caps.describe());
            if gain.is_nan() || gain < RECOVERY {
                return Move::End(Outcome::Undone, news);
            }
            self.failures = 0;
            self.status.record(snapshot.time, Outcome::Kept, Some(&braking.id), news);
        }
        let is_due =
            snapshot.time >= braking.releases_at || caps.highest_use(&window) < IDLE_CULPRIT;
        let loads = roots.iter().map(|&(root, capacity)| {
            window.mean(root, Measure::Bits).map_or(1.0, |bits| bits / capacity)
        });
        let (load, network) = (loads.fold(0.0, f64::max), &self.view.whole);
        if !troubled_links(network, &window).is_empty() && braking.victims_suffer(&window) {
            braking.tightenings += 1;
            return match self.diagnose(snapshot, &window) {
                _ if is_due => Move::End(
                    Outcome::Released,
                    "the caps have expired, and the link is still not calm".to_owned(),
                ),
                Ok(later) if braking.tightenings <= MAX_TIGHTENINGS => {
                    Move::Clamp(caps.tightened(later.caps))
                }
                _ => Move::Hold,
            };
        }
        if is_due || braking.released_steps > 0 {
            braking.fallback.get_or_insert_with(|| caps.clone());
            braking.released_steps += 1;
            return Move::Change(
                RELEASE
                    .get(braking.released_steps - 1)
                    .map_or_else(Caps::default, |&step| caps.scaled(network, |_| step, 0.0)),
            );
        }
        braking.fallback = (braking.may_raise && load < ROOMY).then(|| caps.clone());
        let step = |port| {
            if caps.use_of(port, &window) >= BUSY_CULPRIT {
                (FILL / load).min(RELEASE[0])
            } else {
                1.0
            }
        };
        braking
            .fallback
            .as_ref()
            .map_or(Move::Hold, |caps| Move::Change(caps.scaled(network, step, 0.0)))
    }

    async fn change(
        &mut self,
        braking: &mut Braking,
        caps: Caps,
        now: Timestamp,
        actor: &Actor<'_, impl Executor>,
    ) -> Result<(), String> {
        let plan = caps.plan(
            &self.view.whole,
            &braking.course.reason,
            now + self.settings.expiry,
            actor.executor.policy().max_wave,
        );
        let id = actor.propose(&plan)?;
        actor.executor.check_permitted(&id)?;
        let earlier = std::mem::replace(&mut braking.id, id.clone());
        if let Err(why) =
            actor.replace((&earlier, &mut *braking.lock), &id, self.settings.expiry).await
        {
            return Err(actor.undo_because(&earlier, why).await);
        }
        (self.status.detail, self.status.plan) =
            (format!("capping {}: {}", caps.describe(), braking.course.reason), Some(id));
        (braking.course.caps, braking.expires, braking.polls_since_write, self.window) =
            (caps, now + self.settings.expiry, 0, Window::default());
        Ok(())
    }
}
