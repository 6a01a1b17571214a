//! Reading history back. It takes no lock, and so works beside a running server.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io,
    path::Path,
    sync::Arc,
};

use weir_model::{
    history::{Answer, Entry, HistoryError, Query},
    reading::{Description, Reading, Snapshot},
    topology::PortName,
    units::Timestamp,
};

use crate::{check_version, file_name, list, put_in_order, segment::Segment, spool::Spool};

/// An answer is held in memory.
const MAX_VALUES: usize = 20_000_000;

pub fn query(folder: &Path, wanted: &Query) -> Result<Answer, HistoryError> {
    search(folder, wanted, true)
}

/// How far back it reaches. Returns `None` if it is empty.
pub fn oldest(folder: &Path) -> Option<Timestamp> {
    let segments = Segment::all(folder).ok()?.into_iter();
    let starts = segments.filter_map(|segment| Timestamp::from_second(segment.seconds.start).ok());
    // A spool is named after the time at which it was begun.
    let begun =
        |path: &Path| Timestamp::from_nanosecond(path.file_stem()?.to_str()?.parse().ok()?).ok();
    starts.chain(list(folder, "spool").ok()?.first().and_then(|path| begun(path))).min()
}

pub(crate) fn search(
    folder: &Path,
    wanted: &Query,
    with_spools: bool,
) -> Result<Answer, HistoryError> {
    let unreadable =
        |error: io::Error| HistoryError::Unreadable(format!("{}: {error}", folder.display()));
    if !check_version(folder).map_err(unreadable)? && oldest(folder).is_none() {
        return Err(unreadable(io::Error::other(
            "there is no history here: `weir serve` keeps it",
        )));
    }
    let attempt = || {
        let mut found =
            Found { wanted, entries: BTreeMap::new(), values: 0, damaged: BTreeSet::new() };
        found.gather(folder, with_spools).map(|()| found)
    };
    // A file that vanishes has been made into another, which a second look finds.
    let found = (0..3)
        .map(|_| attempt())
        .find(|result| !matches!(result, Err(error) if error.kind() == io::ErrorKind::NotFound));
    let mut found = found.unwrap_or_else(attempt).map_err(unreadable)?;
    if found.values > MAX_VALUES {
        Err(HistoryError::TooMuch(MAX_VALUES))
    } else {
        Ok(Answer {
            damaged: std::mem::take(&mut found.damaged),
            snapshots: found.into_snapshots(),
        })
    }
}

struct Found<'a> {
    wanted: &'a Query,
    entries: BTreeMap<String, Vec<Entry>>,
    values: usize,
    damaged: BTreeSet<String>,
}

impl Found<'_> {
    /// Spools are listed first: one that is made into a segment meanwhile is then seen twice or
    /// missed aloud, and never lost.
    fn gather(&mut self, folder: &Path, with_spools: bool) -> io::Result<()> {
        let wanted = self.wanted;
        for path in list(folder, "spool")?.into_iter().filter(|_| with_spools) {
            let spool = Spool::open(&path, |device| wanted.wants_device(device))?;
            for device in spool.devices.keys() {
                if !self.add(device, spool.entries(device)) {
                    return Ok(());
                }
            }
            self.damaged.extend(spool.is_damaged.get().then(|| file_name(&path)));
        }
        let overlaps = |segment: &Segment| {
            segment.seconds.start <= wanted.until.as_second()
                && segment.seconds.end > wanted.since.as_second()
        };
        for segment in Segment::all(folder)?.into_iter().filter(overlaps) {
            let Some(mut reader) = self.unless_damaged(&segment, segment.reader())? else {
                continue;
            };
            let devices = reader.devices().filter(|device| wanted.wants_device(device));
            for device in Vec::from_iter(devices.cloned()) {
                let entries = self.unless_damaged(&segment, reader.entries(&device))?;
                if !self.add(&device, entries.unwrap_or_default()) {
                    return Ok(());
                }
            }
        }
        let set_aside = Segment::set_aside_in(folder)?.into_iter().filter(overlaps);
        self.damaged.extend(set_aside.map(|segment| file_name(&segment.path)));
        Ok(())
    }

    fn unless_damaged<T>(
        &mut self,
        segment: &Segment,
        read: io::Result<T>,
    ) -> io::Result<Option<T>> {
        match read {
            Err(error) if segment.is_damaged_by(&error) => {
                self.damaged.insert(file_name(&segment.path));
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    /// False once there is too much.
    fn add(&mut self, device: &str, entries: Vec<Entry>) -> bool {
        let mut narrower = Narrower::default();
        for entry in entries
            .into_iter()
            .filter(|entry| (self.wanted.since..self.wanted.until).contains(&entry.time()))
        {
            let entry = match entry {
                Entry::Read(reading) if !self.wanted.wants_all_of(device) => {
                    Entry::Read(narrower.narrow(reading, self.wanted))
                }
                whole => whole,
            };
            // A column costs as much as a dozen values.
            self.values += if let Entry::Read(reading) = &entry {
                32 + reading.counters.cells() + 12 * reading.counters.iter().count()
            } else {
                32
            };
            self.entries.entry(device.to_owned()).or_default().push(entry);
        }
        self.values <= MAX_VALUES
    }

    /// Devices are polled at their own moments, so a snapshot ends when one of them comes round again.
    fn into_snapshots(mut self) -> Vec<Snapshot> {
        self.entries.values_mut().for_each(put_in_order);
        let mut entries: Vec<Entry> = self.entries.into_values().flatten().collect();
        entries.sort_by_key(Entry::time);
        let (mut snapshots, mut in_last) = (Vec::<Snapshot>::new(), HashSet::new());
        for entry in entries {
            if snapshots.is_empty() || in_last.contains(entry.device()) {
                snapshots.push(Snapshot {
                    time: entry.time(),
                    readings: Vec::new(),
                    silent: Vec::new(),
                });
                in_last.clear();
            }
            in_last.insert(entry.device().to_owned());
            let Some(snapshot) = snapshots.last_mut() else { continue };
            snapshot.time = entry.time();
            match entry {
                Entry::Read(reading) => snapshot.readings.push(reading),
                Entry::Missed(silent, _) => snapshot.silent.push(silent),
            }
        }
        snapshots
    }
}

/// Cuts readings down to the ports asked for. Those that shared a description still do.
#[derive(Default)]
struct Narrower(Option<(Arc<Description>, Arc<Description>, Vec<usize>)>);

impl Narrower {
    fn narrow(&mut self, reading: Reading, wanted: &Query) -> Reading {
        self.0.take_if(|(whole, ..)| !Arc::ptr_eq(whole, &reading.device));
        let (_, device, rows) = self.0.get_or_insert_with(|| {
            let whole = &reading.device;
            let rows: Vec<usize> = (0..whole.ports.len())
                .filter(|&row| {
                    wanted.ports.contains(&PortName::new(&whole.name, &whole.ports[row].name))
                })
                .collect();
            let ports = rows.iter().map(|&row| whole.ports[row].clone()).collect();
            (whole.clone(), Arc::new(Description { ports, ..Description::clone(whole) }), rows)
        });
        Reading { device: device.clone(), counters: reading.counters.select(rows), ..reading }
    }
}
