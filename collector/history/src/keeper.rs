//! Upkeep, in the background: spools become segments, damaged ones are mended, and old ones are thinned.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Weak,
    thread::sleep,
    time::Duration,
};

use weir_model::{history::Retention, units::Timestamp};

use crate::{
    Shared, file_name, lock, oldest,
    room::{HOUR, make_room, remove_drafts, sealed_spools},
    segment::{self, Segment},
    spool::Spool,
    thin::merge,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// With no new spool, only age changes anything, and a failure is not worth repeating at once.
const LOOKS_BETWEEN_ROUNDS: u32 = 30;

/// Maintains the history's files until the store is dropped.
pub(crate) fn run(shared: &Weak<Shared>) {
    // On Linux this is for one thread. Polls and scrapes then go first while a spool is compacted.
    let _ = rustix::process::nice(10);
    let mut last_spool = None;
    for look in 0.. {
        sleep(LOOK_EVERY);
        let Some(shared) = shared.upgrade() else { return };
        let spool = lock(&shared.open_spool).clone();
        if std::mem::replace(&mut last_spool, spool.clone()) != spool
            || look % LOOKS_BETWEEN_ROUNDS == 0
            || !lock(&shared.suspects).is_empty()
        {
            let trouble = tidy(&shared, Timestamp::now()).err();
            lock(&shared.health).upkeep_error = trouble.map(|error| error.to_string());
        }
    }
}

/// Room is made whatever becomes of the rest.
pub(crate) fn tidy(shared: &Shared, now: Timestamp) -> io::Result<()> {
    let _turn = lock(&shared.tidying);
    let (folder, retention) = (&shared.folder, shared.retention());
    clear_leftovers(folder)?;
    let compact = |path: PathBuf| {
        let spool = Spool::open(&path, |_| true)?;
        let entries = spool.devices.keys().map(|device| Ok(spool.entries(device)));
        Segment::make(folder, 0, &[path], entries, |_| spool.is_damaged.get())
    };
    let rewritten = (sealed_spools(shared)?.into_iter().try_for_each(compact))
        .and(mend(shared))
        .and(thin_old(folder, retention, now));
    let made_room = make_room(shared, now);
    lock(&shared.health).oldest = oldest(folder);
    made_room.and(rewritten)
}

/// Keeps what is sound in the segments in which queries have met damage.
fn mend(shared: &Shared) -> io::Result<()> {
    let (suspects, interval) =
        (std::mem::take(&mut *lock(&shared.suspects)), shared.retention().thinned_interval);
    let mut segments = Segment::all(&shared.folder)?;
    segments.retain(|segment| suspects.contains(&file_name(&segment.path)));
    segments.chunks(1).try_for_each(|one| merge(&shared.folder, one, one[0].level, interval))
}

/// A kill may have come between making the newest segment and deleting its sources.
fn clear_leftovers(folder: &Path) -> io::Result<()> {
    remove_drafts(folder)?;
    let made_at = |segment: &Segment| {
        segment.path.file_stem()?.to_str()?.rsplit('-').next()?.parse::<u128>().ok()
    };
    let newest = Segment::all(folder)?.into_iter().max_by_key(made_at);
    let replaced = newest.and_then(|segment| segment.index().ok()).unwrap_or_default().replaces;
    let paths = replaced.iter().filter_map(|name| Some(folder.join(Path::new(name).file_name()?)));
    paths.filter(|path| path.exists()).try_for_each(|path| segment::remove(&path))
}

/// An hour at a time, once the whole of it is old enough.
fn thin_old(folder: &Path, retention: Retention, now: Timestamp) -> io::Result<()> {
    let oldest_full = now.as_second() - retention.full.as_seconds() as i64;
    let oldest_kept = now.as_second() - retention.thinned.as_seconds() as i64;
    let mut hours: BTreeMap<i64, Vec<Segment>> = BTreeMap::new();
    for segment in Segment::all(folder)? {
        if segment.level == 0 && segment.seconds.end >= oldest_kept {
            hours.entry(segment.seconds.end / HOUR).or_default().push(segment);
        }
    }
    let mut due = hours.range(..oldest_full / HOUR);
    due.try_for_each(|(_, segments)| merge(folder, segments, 1, retention.thinned_interval))
}
