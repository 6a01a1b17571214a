//! Keeps one subscription alive. Each subtree has its own, since a target ends a whole
//! subscription over one path that it does not know.

use std::{convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use weir_local::clock::steady_now;
use weir_model::{fleet::DeviceError, units::Timestamp};

use super::leaves::{Leaves, Wanted};
use crate::gnmi::{
    Client,
    messages::{Encoding, Path, StreamMode, Subscription, SubscriptionList},
};

const SILENT_INTERVALS: u32 = 3;
const FIRST_ANSWER: Duration = Duration::from_secs(10);
const MAX_WAIT: Duration = Duration::from_secs(30);

/// What a stream has said since it was opened. When it is lost, so is all that.
#[derive(Default)]
pub(super) struct Feed {
    pub(super) leaves: Leaves,
    pub(super) is_synced: bool,
    pub(super) last_sample: Option<Timestamp>,
    pub(super) error: Option<String>,
}

pub(super) struct Stream {
    pub(super) client: Arc<Client>,
    pub(super) wanted: Arc<Wanted>,
    pub(super) path: String,
    pub(super) interval: Duration,
    pub(super) feed: watch::Sender<Feed>,
}

impl Stream {
    /// Samples show that the target is alive, so we send no HTTP/2 pings for it to object to.
    pub(super) async fn keep_alive(self) {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(MAX_WAIT)
            .without_max_times();
        let mut waits = backoff.build();
        loop {
            let opened = Instant::now();
            let Err(DeviceError(why)) = self.follow().await;
            self.feed.send_replace(Feed { error: Some(why), ..Feed::default() });
            if opened.elapsed() > MAX_WAIT {
                waits = backoff.build();
            }
            sleep(waits.next().unwrap_or_default()).await;
        }
    }

    async fn follow(&self) -> Result<Infallible, DeviceError> {
        let offered = self.client.capabilities().await?.supported_encodings;
        let encoding = [Encoding::Proto, Encoding::JsonIetf]
            .into_iter()
            .find(|&encoding| offered.contains(&encoding.into()));
        let subscription = Subscription {
            path: Some(Path::of(self.path.split('/').filter(|name| !name.is_empty()))),
            mode: StreamMode::Sample.into(),
            sample_interval: self.interval.as_nanos() as u64,
        };
        let list = SubscriptionList {
            subscription: vec![subscription],
            encoding: encoding.unwrap_or(Encoding::Json).into(),
            ..SubscriptionList::default()
        };
        let mut responses = self.client.subscribe(list).await?;
        loop {
            let (is_synced, is_empty) = {
                let feed = self.feed.borrow();
                (feed.is_synced, feed.last_sample.is_none())
            };
            let max_age = if is_synced { SILENT_INTERVALS * self.interval } else { FIRST_ANSWER };
            match timeout(max_age, responses.message()).await {
                // A subtree with nothing in it has nothing to send.
                Err(_) if is_synced && is_empty => {}
                Err(_) => {
                    return Err(DeviceError(format!(
                        "stale: the stream is open, and has sent nothing for {max_age:?}"
                    )));
                }
                Ok(Err(status)) => return Err(self.client.explain(&status)),
                Ok(Ok(None)) => {
                    return Err(DeviceError("the target ended the subscription".to_owned()));
                }
                Ok(Ok(Some(message))) => self.feed.send_modify(|feed| {
                    if let Some(notification) = message.update {
                        feed.leaves.apply(notification, &self.wanted);
                        feed.last_sample = Some(steady_now());
                    }
                    if message.sync.is_some() {
                        (feed.is_synced, feed.error) = (true, None);
                    }
                }),
            }
        }
    }
}
