//! Any of the four loops, and how they make way for each other.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weir_model::units::Timestamp;

use crate::{
    LoopInput,
    balancing::BalancingLoop,
    brake::Brake,
    executor::Executor,
    repair::RepairLoop,
    status::LoopStatus,
    tuning::{Search, TuningLoop},
};

pub enum ControlLoop {
    Repair(Box<RepairLoop>),
    Brake(Box<Brake>),
    Balancing(Box<BalancingLoop>),
    Tuning(Box<TuningLoop>),
}

/// What the loops of one fabric tell each other.
#[derive(Default)]
pub struct LoopSignals {
    /// Repair has taken a link out or brought one back, and balancing has yet to plan for that.
    links_changed: AtomicBool,
    /// The brake waits for another loop's trial.
    brake_is_blocked: AtomicBool,
}

impl ControlLoop {
    /// Takes one poll. It gives a search when tuning needs one.
    pub async fn step(
        &mut self,
        input: LoopInput<'_>,
        signals: &LoopSignals,
        executor: &impl Executor,
    ) -> Option<Search> {
        let now = input.snapshot.time;
        match self {
            Self::Repair(repair) => {
                signals.links_changed.fetch_or(repair.step(input, executor).await, Relaxed);
            }
            Self::Brake(brake) => {
                brake.step(input, executor).await;
                signals.brake_is_blocked.store(brake.is_blocked(), Relaxed);
            }
            _ if signals.brake_is_blocked.load(Relaxed) => {
                self.stop("it made way for the brake", now, executor).await
            }
            Self::Balancing(balancing) => {
                if signals.links_changed.swap(false, Relaxed) {
                    balancing.follow_new_links(now);
                }
                balancing.step(input, executor).await;
            }
            Self::Tuning(tuning) => return tuning.step(input, executor).await,
        }
        None
    }

    /// Undoes what stands only under leases. Repairs stay, and are read back from the journal.
    pub async fn stop(&mut self, why: &str, now: Timestamp, executor: &impl Executor) {
        match self {
            Self::Repair(_) => {}
            Self::Brake(brake) => brake.stop(why, now, executor).await,
            Self::Balancing(balancing) => balancing.stop(why, now, executor).await,
            Self::Tuning(tuning) => tuning.stop(why, now, executor).await,
        }
    }

    pub fn status(&self) -> &LoopStatus {
        match self {
            Self::Repair(repair) => repair.status(),
            Self::Brake(brake) => brake.status(),
            Self::Balancing(balancing) => balancing.status(),
            Self::Tuning(tuning) => tuning.status(),
        }
    }
}
