//! After a restart, reads the links' slow trends back from history, so that forecasts go on.

use std::{
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use tracing::warn;
use weir_config::Config;
use weir_inspection::Forecaster;
use weir_model::{
    history::{History, HistoryError, Query},
    selection::Selection,
    units::Timestamp,
};

use crate::devices::DeviceTable;

/// An answer is held in memory.
const DEVICES_AT_ONCE: usize = 64;

/// It works on a thread of its own, and sends nothing if history has nothing.
pub(crate) fn load(config: &Config, devices: &DeviceTable) -> Receiver<Forecaster> {
    let (sender, receiver) = channel();
    if let Some((history, retention)) = devices.history.clone().zip(config.retention) {
        let names = devices.each(&Selection::default(), |state| Some(state.device.name.clone()));
        let window = config.serve.interval.max(retention.thinned_interval.into());
        std::thread::spawn(move || match read(&*history, &names, window) {
            Ok(forecaster) => forecaster.into_iter().for_each(|learnt| drop(sender.send(learnt))),
            Err(error) => warn!("forecasts begin afresh: {error}"),
        });
    }
    receiver
}

/// `window` is long enough to hold a reading of each device.
fn read(
    history: &dyn History,
    names: &[String],
    window: Duration,
) -> Result<Option<Forecaster>, HistoryError> {
    let mut forecaster: Option<Forecaster> = None;
    for since in Forecaster::history_sample_times(Timestamp::now()) {
        let until = since.checked_add(window).unwrap_or(since);
        for names in names.chunks(DEVICES_AT_ONCE) {
            let query =
                Query { since, until, devices: names.iter().cloned().collect(), ports: [].into() };
            for reading in history
                .query_settled(&query)?
                .snapshots
                .iter()
                .flat_map(|snapshot| &snapshot.readings)
            {
                forecaster.get_or_insert_default().learn(reading);
            }
        }
    }
    Ok(forecaster)
}
