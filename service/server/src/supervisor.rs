//! Runs each task on a thread of its own. One that panics or hangs raises an alarm, and is started again.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    runtime::Handle,
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use weir_local::metrics::Family;
use weir_model::{
    finding::{Check, Finding, Severity},
    units::Timestamp,
};

/// A task's alarm ends when it has not failed for so long.
const ALARM_LASTS: Duration = Duration::from_mins(30);
const RESTART_DELAYS: ExponentialBuilder = ExponentialBuilder::new().without_max_times();

pub(crate) struct Supervisor {
    timeout: watch::Sender<Duration>,
    stop: watch::Sender<bool>,
    tasks: Mutex<BTreeMap<&'static str, TaskHealth>>,
}

#[derive(Default)]
struct TaskHealth {
    restarts: u64,
    /// What last went wrong, and when.
    last_failure: Option<(String, Timestamp)>,
}

/// A task's link to the supervisor. A task counts as working, unless it waits through [`Watchdog::idle`].
pub(crate) struct Watchdog {
    is_working: watch::Sender<bool>,
    stop: watch::Receiver<bool>,
}

impl Watchdog {
    /// Waits for as long as it takes. It gives nothing once the server is stopping.
    pub(crate) async fn idle<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        self.is_working.send_replace(false);
        let result = tokio::select! {
            biased;
            _ = self.stop.wait_for(|&stop| stop) => None,
            result = wait => Some(result),
        };
        self.is_working.send_replace(true);
        result
    }
}

impl Supervisor {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            timeout: watch::Sender::new(timeout),
            stop: watch::Sender::new(false),
            tasks: Mutex::default(),
        }
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        self.timeout.send_replace(timeout);
    }

    pub(crate) fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// The handle completes when the task returns, or fails while the server is stopping.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        task: impl AsyncFn(Watchdog) + Send + Sync + 'static,
    ) -> JoinHandle<()> {
        let (this, task) = (self.clone(), Arc::new(task));
        self.tasks().entry(name).or_default();
        tokio::spawn(async move {
            let (mut delays, mut stop) = (RESTART_DELAYS.build(), this.stop.subscribe());
            let mut started = Instant::now();
            while let Err(why) = this.run_once(name, task.clone()).await {
                tracing::error!("the task `{name}` {why}, and is restarted");
                this.record_failure(name, why);
                if started.elapsed() > ALARM_LASTS {
                    delays = RESTART_DELAYS.build();
                }
                tokio::select! {
                    () = sleep(delays.next().unwrap_or_default()) => started = Instant::now(),
                    _ = stop.wait_for(|&stop| stop) => return,
                }
            }
        })
    }

    /// A task that hangs in an `await` is dropped. One that blocks its thread is left behind, and ends at its next `await`.
    async fn run_once(
        &self,
        name: &str,
        task: Arc<impl AsyncFn(Watchdog) + Send + Sync + 'static>,
    ) -> Result<(), String> {
        let ((is_working, mut progress), (mut returned, has_returned)) =
            (watch::channel(true), oneshot::channel());
        let (watchdog, runtime) =
            (Watchdog { is_working, stop: self.stop.subscribe() }, Handle::current());
        let run = move || {
            runtime.block_on(async {
                tokio::select! { biased; () = returned.closed() => {}, () = task(watchdog) => {} }
            });
            let _ = returned.send(());
        };
        let spawned = thread::Builder::new().name(name.to_owned()).spawn(run);
        spawned.map_err(|error| format!("cannot be started ({error})"))?;
        loop {
            let limit =
                if *progress.borrow_and_update() { *self.timeout.borrow() } else { Duration::MAX };
            match timeout(limit, progress.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return has_returned.await.map_err(|_| "has panicked".to_owned()),
                Err(_) => return Err(format!("has hung for {limit:?}")),
            }
        }
    }

    fn record_failure(&self, name: &'static str, why: String) {
        let mut tasks = self.tasks();
        let health = tasks.entry(name).or_default();
        (health.restarts, health.last_failure) =
            (health.restarts + 1, Some((why, Timestamp::now())));
    }

    /// A finding for each task that has failed lately.
    pub(crate) fn findings(&self, server: &str, now: Timestamp) -> Vec<Finding> {
        let finding = |(name, health): (&&str, &TaskHealth)| {
            let (why, time) =
                health.last_failure.as_ref().filter(|(_, time)| now < *time + ALARM_LASTS)?;
            Some(Finding {
                key: format!("{}/{name}", Check::TaskFailed),
                summary: format!("the server's task `{name}` {why}, and was restarted"),
                action: "Read the server's log. Polling and the other tasks go on".to_owned(),
                ..Finding::new(Check::TaskFailed, Severity::Warning, server, None, *time)
            })
        };
        self.tasks().iter().filter_map(finding).collect()
    }

    pub(crate) fn family(&self) -> Family {
        let sample = |(name, health): (&&str, &TaskHealth)| {
            (vec![("task", name.to_string())], health.restarts as f64)
        };
        Family {
            name: "weir_task_restarts_total",
            help: "Times that the task panicked or hung",
            samples: self.tasks().iter().map(sample).collect(),
        }
    }

    fn tasks(&self) -> MutexGuard<'_, BTreeMap<&'static str, TaskHealth>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        future::pending,
        sync::atomic::{AtomicU32, Ordering},
    };

    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_task_that_panics_or_hangs_is_restarted_with_an_alarm_and_the_others_go_on() {
        let supervisor = Arc::new(Supervisor::new(Duration::from_secs(2)));
        let (sender, mut running) = mpsc::unbounded_channel();
        let tasks = ["panics", "awaits", "blocks", "healthy"].map(|name| {
            let (starts, sender) = (AtomicU32::new(0), sender.clone());
            supervisor.spawn(name, async move |mut watchdog| {
                let start = starts.fetch_add(1, Ordering::Relaxed);
                match (name, start) {
                    ("panics", 0) => panic!("on purpose"),
                    ("awaits", 0) => pending().await,
                    ("blocks", 0) => thread::sleep(Duration::from_hours(1)),
                    _ => sender.send((name, start)).unwrap(),
                }
                watchdog.idle(pending::<()>()).await;
            })
        });
        let mut starts = BTreeMap::new();
        while starts.len() < 4 {
            starts.extend(running.recv().await);
        }
        assert_eq!(
            Vec::from_iter(starts),
            [("awaits", 1), ("blocks", 1), ("healthy", 0), ("panics", 1)]
        );

        let findings = supervisor.findings("weir", Timestamp::now());
        let keys = Vec::from_iter(findings.iter().map(|finding| finding.key.as_str()));
        assert_eq!(keys, ["task-failed/awaits", "task-failed/blocks", "task-failed/panics"]);
        assert!(findings[0].summary.contains("hung") && findings[2].summary.contains("panicked"));
        assert!(supervisor.findings("weir", Timestamp::now() + ALARM_LASTS).is_empty());
        supervisor.stop();
        futures_util::future::join_all(tasks).await;
    }
}
