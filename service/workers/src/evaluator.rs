//! The search's side: it queues a round's runs, and waits for their results.

use std::{
    cell::Cell,
    sync::{Arc, mpsc},
    time::Duration,
};

use async_nats::jetstream::consumer::PullConsumer;
use sha2::{Digest, Sha256};
use tokio::{
    runtime::Handle,
    sync::Mutex,
    time::{Instant, sleep},
};
use tracing::warn;
use weir_formats::ToYaml;
use weir_model::{input::Invalid, invalid};
use weir_tuner::{Evaluator, LocalEvaluator, Measurement, Trial};
use weir_twin::{Recipe, Scenario};

use crate::{
    Nats, Trouble,
    queues::{MAX_SCENARIO_BYTES, Queues, RELEASE, RESULTS, RUNS, Reply, Task, publish, pull},
};

/// With no result and no worker at work for so long, a round is finished in this process.
const TIMEOUT: Duration = Duration::from_secs(20);

/// With none for so long, its runs are queued again: a NATS that was killed can lose one.
const DOUBT: Duration = Duration::from_secs(8);

/// What the workers cannot do is done here, with the same result.
pub struct Workers<'a> {
    search: Arc<Search>,
    runtime: Handle,
    local: LocalEvaluator<'a>,
    /// The runs that were asked for, and those of them that were made here.
    asked: Cell<u64>,
    made_here: Cell<u64>,
    is_alone: Cell<bool>,
}

struct Search {
    nats: Nats,
    id: String,
    /// The scenarios, and the digest that names them.
    recipes: Vec<u8>,
    name: String,
    open: Mutex<Option<(Queues, PullConsumer)>>,
}

struct Round {
    tasks: Vec<Task>,
    results: Vec<Option<Measurement>>,
    /// How many of the tasks are in the queue.
    queued: usize,
}

impl<'a> Workers<'a> {
    /// Must be called within tokio, whose other threads then do the talking.
    pub fn new(nats: Nats, scenarios: &'a [Scenario]) -> Result<Self, Invalid> {
        let recipes = serde_json::to_vec(&Vec::from_iter(
            scenarios.iter().map(|it| Recipe::of(it, it.topology().to_yaml())),
        ))
        .map_err(|error| error.to_string())?;
        if recipes.len() > MAX_SCENARIO_BYTES {
            return Err(invalid!(
                "workers take scenarios of at most {} MiB",
                MAX_SCENARIO_BYTES >> 20
            ));
        }
        let name = hex::encode(Sha256::digest(&recipes));
        let id = nats.client.new_inbox().chars().filter(char::is_ascii_alphanumeric).collect();
        Ok(Self {
            search: Arc::new(Search { nats, id, recipes, name, open: Mutex::default() }),
            runtime: Handle::current(),
            local: LocalEvaluator(scenarios),
            asked: Cell::new(0),
            made_here: Cell::new(0),
            is_alone: Cell::new(false),
        })
    }

    pub fn runs_by_workers(&self) -> u64 {
        self.asked.get() - self.made_here.get()
    }

    pub fn runs_made_here(&self) -> u64 {
        self.made_here.get()
    }
}

impl Evaluator for Workers<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        let (search, first) =
            (self.search.clone(), self.asked.replace(self.asked.get() + trials.len() as u64));
        let task = |(trial, number): (&Trial, u64)| Task {
            release: RELEASE.to_owned(),
            search: search.id.clone(),
            number,
            scenarios: search.name.clone(),
            trial: trial.clone(),
        };
        let mut round = Round {
            tasks: trials.iter().zip(first..).map(task).collect(),
            results: vec![None; trials.len()],
            queued: 0,
        };
        let ((sender, receiver), was_alone) = (mpsc::channel(), self.is_alone.get());
        self.runtime.spawn(async move {
            let ending = search.carry_out(&mut round, was_alone).await;
            sender.send((round.results, ending))
        });
        let (results, ending) = receiver.recv().unwrap_or_else(|_| {
            (vec![None; trials.len()], Err("NATS's client has failed".to_owned()))
        });
        self.is_alone.set(ending.is_err());
        if let (Err(why), false) = (ending, was_alone) {
            warn!("{why}; the runs are made here until workers take them");
        }
        let left: Vec<Trial> = trials
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_none())
            .map(|(trial, _)| trial.clone())
            .collect();
        self.made_here.set(self.made_here.get() + left.len() as u64);
        let mut own = self.local.evaluate(&left).into_iter();
        results.into_iter().filter_map(|result| result.or_else(|| own.next())).collect()
    }
}

