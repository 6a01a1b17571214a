//! Downsampling. Counters are cumulative, so totals stay exact and only short bursts are smoothed.

use weir_model::{
    counters::{Columns, Counter},
    history::Entry,
    units::Nanos,
};

use crate::rows::tells_the_same;

/// Gauges whose highest value is carried into the entry that is kept.
const PEAKS: [Counter; 2] = [Counter::PeakQueueBytes, Counter::WatchdogStormed];

/// Keeps the last entry of each interval, and both sides of every reset and change of settings.
pub(crate) fn thin(entries: Vec<Entry>, interval: Nanos) -> Vec<Entry> {
    let slot = |entry: &Entry| entry.time().as_nanosecond() / i128::from(interval.0.max(1));
    let breaks: Vec<bool> = entries
        .windows(2)
        .map(|pair| !tells_the_same(&pair[0], &pair[1]) || restarts(&pair[0], &pair[1]))
        .collect();
    let is_kept = |place: usize| {
        place == 0
            || breaks[place - 1]
            || breaks
                .get(place)
                .is_none_or(|&after| after || slot(&entries[place]) != slot(&entries[place + 1]))
    };
    let kept: Vec<bool> = (0..entries.len()).map(is_kept).collect();

    let (mut thinned, mut passed_over) = (Vec::new(), None::<Columns<u64>>);
    for (mut entry, is_kept) in entries.into_iter().zip(kept) {
        if let Entry::Read(reading) = &mut entry {
            for (key, column) in passed_over
                .iter()
                .flat_map(|earlier| PEAKS.into_iter().flat_map(|peak| earlier.of_counter(peak)))
            {
                for (port, peak) in column
                    .values()
                    .filter(|&(port, peak)| Some(peak) > reading.counters.get(key, port))
                    .collect::<Vec<_>>()
                {
                    reading.counters.set(key, port, peak);
                }
            }
            passed_over = (!is_kept).then(|| reading.counters.clone());
        }
        thinned.extend(is_kept.then_some(entry));
    }
    thinned
}

fn restarts(before: &Entry, after: &Entry) -> bool {
    let (Entry::Read(before), Entry::Read(after)) = (before, after) else { return false };
    let mut cumulative = after.counters.iter().filter(|(key, _)| !key.counter.is_gauge());
    cumulative.any(|(key, later)| {
        before.counters.column(key).is_some_and(|earlier| {
            later.values().any(|(port, value)| Some(value) < earlier.get(port))
        })
    })
}
