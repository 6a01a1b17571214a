//! A task for each device, so that its polls never overlap and a slow one holds up no other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::Semaphore,
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use weir_config::{Access, Config};
use weir_drivers::{CONCURRENCY, DeviceConfig, Intervals};
use weir_model::{input::InputError, selection::Selection};
use weir_workers::Pool;

use crate::{
    devices::DeviceTable,
    shards::{Poll, Reader},
};

pub(crate) struct Pollers {
    running: HashMap<String, Poller>,
    permits: Arc<Semaphore>,
    pool: Option<Arc<Pool>>,
}

struct Poller {
    device: DeviceConfig,
    intervals: Intervals,
    task: JoinHandle<()>,
}

impl Pollers {
    pub(crate) fn new(pool: Option<Arc<Pool>>) -> Self {
        Self { running: HashMap::new(), permits: Semaphore::new(CONCURRENCY).into(), pool }
    }

    /// Starts and stops tasks until they match the configuration. On an error nothing has changed.
    pub(crate) fn update(
        &mut self,
        config: &Config,
        table: &Arc<DeviceTable>,
    ) -> Result<(), InputError> {
        let configs = config.devices.select(&Selection::default(), Access::Read)?;
        let intervals = Intervals::continuous(config.serve.interval);
        let polled = configs.iter().filter(|device| !device.endpoint.is_agent());
        // Profiles of the user's own may have been edited.
        let is_running = |device: &&DeviceConfig| {
            self.running.get(&device.name).is_some_and(|old| {
                old.device == **device && old.intervals == intervals && !config.has_own_profiles
            })
        };
        let (staying, starting): (Vec<&DeviceConfig>, Vec<&DeviceConfig>) =
            polled.partition(is_running);
        let devices = starting
            .into_iter()
            .map(|device| {
                Reader::new(
                    device.clone(),
                    &config.profiles,
                    intervals,
                    (self.pool.clone(), self.permits.clone()),
                )
            })
            .collect::<Result<Vec<_>, _>>()?;

        self.running = staying
            .into_iter()
            .filter_map(|device| self.running.remove_entry(&device.name))
            .collect();
        table.expect(&configs);
        let count = devices.len() as u32;
        for (reader, place) in devices.into_iter().zip(0..) {
            // Spread over the interval, so that the load is even. A few devices need no spreading.
            let first =
                Instant::now() + (intervals.poll / count).min(Duration::from_millis(20)) * place;
            let device = reader.config().clone();
            let task = tokio::spawn(keep_polling(reader, table.clone(), first, intervals.poll));
            self.running.insert(device.name.clone(), Poller { device, intervals, task });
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
    mut reader: Reader,
    table: Arc<DeviceTable>,
    mut due: Instant,
    interval: Duration,
) {
    let handle = table.handle(&reader.config().name, reader.config().endpoint.kind);
    loop {
        sleep_until(due).await;
        let Poll { result, worker, began } = reader.read().await;
        table.take(&handle, result);
        let skipped = (due.elapsed().as_nanos() / interval.as_nanos()) as u32;
        due += interval * (skipped + 1);
        let mut state = handle.lock();
        state.worker = worker;
        let totals = &mut state.totals;
        (totals.skipped, totals.last_duration) =
            (totals.skipped + u64::from(skipped), Some(began.elapsed()));
    }
}
