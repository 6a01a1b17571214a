//! The four loops on one fabric, and which of them goes first.

use weir_model::{fleet::Fleet, reading::Timestamp};

use crate::{
    Hands, Seen,
    balancing::BalancingLoop,
    brake::Brake,
    repair::RepairLoop,
    tuning::{Search, TuningLoop},
};

const MAKING_WAY: &str = "it made way for the brake";

pub struct Conductor {
    pub repair: RepairLoop,
    pub brake: Brake,
    pub balancing: BalancingLoop,
    /// Absent if its memory cannot be read.
    pub tuning: Option<TuningLoop>,
}

impl Conductor {
    /// For each poll. It gives a search when one is due.
    pub async fn step(&mut self, seen: Seen<'_>, hands: &Hands<'_, impl Fleet>) -> Option<Search> {
        if self.repair.step(seen, hands).await {
            self.balancing.follow_new_links(seen.snapshot.time);
        }
        self.brake.step(seen, hands).await;
        if self.brake.is_kept_waiting() {
            self.end_trials(MAKING_WAY, seen.snapshot.time, hands).await;
            return None;
        }
        self.balancing.step(seen, hands).await;
        self.tuning.as_mut()?.step(seen, hands).await
    }

    /// Undoes what stands only under leases, before the loops are dropped. Repairs stay, and are taken up again.
    pub async fn stop(&mut self, why: &str, now: Timestamp, hands: &Hands<'_, impl Fleet>) {
        self.end_trials(why, now, hands).await;
        self.brake.stop(why, now, hands).await;
    }

    async fn end_trials(&mut self, why: &str, now: Timestamp, hands: &Hands<'_, impl Fleet>) {
        self.balancing.stop(why, now, hands).await;
        if let Some(tuning) = &mut self.tuning {
            tuning.stop(why, now, hands).await;
        }
    }
}
