//! Blocking calls into a NIC's driver.
//!
//! Such a call may block for as long as the firmware likes, and no timeout can cancel it. So it runs
//! on a thread that is not tokio's, which would keep the process from ending, and a NIC never has two.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};
use weir_model::fleet::DeviceError;

/// Calls that are waited for at once, over all hosts. One that hangs keeps its thread, and gives up its turn.
static TURNS: Semaphore = Semaphore::const_new(32);
/// Starting a thread for each poll would cost a fifth of the poll.
static IDLE_THREADS: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

type Worker = mpsc::Sender<Box<dyn FnOnce() + Send>>;

/// State that only one call at a time works on.
pub(super) struct Lane<T>(Arc<tokio::sync::Mutex<T>>);

impl<T: Send + 'static> Lane<T> {
    pub(super) fn new(state: T) -> Self {
        Self(Arc::new(state.into()))
    }

    pub(super) async fn run<R: Send + 'static>(
        &self,
        time_limit: Duration,
        work: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Result<R, DeviceError> {
        let hung =
            || DeviceError(format!("a call to its driver has not returned in {time_limit:?}"));
        let _turn = TURNS.acquire().await;
        // Waiting out a short call is no sign of a hang. A long one is not waited for at each poll.
        let mut state =
            timeout(time_limit / 10, self.0.clone().lock_owned()).await.map_err(|_| hung())?;
        let (idle, (sender, receiver)) = (idle_threads().pop(), oneshot::channel());
        let worker = idle.map_or_else(start_worker, Ok)?;
        let _ = worker.clone().send(Box::new(move || {
            let result = work(&mut state);
            drop(state);
            idle_threads().push(worker);
            let _ = sender.send(result);
        }));
        timeout(time_limit, receiver).await.ok().and_then(Result::ok).ok_or_else(hung)
    }
}

impl<T> Clone for Lane<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn idle_threads() -> MutexGuard<'static, Vec<Worker>> {
    IDLE_THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start_worker() -> Result<Worker, DeviceError> {
    let (worker, jobs): (Worker, _) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || jobs.into_iter().for_each(|job| job()));
    thread.map(|_| worker).map_err(|error| DeviceError::caused("no thread to read it with", &error))
}