impl Search {
    /// An error says why some results are missing. After one, it waits for nobody who is not there.
    async fn carry_out(&self, round: &mut Round, was_alone: bool) -> Result<(), String> {
        let mut open = self.open.lock().await;
        if was_alone && !self.has_workers().await {
            return Err(String::new());
        }
        let (mut heard_at, mut queued_at, mut why) =
            (Instant::now(), Instant::now(), String::new());
        while round.results.contains(&None) && heard_at.elapsed() < TIMEOUT {
            if heard_at.max(queued_at).elapsed() > DOUBT {
                (*open, round.queued, queued_at) = (None, 0, Instant::now());
            }
            match self.advance(round, &mut open).await {
                Ok(News::Nothing) => why = "no worker takes the runs".to_owned(),
                Ok(News::Alive) => heard_at = Instant::now(),
                Ok(News::Refusal(refusal)) => {
                    why = format!("a worker refuses: {refusal:.300}");
                    break;
                }
                Err(trouble) => {
                    (*open, why) = (None, format!("NATS: {trouble}"));
                    sleep(Duration::from_millis(200)).await;
                }
            }
        }
        if !round.results.contains(&None) {
            return Ok(());
        }
        if let Some((queues, _)) = open.take() {
            let _ = queues.runs.purge().filter(format!("{RUNS}.{}", self.id)).await;
        }
        Err(why)
    }

    async fn has_workers(&self) -> bool {
        let waiting = async || {
            Ok::<_, Trouble>(
                Queues::open(&self.nats.jetstream).await?.workers.get_info().await?.num_waiting,
            )
        };
        self.nats.client.connection_state() == async_nats::connection::State::Connected
            && waiting().await.is_ok_and(|count| count > 0)
    }

    /// One step: it queues what is not yet queued, and takes a result.
    async fn advance(
        &self,
        round: &mut Round,
        open: &mut Option<(Queues, PullConsumer)>,
    ) -> Result<News, Trouble> {
        let (_, results) = match open {
            Some(both) => both,
            None => {
                let queues = Queues::open(&self.nats.jetstream).await?;
                if queues.scenarios.info(&self.name).await.is_err() {
                    queues.scenarios.put(self.name.as_str(), &mut self.recipes.as_slice()).await?;
                }
                let results = queues.results_of(&self.id).await?;
                open.insert((queues, results))
            }
        };
        for (task, result) in round.tasks.iter().zip(&round.results).skip(round.queued) {
            if result.is_none() {
                publish(&self.nats.jetstream, format!("{RUNS}.{}", self.id), task).await?;
            }
            round.queued += 1;
        }
        let Some(message) = pull(results).await? else { return Ok(News::Nothing) };
        message.ack().await?;
        let Reply { number, result } = serde_json::from_slice(&message.payload)
            .map_err(|error| format!("{RESULTS}: {error}"))?;
        // One of an earlier round was made twice.
        let place = round.tasks.iter().position(|task| task.number == number);
        Ok(match (place, result) {
            (_, None) => News::Alive,
            (Some(place), Some(Ok(measurement))) => {
                round.results[place] = Some(measurement);
                News::Alive
            }
            (Some(_), Some(Err(why))) => News::Refusal(why),
            (None, _) => News::Nothing,
        })
    }
}

enum News {
    Nothing,
    Alive,
    Refusal(String),
}
