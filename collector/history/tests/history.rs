#![allow(clippy::unwrap_used)]

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use weir_formats::state_file::damaged_files;
use weir_history::{Store, query};
use weir_kit::damaged_bytes;
use weir_model::{
    columns::Columns,
    counters::Counter,
    history::{Entry, History, Query, Retention},
    reading::{Description, PortInfo, Reading, Silent, Snapshot},
    topology::{DeviceKind, PortName},
    units::{Bytes, Timestamp},
};

/// Ahead of the clock, so that upkeep in the background finds nothing old.
fn at(second: u64) -> Timestamp {
    "2200-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs(second)
}

/// Every 5 s, with a gap, a reset, a breakout, a burst, absent counters and some beyond 2^63.
fn entries(name: &str, polls: std::ops::Range<u64>) -> impl Iterator<Item = Entry> {
    polls.map(move |poll| {
        if poll == 20 {
            let silent =
                Silent { name: name.into(), kind: DeviceKind::Switch, error: "no answer".into() };
            return Entry::Missed(silent, at(5 * poll));
        }
        let port =
            |row| PortInfo { name: format!("é{row}"), up: Some(true), ..PortInfo::default() };
        let ports: Vec<_> = (0..if poll < 40 { 3 } else { 70 }).map(port).collect();
        let mut counters = Columns::default();
        for row in 0..ports.len() {
            counters.set(
                Counter::RxBytes.of_port(),
                row,
                u64::MAX - (1 << 50) + poll * poll * 7919 * row as u64,
            );
        }
        counters.set(Counter::RxPauseFrames.at(3), 1, if poll < 30 { poll } else { poll - 30 });
        counters.set(Counter::PeakQueueBytes.at(3), 1, if poll == 3 { 9_000 } else { 10 });
        let device = Description { ports, ..Description::new(name, DeviceKind::Switch) };
        Entry::Read(Reading::new(device, at(5 * poll), counters))
    })
}

fn everything() -> Query {
    Query { since: at(0), until: at(1 << 30), devices: [].into(), ports: [].into() }
}

fn flatten(snapshots: Vec<Snapshot>) -> Vec<Entry> {
    let of = |Snapshot { time, readings, silent }| {
        readings
            .into_iter()
            .map(Entry::Read)
            .chain(silent.into_iter().map(move |silent| Entry::Missed(silent, time)))
    };
    snapshots.into_iter().flat_map(of).collect()
}

fn stored(folder: &Path, device: &str) -> Vec<Entry> {
    flatten(
        query(folder, &Query { devices: [device.to_owned()].into(), ..everything() })
            .unwrap()
            .snapshots,
    )
}

/// Dropped and not closed, it leaves its spool as a kill would.
fn fill(folder: &Path, retention: Retention, entries: impl Iterator<Item = Entry>) -> Store {
    let store = Store::open(folder, retention).unwrap();
    entries.for_each(|entry| store.record(entry));
    store
}

fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == ending)).collect()
}

#[test]
fn readings_come_back_exactly_from_the_spool_and_from_parquet() {
    let (folder, typical) = (TempDir::new().unwrap(), Retention::default());
    let folder = folder.path();
    // The first readings come late, as an agent's backlog does.
    drop(fill(
        folder,
        typical,
        entries("b", 10..80).chain(entries("a", 0..80)).chain(entries("b", 0..10)),
    ));
    for kind in ["spool", "full"] {
        assert_eq!(files(folder, kind).len(), 1);
        for device in ["a", "b"] {
            assert_eq!(stored(folder, device), Vec::from_iter(entries(device, 0..80)), "{kind}");
        }
        let wanted = Query {
            since: at(10),
            until: at(20),
            ports: [PortName::new("b", "é1")].into(),
            ..everything()
        };
        let snapshots = query(folder, &wanted).unwrap().snapshots;
        let pauses = snapshots.iter().flat_map(|snapshot| &snapshot.readings).map(|reading| {
            (reading.device.ports.len(), reading.counters.total(Counter::RxPauseFrames, 0).unwrap())
        });
        assert_eq!(Vec::from_iter(pauses), [(1, 2), (1, 3)]);
        Store::open(folder, typical).unwrap().close(at(0)).unwrap();
    }
}

