//! The shell around [`Alarms`]: the disk, and a sender for each receiver.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use serde::Serialize;
use tracing::{error, info};
use weir_model::{finding::Inspection, units::Timestamp};

use crate::{
    Alarm, Alarms, Event, Notice, Orders, Policy, Receiver, ReceiverHealth, StoreError,
    Surroundings, sender,
    state::{SharedState, Slot, State},
    store::Mirror,
};

/// Its calls may wait for the disk. Its senders stop when it is dropped.
pub struct Pager(Arc<SharedState>);

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub receivers: BTreeMap<String, ReceiverHealth>,
    /// While there is one, alarms are still sent, and a restart would forget them.
    pub store_error: Option<String>,
}

impl Pager {
    /// A store that cannot be written is logged and done without. Call it within a tokio runtime.
    pub fn start(
        folder: &Path,
        policy: Policy,
        receivers: Vec<Receiver>,
    ) -> Result<Self, StoreError> {
        let mut alarms = Alarms::default();
        let mirror = match Mirror::open(folder, &mut alarms) {
            Err(error @ (StoreError::Newer { .. } | StoreError::Taken(_))) => return Err(error),
            opened => opened.ok(),
        };
        let state = State {
            alarms,
            slots: BTreeMap::new(),
            mirror,
            is_closed: false,
            folder: folder.to_owned(),
            policy: Policy::default(),
            orders: Orders::default(),
            store_error: None,
        };
        let pager =
            Self(Arc::new(SharedState { state: state.into(), changed: Default::default() }));
        pager.configure(policy, receivers);
        Ok(pager)
    }

    /// What is owed to a receiver stays with its name.
    pub fn configure(&self, policy: Policy, receivers: Vec<Receiver>) {
        self.change(|state| {
            state.policy = policy;
            state.alarms.keep_receivers(|name| receivers.iter().any(|kept| kept.name == name));
            state.slots.values_mut().for_each(|post| post.receiver = None);
            for receiver in receivers {
                let name = receiver.name.clone();
                let post = state.slots.entry(name.clone()).or_insert_with(|| {
                    tokio::spawn(sender::run(self.0.clone(), name));
                    Slot::default()
                });
                post.receiver = Some(receiver.into());
            }
        });
    }

    pub fn observe(
        &self,
        inspection: &Inspection,
        surroundings: &Surroundings<'_>,
        now: Timestamp,
    ) {
        self.change(|State { alarms, mirror, policy, orders, .. }| {
            // If they cannot be read, the last that could be stay in force.
            if let Some(read) = mirror.as_ref().and_then(|mirror| mirror.store.orders(now).ok()) {
                *orders = read;
            }
            alarms.observe(inspection, surroundings, policy, orders, now);
        });
    }

    pub fn send(&self, notice: &Notice, receivers: &[String], now: Timestamp) {
        self.change(|state| {
            for receiver in receivers {
                state.alarms.outbox.push(receiver, Event::Notice(notice.clone()), now);
            }
        });
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        self.0.state().alarms.open().cloned().collect()
    }

    pub fn health(&self) -> Health {
        let state = self.0.state();
        let in_use = state.slots.iter().filter(|(_, post)| post.receiver.is_some());
        let mut receivers: BTreeMap<_, _> =
            in_use.map(|(name, post)| (name.clone(), post.health.clone())).collect();
        for (name, message) in state.alarms.outbox.all() {
            if let Some(health) = receivers.get_mut(name) {
                health.queued += 1;
                health.oldest = Some(health.oldest.unwrap_or(message.time).min(message.time));
            }
        }
        Health { receivers, store_error: state.store_error.clone() }
    }

    /// Senders see a change only once it has been saved, or could not be.
    fn change(&self, work: impl FnOnce(&mut State)) {
        let mut state = self.0.state();
        work(&mut state);
        let folder = state.folder.clone();
        let error = state.save().err().map(|error| format!("{}: {error}", folder.display()));
        match (&state.store_error, &error) {
            (None, Some(error)) => {
                error!("{error}: alarms are still sent, and a restart would forget them")
            }
            (Some(_), None) => info!("alarms are saved again"),
            _ => {}
        }
        state.store_error = error;
        self.0.changed.send_replace(());
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.is_closed, state.mirror) = (true, None);
        self.0.changed.send_replace(());
    }
}
