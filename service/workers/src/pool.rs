//! The server's view of the leases. The living workers alone decide who has a device, so nothing is handed over.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak},
    time::Duration,
};

use async_nats::{
    Request,
    connection::State,
    jetstream::kv::{Entry, Operation},
};
use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::{
    Access, Nats, NatsError, PoolName, Trouble,
    leases::{KEPT_FOR, Lease, bucket},
};

const MAX_WORKERS: usize = 1024;
/// A little more than a driver waits for a device.
const MAX_POLL: Duration = Duration::from_secs(90);
/// A watch that has been silent for so long may have died with its NATS, and is opened again.
const SILENCE: Duration = Duration::from_secs(4);
/// A server that has just started waits so long for workers, in place of connecting to every switch itself.
const STARTUP_WAIT: Duration = Duration::from_millis(500);

pub struct Pool {
    name: PoolName,
    nats: OnceLock<Nats>,
    /// When each worker's lease lapses.
    leases: Mutex<BTreeMap<String, Instant>>,
    began: Instant,
}

impl Pool {
    /// It has no workers until NATS answers, however long that takes.
    pub fn watch(access: Access, name: PoolName) -> Arc<Self> {
        let pool = Arc::new(Self::new(name));
        tokio::spawn(keep_watching(Arc::downgrade(&pool), access));
        pool
    }

    fn new(name: PoolName) -> Self {
        Self { name, nats: OnceLock::new(), leases: Mutex::default(), began: Instant::now() }
    }

    /// The connection to NATS, while it is up.
    pub fn nats(&self) -> Option<Nats> {
        self.connected().cloned()
    }

    pub fn workers(&self) -> Vec<String> {
        let (mut leases, now) = (self.leases(), Instant::now());
        for (worker, _) in leases.extract_if(.., |_, lapses| *lapses <= now) {
            warn!("worker {worker} is silent, and its switches go to others");
        }
        leases.keys().cloned().collect()
    }

    /// The workers that may poll a device, best first, by rendezvous hashing: when a worker comes or goes, only its own
    /// share moves.
    pub async fn workers_for(&self, device: &str) -> Vec<String> {
        sleep_until(self.began + STARTUP_WAIT).await;
        let mut workers = self.workers();
        workers.sort_by_cached_key(|worker| {
            let mut hasher = DefaultHasher::new();
            (worker, device).hash(&mut hasher);
            hasher.finish()
        });
        workers
    }

    /// Returns `None` if it is gone or its lease lapses meanwhile. A poll that is late is worthless, so none is queued.
    pub async fn ask<A: DeserializeOwned>(
        &self,
        worker: &str,
        request: &impl Serialize,
    ) -> Result<Option<A>, NatsError> {
        let Some(nats) = self.connected() else { return Ok(None) };
        let payload = serde_json::to_vec(request).map_err(|error| error.to_string())?;
        let request = Request::new().payload(payload.into()).timeout(Some(MAX_POLL));
        let reply = tokio::select! {
            biased;
            reply = nats.client.send_request(self.name.subject(worker), request) => reply,
            () = self.loss_of(worker) => return Ok(None),
        };
        match reply {
            Ok(reply) if reply.payload.is_empty() => {
                Err("the reading is over NATS's `max_payload`, or the worker is of another release"
                    .into())
            }
            Ok(reply) => serde_json::from_slice(&reply.payload)
                .map(Some)
                .map_err(|error| format!("its reply is not sound: {error}"))
                .map_err(NatsError),
            Err(error) if error.kind() == async_nats::RequestErrorKind::TimedOut => {
                Err(NatsError(format!("it gave no reply within {MAX_POLL:?}")))
            }
            Err(_) => Ok(None),
        }
    }