#[test]
fn version_1_opens_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version-1");
    assert_eq!(stored(&folder, "a"), Vec::from_iter(entries("a", 0..44)));
    assert_eq!(stored(&folder, "b"), Vec::from_iter(entries("b", 18..22)));
}

#[test]
fn a_later_version_and_a_second_writer_are_refused() {
    let folder = TempDir::new().unwrap();
    let open = || Store::open(folder.path(), Retention::default());
    let first = open().unwrap();
    assert!(open().is_err_and(|error| error.to_string().contains("another server")));
    drop(first);
    fs::write(folder.path().join("version"), "2\n").unwrap();
    assert!(open().is_err_and(|error| error.to_string().contains("upgrade Weir")));
}

#[test]
fn a_torn_or_damaged_spool_gives_what_came_before_and_nothing_false() {
    let folder = TempDir::new().unwrap();
    drop(fill(folder.path(), Retention::default(), entries("a", 15..25)));
    let (spool, all) =
        (files(folder.path(), "spool").remove(0), Vec::from_iter(entries("a", 15..25)));
    let whole = fs::read(&spool).unwrap();
    fs::write(&spool, &whole[..whole.len() - 1]).unwrap();
    assert_eq!(stored(folder.path(), "a"), all[..9]);
    for bytes in damaged_bytes(&whole) {
        fs::write(&spool, bytes).unwrap();
        assert!(all.starts_with(&stored(folder.path(), "a")));
    }
}

#[test]
fn a_spool_that_loses_a_reading_to_damage_is_named_and_one_that_was_cut_short_is_not() {
    let folder = TempDir::new().unwrap();
    drop(fill(folder.path(), Retention::default(), entries("gpu001", 0..4)));
    let spool = files(folder.path(), "spool").remove(0);
    let whole = fs::read(&spool).unwrap();
    let is_named = |bytes: &[u8]| {
        fs::write(&spool, bytes).unwrap();
        !query(folder.path(), &everything()).unwrap().damaged.is_empty()
    };
    for at in 0..whole.len() {
        assert!(!is_named(&whole[..at]), "cut at {at}");
        for flipped in [0x01, 0x80] {
            let mut bytes = whole.clone();
            bytes[at] ^= flipped;
            assert!(is_named(&bytes), "{flipped:#x} at {at}");
        }
    }
}

#[test]
fn a_damaged_segment_is_named_and_the_others_still_answer() {
    let folder = TempDir::new().unwrap();
    fill(folder.path(), Retention::default(), entries("a", 15..25)).close(at(0)).unwrap();
    let segment = files(folder.path(), "full").remove(0);
    fill(folder.path(), Retention::default(), entries("a", 25..30)).close(at(0)).unwrap();
    let (file, name) = (files(&segment, "parquet").remove(0), segment.file_name().unwrap());
    let (whole, all) = (fs::read(&file).unwrap(), Vec::from_iter(entries("a", 15..30)));
    for bytes in damaged_bytes(&whole).step_by(3) {
        fs::write(&file, bytes).unwrap();
        let answer = query(folder.path(), &everything()).unwrap();
        if answer.damaged.is_empty() {
            assert_eq!(flatten(answer.snapshots), all);
        } else {
            assert_eq!(Vec::from_iter(&answer.damaged), [name.to_str().unwrap()]);
            assert_eq!(flatten(answer.snapshots), all[10..]);
        }
    }
}

#[test]
fn damage_is_set_aside_and_what_is_sound_beside_it_is_kept() {
    let (folder, typical) = (TempDir::new().unwrap(), Retention::default());
    let folder = folder.path();
    fill(folder, typical, entries("a", 0..10)).close(at(0)).unwrap();
    let segment = files(folder, "full").remove(0);
    fill(folder, typical, entries("a", 10..15)).close(at(0)).unwrap();
    fs::write(files(&segment, "parquet").remove(0), "rubbish").unwrap();
    let store = Store::open(folder, typical).unwrap();
    assert_eq!(store.query(&everything()).unwrap().damaged.len(), 1);
    store.close(at(0)).unwrap();
    assert!(!segment.exists());
    assert_eq!(damaged_files(folder).len(), 1);
    assert_eq!(stored(folder, "a"), Vec::from_iter(entries("a", 10..15)));
}

