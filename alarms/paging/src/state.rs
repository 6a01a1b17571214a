//! The state that the pager and its senders share.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::Serialize;
use tokio::sync::watch;
use weir_model::units::Timestamp;

use crate::{Alarms, Orders, Policy, Receiver, StoreError, store::Mirror};

pub(crate) struct SharedState {
    pub(crate) state: Mutex<State>,
    /// Wakes the senders.
    pub(crate) changed: watch::Sender<()>,
}

pub(crate) struct State {
    pub(crate) alarms: Alarms,
    pub(crate) slots: BTreeMap<String, Slot>,
    pub(crate) mirror: Option<Mirror>,
    pub(crate) is_closed: bool,
    pub(crate) folder: PathBuf,
    pub(crate) policy: Policy,
    pub(crate) orders: Orders,
    pub(crate) store_error: Option<String>,
}

/// One receiver's slot. It outlives the receiver, so that no name ever has two senders.
#[derive(Default)]
pub(crate) struct Slot {
    pub(crate) receiver: Option<Arc<Receiver>>,
    pub(crate) health: ReceiverHealth,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ReceiverHealth {
    pub delivered: u64,
    pub failures: u64,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
    pub queued: usize,
    pub oldest: Option<Timestamp>,
}

impl SharedState {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub(crate) fn save(&mut self) -> Result<(), StoreError> {
        let mirror = match &mut self.mirror {
            Some(mirror) => mirror,
            absent => absent.insert(Mirror::open(&self.folder, &mut self.alarms)?),
        };
        mirror.save(&self.alarms)
    }
}
