//! A task for each device, so that its polls never overlap and a slow one holds up no other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::Semaphore,
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use weir_model::input::InputError;
use weir_workers::Pool;

use super::fabric::Fabric;
use crate::{
    Config, Endpoint, Member, Pace,
    drivers::CONCURRENCY,
    shards::{Poll, Reader},
};

pub(super) struct Pollers {
    running: HashMap<String, Poller>,
    turns: Arc<Semaphore>,
    pool: Option<Arc<Pool>>,
}

struct Poller {
    member: Member,
    pace: Pace,
    task: JoinHandle<()>,
}

impl Pollers {
    pub(super) fn new(pool: Option<Arc<Pool>>) -> Self {
        Self { running: HashMap::new(), turns: Semaphore::new(CONCURRENCY).into(), pool }
    }

    /// Starts and stops tasks until they are for these members. On an error nothing has changed.
    pub(super) fn follow(
        &mut self,
        config: &Config,
        members: Vec<Member>,
        fabric: &Arc<Fabric>,
    ) -> Result<(), InputError> {
        let pace = Pace::of_server(config.serving.interval);
        let polled =
            members.iter().filter(|member| !matches!(member.endpoint, Endpoint::Agent { .. }));
        // Profiles of the user's own may have been edited.
        let is_running = |member: &&Member| {
            self.running.get(&member.name).is_some_and(|old| {
                old.member == **member && old.pace == pace && !config.has_own_profiles
            })
        };
        let (staying, starting): (Vec<&Member>, Vec<&Member>) = polled.partition(is_running);
        let devices = starting
            .into_iter()
            .map(|member| {
                Reader::new(
                    member.clone(),
                    &config.profiles,
                    pace,
                    (self.pool.clone(), self.turns.clone()),
                )
            })
            .collect::<Result<Vec<_>, _>>()?;

        self.running = staying
            .into_iter()
            .filter_map(|member| self.running.remove_entry(&member.name))
            .collect();
        fabric.expect(&members);
        let count = devices.len() as u32;
        for (device, place) in devices.into_iter().zip(0..) {
            // Spread over the interval, so that the load is even. A few devices need no spreading.
            let first =
                Instant::now() + (pace.interval / count).min(Duration::from_millis(20)) * place;
            let member = device.member().clone();
            let task = tokio::spawn(keep_polling(device, fabric.clone(), first, pace.interval));
            self.running.insert(member.name.clone(), Poller { member, pace, task });
        }
        Ok(())
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_polling(
    mut device: Reader,
    fabric: Arc<Fabric>,
    mut due: Instant,
    interval: Duration,
) {
    let handle = fabric.handle(&device.member().name, device.member().endpoint.kind());
    loop {
        sleep_until(due).await;
        let Poll { result, worker, began } = device.read().await;
        fabric.take(&handle, result);
        let skipped = (due.elapsed().as_nanos() / interval.as_nanos()) as u32;
        due += interval * (skipped + 1);
        let mut watch = handle.lock();
        watch.worker = worker;
        let totals = &mut watch.totals;
        (totals.skipped, totals.last_duration) =
            (totals.skipped + u64::from(skipped), Some(began.elapsed()));
    }
}
