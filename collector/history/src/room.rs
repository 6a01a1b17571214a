//! Keeps history within its size. It is thinned further and further, and deleted only when that is not enough.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use weir_model::units::Timestamp;

use crate::{
    Shared, list, lock,
    segment::{self, Segment, UNFINISHED},
    thin::merge,
    writer::MAX_SPOOL_BYTES,
};

pub(crate) const HOUR: i64 = 3600;
/// Each level of thinning, and the seconds that one of its segments spans.
const LEVELS: [(u32, i64); 4] = [(1, HOUR), (5, 6 * HOUR), (15, 24 * HOUR), (60, 24 * HOUR)];
/// The newest readings stay whole in this share of the room.
const WHOLE_SHARE: u64 = 4;

pub(crate) fn make_room(shared: &Shared, now: Timestamp) -> io::Result<()> {
    let (folder, retention) = (&shared.folder, shared.retention());
    let oldest_kept = now.as_second() - retention.thinned.max(retention.full).as_seconds() as i64;
    for segment in [Segment::all(folder)?, Segment::set_aside_in(folder)?].concat() {
        if segment.seconds.end < oldest_kept {
            segment::remove(&segment.path)?;
        }
    }
    remove_drafts(folder)?;
    // An eighth is kept for the open spool to grow into.
    let (size, cap) = (size_of(folder), retention.max_size.0 - retention.max_size.0 / 8);
    let wanted_free = retention.min_free.0.saturating_add(MAX_SPOOL_BYTES.min(size / 8));
    let shortage = wanted_free.saturating_sub(shared.free_bytes()?);
    // History is not given up for a disk that something else has filled, and that would stay short.
    let allowed =
        cap.min(if shortage <= size - size / WHOLE_SHARE { size - shortage } else { size });

    let thinned = thin_to(shared, allowed);
    remove_drafts(folder)?;
    let mut size = size_of(folder);
    let oldest_full = now.as_second() - retention.full.as_seconds() as i64;
    let segments = [Segment::set_aside_in(folder)?, Segment::all(folder)?].concat().into_iter();
    let segments = segments.map(|segment| (segment.seconds.end < oldest_full, segment.path));
    for (is_old, path) in
        segments.chain(sealed_spools(shared)?.into_iter().map(|spool| (false, spool)))
    {
        // A disk that is short takes nothing recent.
        if size > if is_old { allowed } else { cap } {
            size = size.saturating_sub(size_of(&path));
            segment::remove(&path)?;
        }
    }
    lock(&shared.health).size_bytes = size;
    thinned
}

fn thin_to(shared: &Shared, allowed: u64) -> io::Result<()> {
    let folder = &shared.folder;
    while size_of(folder) > allowed {
        let Some((level, segments)) = next_to_thin(Segment::all(folder)?, allowed) else { break };
        merge(folder, &segments, level, shared.retention().thinned_interval)?;
    }
    Ok(())
}

/// The segments that are oldest for the interval that they would get, with that level. So the
/// interval grows in step with age.
fn next_to_thin(segments: Vec<Segment>, allowed: u64) -> Option<(u32, Vec<Segment>)> {
    let (newest, mut newer_bytes) = (segments.last()?.seconds.end, 0);
    let mut groups: BTreeMap<(u32, i64), Vec<Segment>> = BTreeMap::new();
    for segment in segments.into_iter().rev() {
        if segment.level == 0 && newer_bytes < allowed / WHOLE_SHARE {
            newer_bytes += size_of(&segment.path);
        } else if let Some(&(level, span)) = LEVELS.iter().find(|(next, _)| *next > segment.level) {
            groups.entry((level, (segment.seconds.end - 1) / span)).or_default().push(segment);
        }
    }
    let age_in_intervals = |((level, _), segments): &((u32, i64), Vec<Segment>)| {
        (newest - segments[0].seconds.end) / i64::from(*level)
    };
    groups.into_iter().max_by_key(age_in_intervals).map(|((level, _), segments)| (level, segments))
}

pub(crate) fn remove_drafts(folder: &Path) -> io::Result<()> {
    list(folder, UNFINISHED)?.iter().try_for_each(fs::remove_dir_all)
}

/// The bytes of a file, or of all that is in a folder.
pub fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

pub(crate) fn sealed_spools(shared: &Shared) -> io::Result<Vec<PathBuf>> {
    let mut spools = list(&shared.folder, "spool")?;
    let open = lock(&shared.open_spool).clone();
    spools.retain(|spool| Some(spool) != open.as_ref());
    Ok(spools)
}
