//! Between trials: finishing the undoing of the loop's own plans, and mending drift.

use std::{collections::HashMap, time::Duration};

use weir_model::{hostlist::compress, reading::Snapshot, units::Timestamp};
use weir_tuner::learn::Window;

use super::{TuningConfig, drift::mending};
use crate::{Actor, Executor, LoopStatus, Mode, Outcome};

/// For how long after its restart a device's lost settings are put down to that.
const RESTART_EXPLAINS: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(super) struct Upkeep {
    done_at: Option<Timestamp>,
    restarted: HashMap<String, Timestamp>,
}

impl Upkeep {
    pub(super) fn notice(&mut self, poll: &Window, now: Timestamp) {
        self.restarted.extend(poll.restarted.iter().map(|device| (device.clone(), now)));
        self.restarted.retain(|_, &mut at| now < at + RESTART_EXPLAINS);
    }

    /// Does the upkeep, once a block.
    pub(super) async fn step(
        &mut self,
        settings: &TuningConfig,
        snapshot: &Snapshot,
        actor: &Actor<'_, impl Executor>,
        status: &mut LoopStatus,
    ) {
        let now = snapshot.time;
        if self.done_at.is_some_and(|done| now < done + settings.block) {
            return;
        }
        self.done_at = Some(now);
        actor.clean_up(now, status).await;
        if settings.mode == Mode::Auto
            && let Err(why) = self.mend(settings.lease, snapshot, actor, status).await
        {
            status.detail = format!("what a restart lost is not mended: {why}");
        }
    }

    async fn mend(
        &mut self,
        lease: Duration,
        snapshot: &Snapshot,
        actor: &Actor<'_, impl Executor>,
        status: &mut LoopStatus,
    ) -> Result<(), String> {
        let devices = snapshot.readings.iter().map(|reading| &*reading.device);
        let restarted: HashMap<_, _> = devices
            .filter(|device| device.undoes_itself && self.restarted.contains_key(&device.name))
            .map(|device| (device.name.as_str(), device))
            .collect();
        if restarted.is_empty() {
            return Ok(());
        }
        let plan = mending(&actor.executor.changes_in_force()?, &restarted);
        let names: Vec<&String> = plan.waves().iter().map(|wave| &wave[0].target.device).collect();
        if !names.is_empty() {
            let id = actor.propose(&plan)?;
            actor.apply(&id, lease).await?;
            self.restarted.retain(|device, _| !names.contains(&device));
            status.record(
                snapshot.time,
                Outcome::Mended,
                Some(&id),
                format!("{} lost settings at a restart", compress(&names)),
            );
        }
        Ok(())
    }
}
