//! History polls each device at its own pace, so one of its snapshots may hold only some of them.

use std::collections::BTreeMap;

use weir_model::{
    history::Entry,
    reading::{Silent, Snapshot},
    units::Timestamp,
};

/// A reading stands for this many of its device's intervals.
const INTERVALS: f64 = 3.0;
/// In seconds, for a device that has been seen only once.
const ASSUMED_INTERVAL: f64 = 20.0;

#[derive(Default)]
pub(crate) struct Latest(BTreeMap<String, Last>);

struct Last {
    entry: Entry,
    /// The time of the snapshot that had it.
    time: Timestamp,
    interval_seconds: Option<f64>,
}

impl Latest {
    /// Adds what was last heard of every other device. One that is long overdue is silent.
    pub(crate) fn complete(&mut self, snapshot: Snapshot) -> Snapshot {
        let Snapshot { time, readings, silent } = snapshot;
        let missed = silent.into_iter().map(|silent| Entry::Missed(silent, time));
        for entry in readings.into_iter().map(Entry::Read).chain(missed) {
            let interval_seconds = self.0.get(entry.device()).map(|last| {
                // One short interval, as on both sides of a change of settings, is not its pace.
                last.age(time).max(last.interval_seconds.unwrap_or(0.0) / 2.0)
            });
            self.0.insert(entry.device().to_owned(), Last { entry, time, interval_seconds });
        }
        let mut whole = Snapshot { time, readings: Vec::new(), silent: Vec::new() };
        for last in self.0.values() {
            let max_age = INTERVALS * last.interval_seconds.unwrap_or(ASSUMED_INTERVAL);
            match &last.entry {
                Entry::Missed(silent, _) => whole.silent.push(silent.clone()),
                Entry::Read(reading) if last.age(time) > max_age => whole.silent.push(Silent {
                    name: reading.device.name.clone(),
                    kind: reading.device.kind,
                    error: format!("its readings stop at {:.0}", last.time),
                }),
                Entry::Read(reading) => whole.readings.push(reading.clone()),
            }
        }
        whole
    }
}

impl Last {
    fn age(&self, now: Timestamp) -> f64 {
        now.duration_since(self.time).as_secs_f64()
    }
}
