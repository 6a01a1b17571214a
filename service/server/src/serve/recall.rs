//! After a restart, reads the links' slow trends back from history, so that forecasts go on.

use std::{
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use weir_inspection::Forecaster;
use weir_model::{
    history::{History, HistoryError, Query},
    reading::Timestamp,
    selection::Selection,
};

use super::{Shared, log};

/// An answer is held in memory.
const DEVICES_AT_ONCE: usize = 64;

/// It works on a thread of its own, and sends nothing if history has nothing.
pub(super) fn begin(shared: &Shared) -> Receiver<Forecaster> {
    let ((sender, receiver), config) = (channel(), &shared.settings().config);
    if let Some((history, retention)) = shared.fabric.history.clone().zip(config.retention) {
        let names =
            shared.fabric.each(&Selection::default(), |watch| Some(watch.device.name.clone()));
        let window = config.serving.interval.max(retention.thinned_interval.into());
        std::thread::spawn(move || match read(&*history, &names, window) {
            Ok(forecaster) => forecaster.into_iter().for_each(|learnt| drop(sender.send(learnt))),
            Err(error) => log(&format!("warning: forecasts begin afresh: {error}")),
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
    for since in Forecaster::moments_to_recall(Timestamp::now()) {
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
