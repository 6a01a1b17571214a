//! Keeps every reading, and gives them back. `docs/formats.md` has the layout on disk.
//!
//! A reading is appended to a spool as it comes. Every few minutes the spool becomes a segment of
//! Parquet files, sorted by device. Old segments are thinned, and thinned further when room is short.

mod keeper;
mod parquet;
mod query;
mod room;
mod rows;
mod segment;
mod spool;
mod thin;
mod writer;

use std::{
    collections::BTreeSet,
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

use weir_formats::state_file::set_aside;
use weir_model::{
    history::{Answer, Entry, Health, History, HistoryError, OnWritten, Query, Retention},
    units::Timestamp,
};

pub use crate::{
    query::{oldest, query},
    room::size_of,
};

const VERSION: u32 = 1;
/// Readings that may wait for the disk. Beyond this they are dropped.
const QUEUE: usize = 4096;

/// The one writer of a folder. Any number of processes may [`query`] it meanwhile.
pub struct Store {
    shared: Arc<Shared>,
    queue: Option<SyncSender<Queued>>,
    writer: Option<JoinHandle<()>>,
}

type Queued = (Entry, Option<OnWritten>);

struct Shared {
    folder: PathBuf,
    retention: Mutex<Retention>,
    health: Mutex<Health>,
    /// The spool that is being written, which must be left alone.
    open_spool: Mutex<Option<PathBuf>>,
    /// The names of the segments in which a query has met damage, until the keeper has mended them.
    suspects: Mutex<BTreeSet<String>>,
    /// Held while segments are made and deleted.
    tidying: Mutex<()>,
    _lock: File,
}

impl Store {
    /// Whatever a killed writer left is taken up again.
    pub fn open(folder: &Path, retention: Retention) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let version = folder.join("version");
        if !check_version(folder)? && version.metadata().is_ok_and(|file| file.len() > 0) {
            set_aside(&version)?;
        }
        let lock = File::options().create(true).append(true).open(&version)?;
        lock.try_lock()
            .map_err(|_| io::Error::other("another server is keeping its history here"))?;
        // On a full disk, the writer tries again before its first spool.
        let _ = write_version(folder);
        let health = Health { oldest: oldest(folder), ..Health::default() };
        let shared = Arc::new(Shared {
            folder: folder.to_owned(),
            retention: retention.into(),
            health: health.into(),
            suspects: Mutex::default(),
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

    fn enqueue(&self, queued: Queued) {
        if self.queue.as_ref().is_none_or(|queue| queue.try_send(queued).is_err()) {
            lock(&self.shared.health).dropped += 1;
        }
    }

    fn search(&self, wanted: &Query, with_spools: bool) -> Result<Answer, HistoryError> {
        let answer = query::search(&self.shared.folder, wanted, with_spools)?;
        let in_use = answer.damaged.iter().filter(|name| segment::is_segment(name));
        lock(&self.shared.suspects).extend(in_use.cloned());
        Ok(answer)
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
        self.enqueue((entry, None));
    }

    fn record_and_confirm(&self, entry: Entry, on_written: OnWritten) {
        self.enqueue((entry, Some(on_written)));
    }

    fn query(&self, wanted: &Query) -> Result<Answer, HistoryError> {
        self.search(wanted, true)
    }

    fn query_settled(&self, wanted: &Query) -> Result<Answer, HistoryError> {
        self.search(wanted, false)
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

    fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

/// False if the folder states none. A later one is an error.
fn check_version(folder: &Path) -> io::Result<bool> {
    match fs::read_to_string(folder.join("version")).unwrap_or_default().trim().parse() {
        Ok(VERSION) => Ok(true),
        Ok(other) => Err(io::Error::other(format!(
            "it has version {other}, and this Weir knows {VERSION}: upgrade Weir"
        ))),
        Err(_) => Ok(false),
    }
}

fn write_version(folder: &Path) -> io::Result<()> {
    if check_version(folder)? {
        Ok(())
    } else {
        fs::write(folder.join("version"), format!("{VERSION}\n"))
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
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
