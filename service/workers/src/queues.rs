//! What Weir keeps in JetStream, and its messages.

use std::time::Duration;

use async_nats::jetstream::{
    self, Context,
    consumer::{PullConsumer, pull},
    object_store::{self, ObjectStore},
    stream::{self, RetentionPolicy, Stream},
};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use weir_tuner::{Measurement, Trial};

use crate::Trouble;

/// Only one release's twin is sure to agree with itself.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");
pub(crate) const RUNS: &str = "weir.runs";
pub(crate) const RESULTS: &str = "weir.results";
pub(crate) const MAX_SCENARIO_BYTES: usize = 256 << 20;
/// A worker that is silent for so long is taken for dead, and its run goes to another.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);
/// A run that has killed so many workers goes to no more.
const MAX_DELIVERIES: i64 = 5;
const KEPT_FOR: Duration = Duration::from_hours(24);
const MAX_PULL: Duration = Duration::from_secs(1);
const QUEUE_BYTES: i64 = 128 << 20;
const SCENARIOS: &str = "weir-scenarios";

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) release: String,
    pub(crate) search: String,
    /// Counted through the whole search.
    pub(crate) number: u64,
    /// The name of the object that has the scenarios.
    pub(crate) scenarios: String,
    pub(crate) trial: Trial,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) number: u64,
    /// Absent while the run goes on.
    pub(crate) result: Option<Result<Measurement, String>>,
}

#[derive(Clone)]
pub(crate) struct Queues {
    pub(crate) runs: Stream,
    results: Stream,
    /// All workers share it.
    pub(crate) workers: PullConsumer,
    pub(crate) scenarios: ObjectStore,
}

/// An account with `max_bytes_required` refuses a stream that has no size. Others would reserve one in full.
pub(crate) async fn with_size_if_required<T, E, F: Future<Output = Result<T, E>>>(
    bytes: i64,
    create: impl Fn(i64) -> F,
) -> Result<T, E> {
    if let Ok(created) = create(-1).await {
        return Ok(created);
    }
    create(bytes).await
}

impl Queues {
    /// It makes what is missing. What an operator has made, as with more replicas, is left as it is.
    pub(crate) async fn open(jetstream: &Context) -> Result<Self, Trouble> {
        let queue = |name: &'static str, subject: &'static str| {
            with_size_if_required(QUEUE_BYTES, move |max_bytes| {
                jetstream.get_or_create_stream(stream::Config {
                    name: name.to_owned(),
                    subjects: vec![format!("{subject}.*")],
                    retention: RetentionPolicy::WorkQueue,
                    max_age: KEPT_FOR,
                    max_bytes,
                    discard: stream::DiscardPolicy::New,
                    ..Default::default()
                })
            })
        };
        let (runs, results) =
            (queue("WEIR_RUNS", RUNS).await?, queue("WEIR_RESULTS", RESULTS).await?);
        let shared = pull::Config {
            durable_name: Some("workers".to_owned()),
            ack_wait: SILENCE,
            max_deliver: MAX_DELIVERIES,
            max_waiting: 8192,
            max_ack_pending: 8192,
            ..Default::default()
        };
        let scenarios = match jetstream.get_object_store(SCENARIOS).await {
            Ok(store) => store,
            Err(_) => {
                let create = |max_bytes| {
                    jetstream.create_object_store(object_store::Config {
                        bucket: SCENARIOS.to_owned(),
                        max_age: KEPT_FOR,
                        max_bytes,
                        ..Default::default()
                    })
                };
                with_size_if_required(2 * MAX_SCENARIO_BYTES as i64, create).await?
            }
        };
        Ok(Self { workers: consumer_on(&runs, "workers", shared).await?, runs, results, scenarios })
    }

    pub(crate) async fn results_of(&self, search: &str) -> Result<PullConsumer, Trouble> {
        let own = pull::Config {
            durable_name: Some(search.to_owned()),
            filter_subject: format!("{RESULTS}.{search}"),
            ack_wait: SILENCE,
            inactive_threshold: Duration::from_hours(1),
            ..Default::default()
        };
        consumer_on(&self.results, search, own).await
    }
}

/// After a kill, NATS 2.9 can number an empty stream from 1 again, and a consumer that is ahead of it would skip messages.
async fn consumer_on(
    stream: &Stream,
    name: &str,
    config: pull::Config,
) -> Result<PullConsumer, Trouble> {
    let consumer = stream.get_or_create_consumer(name, config.clone()).await?;
    if consumer.cached_info().delivered.stream_sequence
        <= stream.get_info().await?.state.last_sequence
    {
        return Ok(consumer);
    }
    stream.delete_consumer(name).await?;
    Ok(stream.get_or_create_consumer(name, config).await?)
}

/// One at a time, so that no run waits behind a busy worker. Nothing, after a second without.
pub(crate) async fn pull(consumer: &PullConsumer) -> Result<Option<jetstream::Message>, Trouble> {
    let next = async {
        consumer
            .batch()
            .max_messages(1)
            .expires(MAX_PULL)
            .messages()
            .await?
            .next()
            .await
            .transpose()
    };
    tokio::time::timeout(2 * MAX_PULL, next).await?
}

pub(crate) async fn publish(
    jetstream: &Context,
    subject: String,
    message: &impl Serialize,
) -> Result<(), Trouble> {
    jetstream.publish(subject, serde_json::to_vec(message)?.into()).await?.await?;
    Ok(())
}
