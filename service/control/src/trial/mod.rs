//! One plan on trial: the guard's rulings, carried out under leases.

mod blocks;
mod guard;
mod stages;

use std::time::Duration;

use weir_model::{
    topology::{DeviceId, Topology},
    units::Timestamp,
};
use weir_rollout::TrialOrder;
use weir_tuner::learn::{Window, check_health};

pub use self::stages::{Criterion, Staging};
use self::{
    blocks::Blocks,
    guard::{Guard, Ruling},
    stages::Group,
};
use crate::{Action, Actor, Executor, LoopInput, TrialLock};

/// The share of a block that is left out after each write.
const SETTLING: f64 = 0.25;

pub struct Trial {
    pub id: String,
    order: TrialOrder,
    block: Duration,
    lease: Duration,
    groups: Vec<Group>,
    guard: Guard,
    blocks: Blocks,
    /// How many waves are made, and since when their leases run. Absent until the first write.
    made: Option<(usize, Timestamp)>,
    /// A write has ended since the last poll, at a time that only the next can tell.
    has_written: bool,
    _lock: Box<dyn TrialLock>,
}

pub enum Ending {
    Kept(f64),
    Undone(String),
    NoVerdict(String),
}

impl Trial {
    pub fn new(
        id: String,
        staging: Staging,
        lock: Box<dyn TrialLock>,
        [block, lease]: [Duration; 2],
        now: Timestamp,
    ) -> Self {
        let (guard, blocks) = (Guard::new(&staging), Blocks::new(block, now));
        Self {
            id,
            order: staging.order,
            block,
            lease,
            groups: staging.groups,
            guard,
            blocks,
            made: None,
            has_written: false,
            _lock: lock,
        }
    }

    /// Resumes the trial of a plan that the journal has as on trial already.
    pub fn begun(self, now: Timestamp) -> Self {
        Self { made: Some((0, now)), ..self }
    }

    pub fn waves_made(&self) -> usize {
        self.made.map_or(0, |(waves, _)| waves)
    }

    /// Whether the device is in the canary, or in a later group that has had the new values.
    pub fn has_reached(&self, device: DeviceId) -> bool {
        let reached = &self.groups[..self.guard.groups_changed().max(1)];
        reached.iter().any(|group| group.devices.contains(&device))
    }

    pub fn place(&self) -> String {
        self.guard.place()
    }

    pub fn has_touched_devices(&self) -> bool {
        self.made.is_some()
    }

    /// Takes one poll. Unless it was kept, the caller undoes the plan when it ends.
    pub async fn step(
        &mut self,
        topology: &Topology,
        (input, poll): (LoopInput<'_>, &Window),
        actor: &Actor<'_, impl Executor>,
    ) -> Option<Ending> {
        let now = input.snapshot.time;
        if let Err(why) = self.check(input, poll, actor) {
            return Some(Ending::NoVerdict(why));
        }
        if std::mem::take(&mut self.has_written) {
            self.blocks.begin_after(now + self.block.mul_f64(SETTLING));
        }
        let (made, leased_at) = self.made.unwrap_or((0, now));
        let ruling = self
            .blocks
            .add((topology, &self.groups), poll, input.steps, now)
            .map(|block| self.guard.rule(block));
        let waves = match ruling.unwrap_or(Ruling::Hold(made)) {
            Ruling::Hold(waves) => waves,
            Ruling::Keep(gain) => {
                return Some(actor.execute(&self.id, Action::Confirm).await.map_or_else(
                    |why| Ending::NoVerdict(why.to_string()),
                    |()| Ending::Kept(gain),
                ));
            }
            Ruling::Undo(why) => return Some(Ending::Undone(why)),
            Ruling::NoVerdict(why) => return Some(Ending::NoVerdict(why)),
        };
        if waves == made && now < leased_at + self.lease / 2 {
            return None;
        }
        (self.made, self.has_written) = (Some((waves, now)), waves != made);
        actor
            .execute(&self.id, Action::Try { order: Some(&self.order), waves, lease: self.lease })
            .await
            .err()
            .map(|why| Ending::NoVerdict(why.to_string()))
    }

    /// Whatever would make the next blocks mean nothing, or the next write wrong.
    fn check(
        &self,
        input: LoopInput<'_>,
        poll: &Window,
        actor: &Actor<'_, impl Executor>,
    ) -> Result<(), String> {
        actor.executor.check_permitted(&self.id)?;
        check_health(input.findings).map_err(|refusal| refusal.to_string())?;
        let Some((_, leased_at)) = self.made else { return Ok(()) };
        if let Some(device) = poll.restarted.first() {
            return Err(format!("the counters of {device} started again"));
        }
        actor.check_trial(&self.id, input.snapshot.time >= leased_at + self.lease)
    }
}
