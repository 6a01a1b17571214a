//! How large history is, and how soon one port's past comes back from it.

use std::{
    fmt, fs,
    ops::Range,
    path::Path,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use weir_history::Store;
use weir_model::{
    counters::Key,
    history::{Entry, History, Query, Retention},
    reading::{Description, Reading},
    units::Timestamp,
};

use crate::load::{Device, INTERVAL, Size};

/// Five minutes, and twelve of those.
pub const POLLS_IN_A_SPOOL: u32 = 60;
pub const SPOOLS_IN_AN_HOUR: u32 = 12;
/// Well within the store's queue, beyond which it drops readings.
const MAX_WAITING: u64 = 512;
const REPEATS: usize = 3;

pub struct HistoryQueries {
    size: Size,
    polls: u32,
    /// A sample is one counter of one port at one time. These are the ones in Parquet.
    pub samples: usize,
    pub parquet_bytes: u64,
    changing_share: f64,
    spool_bytes_a_sample: f64,
    /// The slowest of a few queries, for a port of each kind of device.
    pub queries: Vec<(String, Duration)>,
}

pub(crate) struct Source {
    device: Device,
    description: Arc<Description>,
    keys: Vec<Key>,
}

impl HistoryQueries {
    /// The last spool stays one, as full as it gets, since a query must search all of it.
    pub fn measure(size: Size, spools: u32, polls_in_a_spool: u32) -> Result<Self> {
        let (folder, polls) = (tempfile::tempdir()?, spools * polls_in_a_spool);
        let start = Timestamp::now() - polls * INTERVAL;
        let sources: Vec<Source> = size.devices().map(Source::new).collect();
        for spool in 1..=spools {
            let store = Store::open(folder.path(), Retention::default())?;
            fill(
                &store,
                &sources,
                start,
                (spool - 1) * polls_in_a_spool..spool * polls_in_a_spool,
            )?;
            if spool < spools {
                store.close(Timestamp::now())?;
            }
        }
        let kinds = sources.chunk_by(|a, b| a.device.kind == b.device.kind);
        let queries = kinds.map(|alike| alike[alike.len() / 2].query(folder.path(), start, polls));

        let (mut in_a_poll, mut changing) = (0, 0);
        for source in &sources {
            let [before, after] = [0, 1].map(|poll| source.reading(start, poll).counters);
            in_a_poll += before.cells();
            for (key, column) in before.iter() {
                changing += column
                    .values()
                    .filter(|&(port, value)| after.get(key, port) != Some(value))
                    .count();
            }
        }
        let in_a_spool = in_a_poll * polls_in_a_spool as usize;
        Ok(Self {
            size,
            polls,
            samples: in_a_spool * (spools as usize - 1),
            parquet_bytes: bytes_in(folder.path(), "full")?,
            changing_share: changing as f64 / in_a_poll as f64,
            spool_bytes_a_sample: bytes_in(folder.path(), "spool")? as f64 / in_a_spool as f64,
            queries: queries.collect::<Result<_>>()?,
        })
    }
}

pub(crate) fn fill(
    store: &Store,
    sources: &[Source],
    start: Timestamp,
    polls: Range<u32>,
) -> Result<()> {
    let readings =
        polls.flat_map(|poll| sources.iter().map(move |source| source.reading(start, poll)));
    for (reading, count) in readings.zip(1..) {
        store.record(Entry::Read(reading));
        while store.health().kept + MAX_WAITING < count {
            ensure!(store.health().dropped == 0, "history lost readings: {:?}", store.health());
            sleep(Duration::from_millis(5));
        }
    }
    Ok(())
}

impl Source {
    pub(crate) fn new(device: Device) -> Self {
        Self { device, description: device.describe().into(), keys: device.kind.keys() }
    }

    /// Real polls come a little late, each by its own amount.
    fn reading(&self, start: Timestamp, poll: u32) -> Reading {
        let elapsed = poll * INTERVAL;
        let counters = self.device.counters(&self.keys, elapsed.as_millis() as u64);
        let noise = counters.of_port(0).next().map_or(0, |(_, value)| value % 1_000_000);
        Reading::new(
            self.description.clone(),
            start + elapsed + Duration::from_nanos(noise),
            counters,
        )
    }

    /// It fails unless every value comes back as it was stored.
    fn query(&self, folder: &Path, start: Timestamp, polls: u32) -> Result<(String, Duration)> {
        let row = self.device.ports() - 1;
        let port = self.device.port_name(row);
        let query = Query {
            since: start,
            until: Timestamp::now(),
            devices: [].into(),
            ports: [port.clone()].into(),
        };
        let mut slowest = Duration::ZERO;
        for _ in 0..REPEATS {
            let began = Instant::now();
            let snapshots = weir_history::query(folder, &query)?.snapshots;
            slowest = slowest.max(began.elapsed());
            let found = snapshots.into_iter().flat_map(|snapshot| snapshot.readings);
            let stored = (0..polls).map(|poll| self.reading(start, poll).counters.select(&[row]));
            ensure!(found.map(|reading| reading.counters).eq(stored), "{port} came back changed");
        }
        Ok((port.to_string(), slowest))
    }
}

/// Of the files with this ending, and of those in the folders with it.
fn bytes_in(history: &Path, ending: &str) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(history)? {
        let path = entry?.path();
        if path.extension().is_none_or(|found| found != ending) {
            continue;
        }
        bytes += match fs::read_dir(&path) {
            Ok(files) => files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?,
            Err(_) => path.metadata()?.len(),
        };
    }
    Ok(bytes)
}

impl fmt::Display for HistoryQueries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            size, polls, samples, parquet_bytes, changing_share, spool_bytes_a_sample, ..
        } = self;
        let (megabytes, each) =
            (*parquet_bytes as f64 / 1e6, *parquet_bytes as f64 / *samples as f64);
        writeln!(f, "{size}, for {polls} polls")?;
        writeln!(f, "  Parquet   {samples} samples in {megabytes:.0} MB: {each:.2} bytes each")?;
        writeln!(f, "  spool     {spool_bytes_a_sample:.2} bytes a sample")?;
        writeln!(f, "  changing  {:.0}% of the samples", 100.0 * changing_share)?;
        self.queries.iter().try_for_each(|(port, took)| {
            writeln!(f, "  query     {:.2} s for {port}", took.as_secs_f64())
        })
    }
}
