//! One worker: it takes a run, keeps saying that it is alive, and hands in the result.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_nats::jetstream::{AckKind, Message};
use futures_util::future::join_all;
use tokio::{
    io::AsyncReadExt,
    sync::{Mutex, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::warn;
use weir_formats::parse_topology;
use weir_model::input::Source;
use weir_tuner::Measurement;
use weir_twin::{Recipe, Scenario};

use crate::{
    Nats, Trouble,
    queues::{MAX_SCENARIO_BYTES, Queues, RELEASE, RESULTS, Reply, SILENCE, Task, publish, pull},
};

const SEARCHES_REMEMBERED: usize = 4;
const MAX_DOWNLOAD: Duration = Duration::from_mins(1);

struct Worker {
    nats: Nats,
    /// The latest last.
    known: Mutex<Vec<(String, Arc<Vec<Scenario>>)>>,
    runs: AtomicU64,
}

/// Takes runs of the twin until `stop` is true, and the runs in hand are done. It gives the number of runs that it
/// made.
pub async fn work(nats: Nats, threads: usize, stop: watch::Receiver<bool>) -> u64 {
    let worker = Worker { nats, known: Mutex::default(), runs: AtomicU64::new(0) };
    let keep_working = async |thread: usize| {
        let mut last_trouble = None;
        while let Err(trouble) = worker.take_runs(&stop).await {
            let trouble = Some(format!("NATS: {trouble}; trying again"));
            trouble
                .iter()
                .filter(|_| thread == 0 && trouble != last_trouble)
                .for_each(|why| warn!("{why}"));
            last_trouble = trouble;
            if *stop.borrow() {
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
    };
    join_all((0..threads).map(keep_working)).await;
    worker.runs.into_inner()
}

impl Worker {
    async fn take_runs(&self, stop: &watch::Receiver<bool>) -> Result<(), Trouble> {
        let queues = Queues::open(&self.nats.jetstream).await?;
        while !*stop.borrow() {
            let Some(message) = pull(&queues.workers).await? else { continue };
            match serde_json::from_slice::<Task>(&message.payload) {
                Ok(task) if task.search.chars().all(|c| c.is_ascii_alphanumeric()) => {
                    self.answer(task, &message, &queues).await?
                }
                _ => message.ack_with(AckKind::Term).await?,
            }
        }
        Ok(self.nats.client.flush().await?)
    }

    /// The result is stored before the run is acknowledged, so that a death between the two loses nothing.
    async fn answer(&self, task: Task, message: &Message, queues: &Queues) -> Result<(), Trouble> {
        let (subject, number) = (format!("{RESULTS}.{}", task.search), task.number);
        let mut run = std::pin::pin!(self.run(task, queues));
        let result = loop {
            match timeout(SILENCE / 4, &mut run).await {
                Ok(result) => break result?,
                Err(_) => {
                    let news = serde_json::to_vec(&Reply { number, result: None })?;
                    let _ = (
                        message.ack_with(AckKind::Progress).await,
                        self.nats.client.publish(subject.clone(), news.into()).await,
                    );
                }
            }
        };
        publish(&self.nats.jetstream, subject, &Reply { number, result: Some(result) }).await?;
        self.runs.fetch_add(1, Ordering::Relaxed);
        message.ack().await
    }

    /// The outer error is NATS's, and another try may mend it. The inner one is the answer.
    async fn run(
        &self,
        task: Task,
        queues: &Queues,
    ) -> Result<Result<Measurement, String>, Trouble> {
        if task.release != RELEASE {
            return Ok(Err(format!(
                "it is of release {RELEASE}, and the search of {:.40}",
                task.release
            )));
        }
        let scenarios = match self.scenarios(&task.scenarios, queues).await? {
            Ok(scenarios) => scenarios,
            Err(why) => return Ok(Err(why)),
        };
        let run = spawn_blocking(move || Some(task.trial.run(scenarios.get(task.trial.workload)?)));
        Ok(run.await.ok().flatten().ok_or_else(|| "the run does not fit its scenario".to_owned()))
    }

    async fn scenarios(
        &self,
        name: &str,
        queues: &Queues,
    ) -> Result<Result<Arc<Vec<Scenario>>, String>, Trouble> {
        let mut known = self.known.lock().await;
        if let Some((_, scenarios)) = known.iter().find(|(known, _)| known == name) {
            return Ok(Ok(scenarios.clone()));
        }
        let mut bytes = Vec::new();
        let mut object = timeout(MAX_DOWNLOAD, queues.scenarios.get(name))
            .await??
            .take(MAX_SCENARIO_BYTES as u64);
        timeout(MAX_DOWNLOAD, object.read_to_end(&mut bytes)).await??;
        let make = move || {
            let recipes: Vec<Recipe> = serde_json::from_slice(&bytes)
                .map_err(|error| format!("the scenario cannot be read: {error}"))?;
            recipes
                .into_iter()
                .map(|recipe| {
                    let topology =
                        parse_topology(&Source::new("the scenario's topology", &recipe.topology));
                    recipe
                        .into_scenario(topology.map_err(|error| error.to_string())?)
                        .map_err(|why| why.0)
                })
                .collect::<Result<Vec<_>, _>>()
                .map(Arc::new)
        };
        let made = spawn_blocking(make)
            .await
            .unwrap_or_else(|_| Err("the scenario is not sound".to_owned()));
        known.extend(made.iter().map(|scenarios| (name.to_owned(), scenarios.clone())));
        if known.len() > SEARCHES_REMEMBERED {
            known.remove(0);
        }
        Ok(made)
    }
}
