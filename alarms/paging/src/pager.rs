//! The shell around [`Alarms`]: the disk, and a courier for each receiver.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::Serialize;
use tokio::sync::watch;
use tracing::{error, info};
use weir_model::{finding::Inspection, units::Timestamp};

use crate::{
    Alarm, Alarms, Event, Notice, Orders, Policy, Receiver, StoreError, Surroundings, courier,
    store::Mirror,
};

/// Its calls may wait for the disk. Its couriers stop when it is dropped.
pub struct Pager(Arc<Office>);

/// What the pager and its couriers share.
pub(crate) struct Office {
    state: Mutex<State>,
    /// Wakes the couriers.
    pub(crate) news: watch::Sender<()>,
}

pub(crate) struct State {
    pub(crate) alarms: Alarms,
    pub(crate) posts: BTreeMap<String, Post>,
    pub(crate) mirror: Option<Mirror>,
    pub(crate) is_closed: bool,
    folder: PathBuf,
    policy: Policy,
    orders: Orders,
    store_error: Option<String>,
}

/// One receiver's place. It outlives the receiver, so that no name ever has two couriers.
#[derive(Default)]
pub(crate) struct Post {
    pub(crate) receiver: Option<Arc<Receiver>>,
    pub(crate) health: ReceiverHealth,
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub receivers: BTreeMap<String, ReceiverHealth>,
    /// While there is one, alarms are still sent, and a restart would forget them.
    pub store_error: Option<String>,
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
            posts: BTreeMap::new(),
            mirror,
            is_closed: false,
            folder: folder.to_owned(),
            policy: Policy::default(),
            orders: Orders::default(),
            store_error: None,
        };
        let pager = Self(Arc::new(Office { state: state.into(), news: Default::default() }));
        pager.configure(policy, receivers);
        Ok(pager)
    }

    /// What is owed to a receiver stays with its name.
    pub fn configure(&self, policy: Policy, receivers: Vec<Receiver>) {
        self.change(|state| {
            state.policy = policy;
            state.alarms.keep_receivers(|name| receivers.iter().any(|kept| kept.name == name));
            state.posts.values_mut().for_each(|post| post.receiver = None);
            for receiver in receivers {
                let name = receiver.name.clone();
                let post = state.posts.entry(name.clone()).or_insert_with(|| {
                    tokio::spawn(courier::run(self.0.clone(), name));
                    Post::default()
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
        let in_use = state.posts.iter().filter(|(_, post)| post.receiver.is_some());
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

    /// Couriers see a change only once it has been saved, or could not be.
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
        self.0.news.send_replace(());
    }
}

impl Drop for Pager {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.is_closed, state.mirror) = (true, None);
        self.0.news.send_replace(());
    }
}

impl Office {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn save(&mut self) -> Result<(), StoreError> {
        let mirror = match &mut self.mirror {
            Some(mirror) => mirror,
            absent => absent.insert(Mirror::open(&self.folder, &mut self.alarms)?),
        };
        mirror.save(&self.alarms)
    }
}
