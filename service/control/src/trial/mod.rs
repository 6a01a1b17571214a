//! One plan on trial: the guard's rulings, carried out under leases.

mod blocks;
mod guard;
mod stages;

use std::time::Duration;

use weir_model::{
    fleet::Fleet,
    reading::Timestamp,
    topology::{DeviceId, Topology},
};
use weir_rollout::{Lock, TrialOrder};
use weir_tuner::learn::{Window, check_health};

use self::{
    blocks::Blocks,
    guard::{Guard, Ruling},
    stages::Group,
};
pub(crate) use self::{guard::Criterion, stages::Staging};
use crate::{Seen, hands::Actor};

/// The share of a block that is left out after each write.
const SETTLING: f64 = 0.25;

pub(crate) struct Trial {
    pub(crate) id: String,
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
    _lock: Lock,
}

pub(crate) enum Ending {
    Kept(f64),
    Undone(String),
    NoVerdict(String),
}

impl Trial {
    pub(crate) fn new(
        id: String,
        staging: Staging,
        lock: Lock,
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

    /// For a plan that the journal has as on trial already.
    pub(crate) fn begun(self, now: Timestamp) -> Self {
        Self { made: Some((0, now)), ..self }
    }

    pub(crate) fn waves_made(&self) -> usize {
        self.made.map_or(0, |(waves, _)| waves)
    }

    /// Whether the device is in the canary, or in a later group that has had the new values.
    pub(crate) fn has_reached(&self, device: DeviceId) -> bool {
        let reached = &self.groups[..self.guard.groups_changed().max(1)];
        reached.iter().any(|group| group.devices.contains(&device))
    }

    pub(crate) fn place(&self) -> String {
        self.guard.place()
    }

    pub(crate) fn has_touched_devices(&self) -> bool {
        self.made.is_some()
    }

    /// Unless it was kept, the caller undoes the plan when it ends.
    pub(crate) async fn step(
        &mut self,
        topology: &Topology,
        (seen, poll): (Seen<'_>, &Window),
        actor: &Actor<'_, impl Fleet>,
    ) -> Option<Ending> {
        let now = seen.snapshot.time;
        if let Err(why) = self.check(seen, poll, actor) {
            return Some(Ending::NoVerdict(why));
        }
        if std::mem::take(&mut self.has_written) {
            self.blocks.begin_after(now + self.block.mul_f64(SETTLING));
        }
        let (made, leased_at) = self.made.unwrap_or((0, now));
        let ruling = self
            .blocks
            .add((topology, &self.groups), poll, seen.steps, now)
            .map(|block| self.guard.rule(block));
        let waves = match ruling.unwrap_or(Ruling::Hold(made)) {
            Ruling::Hold(waves) => waves,
            Ruling::Keep(gain) => {
                return Some(
                    actor
                        .confirm(&self.id)
                        .await
                        .map_or_else(Ending::NoVerdict, |()| Ending::Kept(gain)),
                );
            }
            Ruling::Undo(why) => return Some(Ending::Undone(why)),
            Ruling::NoVerdict(why) => return Some(Ending::NoVerdict(why)),
        };
        if waves == made && now < leased_at + self.lease / 2 {
            return None;
        }
        (self.made, self.has_written) = (Some((waves, now)), waves != made);
        actor
            .try_in_order(&self.id, &self.order, waves, self.lease)
            .await
            .err()
            .map(Ending::NoVerdict)
    }

    /// Whatever would make the next blocks mean nothing, or the next write wrong.
    fn check(
        &self,
        seen: Seen<'_>,
        poll: &Window,
        actor: &Actor<'_, impl Fleet>,
    ) -> Result<(), String> {
        actor.has_leave(&self.id)?;
        check_health(seen.findings).map_err(|refusal| refusal.to_string())?;
        let Some((_, leased_at)) = self.made else { return Ok(()) };
        if let Some(device) = poll.restarted.first() {
            return Err(format!("the counters of {device} started again"));
        }
        actor.check_trial(&self.id, seen.snapshot.time >= leased_at + self.lease)
    }
}
