//! Upkeep, in the background: spools become segments, old segments are thinned, and the oldest go.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Weak,
    thread::sleep,
    time::Duration,
};

use weir_model::{history::Retention, reading::Timestamp};

use crate::{
    Shared, list, lock, put_in_order,
    segment::{self, FULL, Segment, THINNED, UNFINISHED},
    spool::Spool,
    thin::thin,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// With no new spool, only age changes anything, and a failure is not worth repeating at once.
const LOOKS_BETWEEN_ROUNDS: u32 = 30;
const HOUR: i64 = 3600;

/// Until the store is dropped.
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
        {
            let trouble = tidy(&shared, Timestamp::now()).err();
            lock(&shared.health).upkeep_error = trouble.map(|error| error.to_string());
        }
    }
}

/// Room is made first and last, whatever becomes of the rest.
pub(crate) fn tidy(shared: &Shared, now: Timestamp) -> io::Result<()> {
    let _turn = lock(&shared.tidying);
    let (folder, retention) = (&shared.folder, shared.retention());
    clear_leftovers(folder)?;
    make_room(shared, now)?;
    let rewritten = sealed_spools(shared)?.into_iter().try_for_each(|path| {
        let spool = Spool::open(&path, |_| true)?;
        Segment::make(
            folder,
            FULL,
            &[path],
            spool.devices.keys().map(|device| Ok(spool.entries(device))),
        )
    });
    let rewritten = rewritten.and_then(|()| thin_old(folder, retention, now));
    list(folder, UNFINISHED)?.iter().try_for_each(fs::remove_dir_all)?;
    make_room(shared, now).and(rewritten)
}

/// A kill may have come between making the newest segment and deleting its sources.
fn clear_leftovers(folder: &Path) -> io::Result<()> {
    list(folder, UNFINISHED)?.iter().try_for_each(fs::remove_dir_all)?;
    let made_at = |segment: &Segment| {
        segment.path.file_stem()?.to_str()?.rsplit('-').next()?.parse::<u128>().ok()
    };
    let newest = Segment::all(folder)?.into_iter().max_by_key(made_at);
    let replaced = newest.and_then(|segment| segment.index().ok()).unwrap_or_default().replaces;
    let paths = replaced.iter().filter_map(|name| Some(folder.join(Path::new(name).file_name()?)));
    paths.filter(|path| path.exists()).try_for_each(|path| segment::remove(&path))
}

fn sealed_spools(shared: &Shared) -> io::Result<Vec<PathBuf>> {
    let mut spools = list(&shared.folder, "spool")?;
    let open = lock(&shared.open_spool).clone();
    spools.retain(|spool| Some(spool) != open.as_ref());
    Ok(spools)
}

/// An hour at a time, once the whole of it is old enough.
fn thin_old(folder: &Path, retention: Retention, now: Timestamp) -> io::Result<()> {
    let oldest_full = now.as_second() - retention.full.as_seconds() as i64;
    let mut hours: BTreeMap<i64, Vec<Segment>> = BTreeMap::new();
    for segment in Segment::all(folder)?.into_iter().filter(|segment| !segment.is_thinned()) {
        hours.entry(segment.seconds.end / HOUR).or_default().push(segment);
    }
    let thin_hour = |segments: &[Segment]| {
        let mut readers = segments.iter().map(Segment::reader).collect::<io::Result<Vec<_>>>()?;
        let devices: BTreeSet<String> =
            readers.iter().flat_map(|reader| reader.devices().cloned()).collect();
        let thinned = devices.iter().map(|device| {
            let mut entries = readers
                .iter_mut()
                .map(|reader| reader.entries(device))
                .collect::<io::Result<Vec<_>>>()?
                .concat();
            put_in_order(&mut entries);
            Ok(thin(entries, retention.thinned_interval))
        });
        Segment::make(
            folder,
            THINNED,
            &segments.iter().map(|segment| segment.path.clone()).collect::<Vec<_>>(),
            thinned,
        )
    };
    // One damaged hour does not hold up the others.
    hours
        .range(..oldest_full / HOUR)
        .map(|(_, segments)| thin_hour(segments))
        .fold(Ok(()), Result::and)
}

fn make_room(shared: &Shared, now: Timestamp) -> io::Result<()> {
    let retention = shared.retention();
    let oldest_kept = now.as_second() - retention.thinned.max(retention.full).as_seconds() as i64;
    let segments = Segment::all(&shared.folder)?
        .into_iter()
        .map(|segment| (segment.path, segment.seconds.end < oldest_kept));
    let spools = sealed_spools(shared)?.into_iter().map(|spool| (spool, false));
    let items: Vec<(PathBuf, bool, u64)> = segments
        .chain(spools)
        .map(|(path, is_old)| (path.clone(), is_old, size_of(&path)))
        .collect();
    let open = lock(&shared.open_spool).as_deref().map_or(0, size_of);
    let mut size = open + items.iter().map(|(.., size)| size).sum::<u64>();
    // An eighth is kept for the open spool to grow into.
    let allowed = (retention.max_size.0 - retention.max_size.0 / 8)
        .min(size.saturating_sub(shared.shortage()?));
    for (path, is_old, item_size) in items {
        if is_old || size > allowed {
            segment::remove(&path)?;
            size -= item_size;
        }
    }
    lock(&shared.health).size_bytes = size;
    Ok(())
}

fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(files) => {
            files.flatten().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
        }
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
