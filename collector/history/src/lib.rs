//! Keeps every reading, and gives them back. `docs/history.md` has the layout on disk.
//!
//! A reading is appended to a spool as it comes. Every few minutes the spool becomes a segment of
//! Parquet files, sorted by device. Old segments are thinned, and the oldest are deleted.

mod keeper;
mod parquet;
mod query;
mod rows;
mod segment;
mod spool;
mod thin;
mod writer;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use weir_model::{
    history::{Entry, Health, History, HistoryError, Query, Retention},
    reading::{Snapshot, Timestamp},
};

pub use crate::query::query;

const VERSION: &str = "1";
/// Readings that may wait for the disk. Beyond this they are dropped.
const QUEUE: usize = 4096;

/// The one writer of a folder. Any number of processes may [`query`] it meanwhile.
pub struct Store {
    shared: Arc<Shared>,
    queue: Option<SyncSender<Entry>>,
    writer: Option<JoinHandle<()>>,
}

struct Shared {
    folder: PathBuf,
    retention: Mutex<Retention>,
    health: Mutex<Health>,
    /// The spool that is being written, which must be left alone.
    open_spool: Mutex<Option<PathBuf>>,
    /// Held while segments are made and deleted.
    tidying: Mutex<()>,
    _lock: File,
}

impl Store {
    /// Whatever a killed writer left is taken up again.
    pub fn open(folder: &Path, retention: Retention) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        if !check_version(folder)? {
            fs::write(folder.join("version"), format!("{VERSION}\n"))?;
        }
        let lock = File::open(folder.join("version"))?;
        lock.try_lock()
            .map_err(|_| io::Error::other("another server is keeping its history here"))?;
        let shared = Arc::new(Shared {
            folder: folder.to_owned(),
            retention: retention.into(),
            health: Mutex::default(),
            open_spool: Mutex::default(),
            tidying: Mutex::default(),
            _lock: lock,
        });
        let ((queue, entries), for_writer, for_keeper) =
            (mpsc::sync_channel(QUEUE), shared.clone(), Arc::downgrade(&shared));
        let writer = thread::Builder::new()
            .name("history-writer".into())
            .spawn(move || writer::run(&for_writer, &entries))?;
        thread::Builder::new()
            .name("history-keeper".into())
            .spawn(move || keeper::run(&for_keeper))?;
        Ok(Self { shared, queue: Some(queue), writer: Some(writer) })
    }

    /// Writes out what is waiting, and does at once the upkeep that would be due at `now`.
    pub fn close(mut self, now: Timestamp) -> io::Result<()> {
        self.stop_writing();
        let (result, shared) = (keeper::tidy(&self.shared, now), Arc::downgrade(&self.shared));
        drop(self);
        // The keeper may be in a round of its own, and until that ends the folder stays locked.
        while shared.strong_count() > 0 {
            thread::sleep(Duration::from_millis(5));
        }
        result
    }

    fn stop_writing(&mut self) {
        self.queue = None;
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.stop_writing();
    }
}

impl History for Store {
    fn record(&self, entry: Entry) {
        if self.queue.as_ref().is_none_or(|queue| queue.try_send(entry).is_err()) {
            lock(&self.shared.health).dropped += 1;
        }
    }

    fn query(&self, wanted: &Query) -> Result<Vec<Snapshot>, HistoryError> {
        query(&self.shared.folder, wanted)
    }

    fn query_settled(&self, wanted: &Query) -> Result<Vec<Snapshot>, HistoryError> {
        query::search(&self.shared.folder, wanted, false)
    }

    fn health(&self) -> Health {
        lock(&self.shared.health).clone()
    }

    fn set_retention(&self, retention: Retention) {
        *lock(&self.shared.retention) = retention;
    }
}

impl Shared {
    fn retention(&self) -> Retention {
        *lock(&self.retention)
    }

    /// How far the disk is below what must be left free.
    fn shortage(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        Ok(self.retention().min_free.0.saturating_sub(disk.f_bavail.saturating_mul(disk.f_frsize)))
    }
}

/// False for a folder that has no history yet.
fn check_version(folder: &Path) -> io::Result<bool> {
    let found = fs::read_to_string(folder.join("version")).unwrap_or_default();
    match found.trim() {
        "" => Ok(false),
        VERSION => Ok(true),
        other => Err(io::Error::other(format!(
            "it has version {other:.20}, and this Weir knows {VERSION}: upgrade Weir"
        ))),
    }
}

/// What is in the folder with this ending, oldest first.
fn list(folder: &Path, ending: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == ending));
    paths.sort();
    Ok(paths)
}

/// In order of time, with one entry for each time.
fn put_in_order(entries: &mut Vec<Entry>) {
    entries.sort_by_key(Entry::time);
    entries.dedup_by_key(|entry| entry.time());
}

fn damaged(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
