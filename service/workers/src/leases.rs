//! Who polls: each worker holds a lease in a key-value bucket, and answers on a subject of its own.

use std::{fmt, time::Duration};

use async_nats::jetstream::{kv, stream};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{Nats, Trouble, queues::with_size_if_required};

const BUCKET: &str = "weir-pollers";
const BUCKET_BYTES: i64 = 4 << 20;
/// It only clears away the dead. A lease lapses by the clock of whoever watches it.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(30);
const RENEWALS: u32 = 4;
const MAX_NAME_LENGTH: usize = 64;

/// The workers of one server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolName(String);

#[derive(Serialize, Deserialize)]
pub(crate) struct Lease {
    pub(crate) lasts_ms: u32,
}

impl PoolName {
    pub fn new(name: &str) -> Self {
        Self(token(name))
    }

    pub(crate) fn subject(&self, worker: &str) -> String {
        format!("weir.polls.{self}.{worker}")
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// As one part of a subject or a key.
fn token(name: &str) -> String {
    let chars = name
        .chars()
        .take(MAX_NAME_LENGTH)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    Some(chars.collect())
        .filter(|token: &String| !token.is_empty())
        .unwrap_or_else(|| "_".to_owned())
}

pub(crate) async fn bucket(Nats { jetstream, .. }: &Nats) -> Result<kv::Store, Trouble> {
    if let Ok(store) = jetstream.get_key_value(BUCKET).await {
        return Ok(store);
    }
    // `create_key_value` cannot read the account of NATS 2.9, so this makes the stream that a bucket is.
    let stream = stream::Config {
        name: format!("KV_{BUCKET}"),
        subjects: vec![format!("$KV.{BUCKET}.>")],
        max_messages_per_subject: 1,
        max_age: KEPT_FOR,
        storage: stream::StorageType::Memory,
        ..Default::default()
    };
    let create =
        |max_bytes| jetstream.create_stream(stream::Config { max_bytes, ..stream.clone() });
    with_size_if_required(BUCKET_BYTES, create).await?;
    Ok(jetstream.get_key_value(BUCKET).await?)
}

/// Answers the server's polls until `stop` is true. It then finishes the polls in hand, and gives up its lease.
pub async fn take_polls<
    Q: DeserializeOwned,
    A: Serialize + Send,
    F: Future<Output = A> + Send + 'static,
>(
    nats: &Nats,
    pool: &PoolName,
    lease: impl Fn() -> Duration,
    answer: impl Fn(Q) -> F,
    mut stop: watch::Receiver<bool>,
) {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let name = format!(
        "{}-{}",
        token(host.trim().split('.').next().unwrap_or_default()),
        std::process::id()
    );
    let (key, mut in_hand) = (format!("{pool}.{name}"), JoinSet::new());
    let mut requests = match nats.client.subscribe(pool.subject(&name)).await {
        Ok(requests) => requests,
        Err(error) => return warn!("NATS: {error}; this worker does not poll"),
    };
    let serve = async {
        while let Some(message) = requests.next().await {
            while in_hand.try_join_next().is_some() {}
            let Some(subject) = message.reply else { continue };
            let (client, work) =
                (nats.client.clone(), serde_json::from_slice(&message.payload).map(&answer).ok());
            in_hand.spawn(async move {
                let reply = match work {
                    Some(work) => serde_json::to_vec(&work.await).unwrap_or_default(),
                    None => Vec::new(),
                };
                // An empty reply says that there can be no other.
                let reply =
                    if reply.len() > client.server_info().max_payload { Vec::new() } else { reply };
                let _ = client.publish(subject, reply.into()).await;
            });
        }
    };
    tokio::select! { () = serve => {}, () = hold(nats, &key, &lease) => {}, _ = stop.wait_for(|&stop| stop) => {} }
    let leave = async {
        let _ = requests.unsubscribe().await;
        in_hand.join_all().await;
        bucket(nats).await?.delete(&key).await?;
        Ok::<_, Trouble>(nats.client.flush().await?)
    };
    let _ = timeout(lease(), leave).await;
}

async fn hold(nats: &Nats, key: &str, lease: impl Fn() -> Duration) {
    let (mut store, mut is_troubled) = (None, false);
    loop {
        let lasts = lease();
        let renew = async {
            let open = match store.take() {
                Some(open) => open,
                None => bucket(nats).await?,
            };
            open.put(
                key,
                serde_json::to_vec(&Lease { lasts_ms: lasts.as_millis() as u32 })?.into(),
            )
            .await?;
            store = Some(open);
            Ok::<_, Trouble>(())
        };
        let trouble = timeout(lasts, renew).await.unwrap_or_else(|late| Err(late.into())).err();
        if let (Some(why), false) =
            (&trouble, std::mem::replace(&mut is_troubled, trouble.is_some()))
        {
            warn!("NATS: {why}; the lease to poll is not renewed");
        }
        sleep(lasts / RENEWALS).await;
    }
}