    /// A reply that was on its way when the connection broke will never come.
    async fn loss_of(&self, worker: &str) {
        let connections = || {
            self.connected().map(|nats| {
                nats.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed)
            })
        };
        let at_first = connections();
        loop {
            let lapses = self.leases().get(worker).copied();
            let Some(lapses) =
                lapses.filter(|&lapses| Instant::now() < lapses && connections() == at_first)
            else {
                return;
            };
            sleep_until(lapses).await;
        }
    }

    fn connected(&self) -> Option<&Nats> {
        self.nats.get().filter(|nats| nats.client.connection_state() == State::Connected)
    }

    fn update_lease(&self, key: &str, value: &[u8], operation: Operation) {
        let (worker, mut leases) = (key.rsplit('.').next().unwrap_or_default(), self.leases());
        match serde_json::from_slice::<Lease>(value).ok().filter(|_| operation == Operation::Put) {
            Some(_) if leases.len() >= MAX_WORKERS && !leases.contains_key(worker) => {}
            Some(Lease { lasts_ms }) => {
                let lapses = Instant::now() + Duration::from_millis(lasts_ms.into()).min(KEPT_FOR);
                leases
                    .insert(worker.to_owned(), lapses)
                    .is_none()
                    .then(|| info!("worker {worker} has joined"));
            }
            None => {
                leases.remove(worker).into_iter().for_each(|_| info!("worker {worker} has left"))
            }
        }
    }

    fn leases(&self) -> MutexGuard<'_, BTreeMap<String, Instant>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn follow(&self, access: &Access, is_wanted: impl Fn() -> bool) -> Result<(), Trouble> {
        let nats = match self.nats.get() {
            Some(nats) => nats,
            None => {
                let nats = access.connect().await?;
                self.nats.get_or_init(|| nats)
            }
        };
        let (store, keys) = (bucket(nats).await?, format!("{}.*", self.name));
        // Later on, a dead worker's last renewal must not be taken for a new one.
        let mut entries = if self.began.elapsed() < STARTUP_WAIT {
            store.watch_with_history(keys).await?
        } else {
            store.watch(keys).await?
        };
        while let (Ok(Some(entry)), true) = (timeout(SILENCE, entries.next()).await, is_wanted()) {
            let Entry { key, value, operation, .. } = entry?;
            self.update_lease(&key, &value, operation);
        }
        Ok(())
    }
}

async fn keep_watching(wanted: Weak<Pool>, access: Access) {
    let mut is_troubled = false;
    while let Some(pool) = wanted.upgrade() {
        let trouble = pool.follow(&access, || wanted.strong_count() > 1).await.err();
        if let (Some(why), false) =
            (&trouble, std::mem::replace(&mut is_troubled, trouble.is_some()))
        {
            warn!("the server polls by itself, since it cannot hear of workers: {why}");
        }
        sleep(if is_troubled { STARTUP_WAIT } else { Duration::ZERO }).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(workers: &[&str]) -> Pool {
        let pool = Pool::new(PoolName::new("site"));
        workers.iter().for_each(|worker| renew(&pool, worker, 3000));
        pool
    }

    fn renew(pool: &Pool, worker: &str, lasts_ms: u32) {
        let lease = serde_json::to_vec(&Lease { lasts_ms }).unwrap();
        pool.update_lease(&format!("site.{worker}"), &lease, Operation::Put);
    }

    async fn owners(pool: &Pool) -> Vec<String> {
        let mut owners = Vec::new();
        for number in 0..300 {
            owners.push(pool.workers_for(&format!("leaf{number}")).await.remove(0));
        }
        owners
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_lapses_at_its_end_unless_it_is_renewed() {
        let pool = pool(&["a", "b"]);
        sleep(Duration::from_millis(2999)).await;
        renew(&pool, "b", 3000);
        assert_eq!(pool.workers(), ["a", "b"]);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(pool.workers(), ["b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn no_lease_outlasts_the_bucket_and_a_garbled_one_ends_at_once() {
        let pool = pool(&["a"]);
        renew(&pool, "b", u32::MAX);
        pool.update_lease("site.a", b"{", Operation::Put);
        assert_eq!(pool.workers(), ["b"]);
        sleep(KEPT_FOR).await;
        assert!(pool.workers().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn when_a_worker_leaves_only_its_own_switches_move() {
        let pool = pool(&["a", "b", "c"]);
        let before = owners(&pool).await;
        pool.update_lease("site.c", b"", Operation::Delete);
        let after = owners(&pool).await;
        let moved = before.iter().zip(&after).filter(|(old, new)| old != new);
        assert!(moved.clone().all(|(old, _)| old == "c") && !after.contains(&"c".to_owned()));
        assert!((70..130).contains(&moved.count()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_poll_waits_for_a_silent_worker_until_its_last_lease_lapses() {
        let pool = pool(&["a"]);
        let renewal = async {
            sleep(Duration::from_secs(2)).await;
            renew(&pool, "a", 3000);
        };
        tokio::join!(pool.loss_of("a"), renewal);
        assert_eq!(pool.began.elapsed(), Duration::from_secs(5));
    }
}