#[test]
fn a_kill_during_upkeep_loses_and_doubles_nothing() {
    let (folder, typical) = (TempDir::new().unwrap(), Retention::default());
    let folder = folder.path();
    drop(fill(folder, typical, entries("a", 0..10)));
    let spool = files(folder, "spool").remove(0);
    let bytes = fs::read(&spool).unwrap();
    Store::open(folder, typical).unwrap().close(at(0)).unwrap();
    fs::write(&spool, bytes).unwrap();
    fs::create_dir(folder.join("7.unfinished")).unwrap();
    assert_eq!(stored(folder, "a"), Vec::from_iter(entries("a", 0..10)));
    Store::open(folder, typical).unwrap().close(at(0)).unwrap();
    assert_eq!(["spool", "unfinished", "full"].map(|kind| files(folder, kind).len()), [0, 0, 1]);
}

#[test]
fn old_readings_are_thinned_with_their_peaks_and_breaks_and_at_last_deleted() {
    let (folder, typical) = (TempDir::new().unwrap(), Retention::default());
    fill(folder.path(), typical, entries("a", 0..60)).close(at(2 * 86_400)).unwrap();
    let kept = stored(folder.path(), "a");
    let polls = kept.iter().map(|entry| entry.time().duration_since(at(0)).as_secs() / 5);
    assert_eq!(Vec::from_iter(polls), [0, 11, 19, 20, 21, 23, 29, 30, 35, 39, 40, 47, 59]);
    let Entry::Read(first_minute) = &kept[1] else { panic!() };
    assert_eq!(first_minute.counters.total(Counter::PeakQueueBytes, 1), Some(9_000));

    Store::open(folder.path(), typical).unwrap().close(at(31 * 86_400)).unwrap();
    assert_eq!(stored(folder.path(), "a"), []);
}

/// Eight rounds of 400 polls, in this much room. Gives what is kept, and its size.
fn crowded(max_size: u64) -> (Vec<Entry>, u64) {
    let folder = TempDir::new().unwrap();
    let small = Retention { max_size: Bytes(max_size), ..Retention::default() };
    for polls in (0..8).map(|round| 400 * round..400 * (round + 1)) {
        let end = at(5 * polls.end);
        fill(folder.path(), small, entries("a", polls)).close(end).unwrap();
    }
    let kept = stored(folder.path(), "a");
    let store = Store::open(folder.path(), small).unwrap();
    assert_eq!(store.health().oldest, Some(kept[0].time()));
    let segments = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let files = segments.filter_map(|segment| fs::read_dir(segment).ok()).flatten();
    (kept, files.map(|file| file.unwrap().metadata().unwrap().len()).sum())
}

#[test]
fn at_its_size_history_is_thinned_and_still_reaches_as_far_back() {
    let (kept, size) = crowded(400_000);
    assert!(size <= 400_000 && kept.len() < 3200, "{size}");
    assert_eq!(kept[0].time(), at(0));
    assert!(kept.ends_with(&Vec::from_iter(entries("a", 3100..3200))));
}

#[test]
fn the_oldest_goes_only_when_thinning_is_not_enough() {
    let (kept, size) = crowded(30_000);
    assert!(size <= 30_000 && kept[0].time() > at(0), "{size}");
    assert_eq!(kept.last().unwrap().time(), at(5 * 3199));
}

#[test]
fn the_last_of_the_disk_is_left_to_others() {
    let folder = TempDir::new().unwrap();
    let store = fill(
        folder.path(),
        Retention { min_free: Bytes(u64::MAX), ..Retention::default() },
        entries("a", 0..5),
    );
    let wait_until = |is_done: &dyn Fn(u64, u64) -> bool| {
        while !is_done(store.health().kept, store.health().dropped) {
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    wait_until(&|kept, dropped| kept + dropped == 5);
    assert!(
        store.health().kept == 0
            && store.health().error.unwrap().contains("the disk has less than")
    );

    store.set_retention(Retention::default());
    entries("a", 5..6).for_each(|entry| store.record(entry));
    wait_until(&|kept, dropped| kept + dropped == 6);
    assert_eq!((stored(folder.path(), "a").len(), store.health().error), (1, None));
}
