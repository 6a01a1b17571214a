//! Runs the tuning loop's search on a thread of its own, or through workers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::runtime::Handle;
use weir_control::tuning::{Found, NoCandidate, Search, Watcher};
use weir_workers::{Nats, Workers};

/// Dropping it stops the search.
pub(crate) struct RunningSearch {
    result: Receiver<Found>,
    stop: Arc<StopFlag>,
}

#[derive(Default)]
struct StopFlag(AtomicBool);

impl RunningSearch {
    pub(crate) fn start(search: Search, nats: Option<Nats>) -> Self {
        let ((sender, result), stop) = (mpsc::channel(), Arc::<StopFlag>::default());
        let (flag, runtime) = (stop.clone(), Handle::current());
        // If there is no thread, the sender is dropped, and the search counts as failed.
        let _ = thread::Builder::new().name("search".to_owned()).spawn(move || {
            run(search, &flag, nats, &runtime).map(|found| sender.send(found).is_ok())
        });
        Self { result, stop }
    }

    /// Gives nothing while it runs.
    pub(crate) fn result(&self) -> Option<Found> {
        let failed =
            Found { learnt: None, candidate: Err(NoCandidate("the search failed".to_owned())) };
        match self.result.try_recv() {
            Err(TryRecvError::Empty) => None,
            ended => Some(ended.unwrap_or(failed)),
        }
    }
}

impl Drop for RunningSearch {
    fn drop(&mut self) {
        self.stop.0.store(true, Ordering::Relaxed);
    }
}

impl Watcher for StopFlag {
    fn wants_to_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Half the cores, for a search. It lowers this thread's priority, which the pool inherits, so that polls never wait for it.
pub(crate) fn background_pool() -> Result<ThreadPool, ThreadPoolBuildError> {
    let _ = rustix::process::nice(19);
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    ThreadPoolBuilder::new().num_threads(threads).build()
}

fn run(search: Search, stop: &StopFlag, nats: Option<Nats>, runtime: &Handle) -> Option<Found> {
    let pool = background_pool().ok()?;
    Some(pool.install(|| {
        search.run_with(stop, &|scenarios| {
            let _within = runtime.enter();
            let workers = Workers::new(nats.clone()?, scenarios);
            Some(Box::new(workers.inspect_err(|why| tracing::warn!("{why}")).ok()?))
        })
    }))
}
