//! Downsampling. Counters are cumulative, so totals stay exact and only short bursts are smoothed.

use std::{cell::RefCell, collections::BTreeSet, io, path::Path};

use weir_model::{columns::Columns, counters::Counter, history::Entry, units::Nanos};

use crate::{put_in_order, rows::tells_the_same, segment::Segment};

/// Gauges whose highest value is carried into the entry that is kept.
const PEAKS: [Counter; 2] = [Counter::PeakQueueBytes, Counter::WatchdogStormed];

/// Makes one segment of that level from several. What is sound in a damaged one is kept.
pub(crate) fn merge(
    folder: &Path,
    segments: &[Segment],
    level: u32,
    thinned_interval: Nanos,
) -> io::Result<()> {
    let (damaged, mut readers) = (RefCell::new(BTreeSet::<&Path>::new()), Vec::new());
    for segment in segments {
        match segment.reader() {
            Err(error) if segment.is_damaged_by(&error) => {
                _ = damaged.borrow_mut().insert(&segment.path)
            }
            reader => readers.push((segment, reader?)),
        }
    }
    let devices: BTreeSet<String> =
        readers.iter().flat_map(|(_, reader)| reader.devices().cloned()).collect();
    let interval = Nanos(thinned_interval.0.saturating_mul(level.into()));
    let merged = devices.iter().map(|device| {
        let mut entries = Vec::new();
        for (segment, reader) in &mut readers {
            match reader.entries(device) {
                Err(error) if segment.is_damaged_by(&error) => {
                    _ = damaged.borrow_mut().insert(&segment.path)
                }
                more => entries.extend(more?),
            }
        }
        put_in_order(&mut entries);
        Ok(if level == 0 { entries } else { thin(entries, interval) })
    });
    let sources = Vec::from_iter(segments.iter().map(|segment| segment.path.clone()));
    Segment::make(folder, level, &sources, merged, |source| damaged.borrow().contains(source))
}

/// Keeps the last entry of each interval, and both sides of every reset and change of settings.
fn thin(entries: Vec<Entry>, interval: Nanos) -> Vec<Entry> {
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
