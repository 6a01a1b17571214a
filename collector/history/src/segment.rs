//! A folder of Parquet files, with an index of where each device is. It appears whole or not at all.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use weir_formats::state_file::{DAMAGED, set_aside};
use weir_model::{history::Entry, units::Timestamp};

use crate::{list, parquet, put_in_order, rows::Rows};

const FULL: &str = "full";
const THINNED: &str = "thinned";
pub(crate) const UNFINISHED: &str = "unfinished";
const INDEX: &str = "index.json";
/// A query decodes a whole row group, and a file is held in memory until it is written.
const ROWS_IN_A_GROUP: usize = 2048;
const CELLS_IN_A_FILE: usize = 3_000_000;

/// Named `FIRST-LAST-ID.KIND`, where the first two are the seconds that it covers. One that is
/// thinned further is `FIRST-LAST-LEVEL-ID.thinned`.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) path: PathBuf,
    pub(crate) seconds: Range<i64>,
    /// It has one poll in so many of `thinned_interval`. At 0 it has every poll.
    pub(crate) level: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// The spools and segments that it was made from, which are no longer needed.
    pub(crate) replaces: Vec<String>,
    groups: Vec<Group>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    file: String,
    number: usize,
    devices: Vec<String>,
    checks: [parquet::Checked; 2],
}

/// Reads a segment a device at a time. In order of name, each row group is decoded only once.
pub(crate) struct Reader {
    path: PathBuf,
    index: Index,
    decoded: Option<(usize, Rows)>,
}

impl Segment {
    /// Oldest first.
    pub(crate) fn all(folder: &Path) -> io::Result<Vec<Self>> {
        Ok(Self::of_paths([list(folder, FULL)?, list(folder, THINNED)?].concat()))
    }

    /// Those that were found damaged.
    pub(crate) fn set_aside_in(folder: &Path) -> io::Result<Vec<Self>> {
        Ok(Self::of_paths(list(folder, DAMAGED)?))
    }

    fn of_paths(paths: Vec<PathBuf>) -> Vec<Self> {
        let segment = |path: PathBuf| {
            let parts: Vec<&str> = path.file_stem()?.to_str()?.split('-').collect();
            let (first, last, level) = match parts[..] {
                [first, last, level, _] => (first, last, level.parse().ok()?),
                [first, last, _] => (first, last, u32::from(path.extension()? == THINNED)),
                _ => return None,
            };
            Some(Self { seconds: first.parse().ok()?..last.parse().ok()?, level, path })
        };
        let mut all: Vec<Self> = paths.into_iter().filter_map(segment).collect();
        all.sort_by_key(|segment| segment.seconds.end);
        all
    }

    /// Writes a segment from each device's entries, in order of name. Once it is on disk its sources are deleted, or
    /// set aside if they have turned out to be damaged.
    pub(crate) fn make(
        folder: &Path,
        level: u32,
        sources: &[PathBuf],
        devices: impl Iterator<Item = io::Result<Vec<Entry>>>,
        is_damaged: impl Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let id = Timestamp::now().as_nanosecond();
        let draft = folder.join(format!("{id}.{UNFINISHED}"));
        fs::create_dir(&draft)?;
        let replaces = sources
            .iter()
            .filter_map(|source| Some(source.file_name()?.to_str()?.to_owned()))
            .collect();
        let mut maker = Maker {
            folder: &draft,
            index: Index { replaces, groups: Vec::new() },
            waiting: Vec::new(),
            files: 0,
        };
        let (mut first, mut last) = (i64::MAX, 0);
        for entries in devices {
            let mut entries = entries?;
            put_in_order(&mut entries);
            for second in entries.iter().map(|entry| entry.time().as_second().max(0)) {
                (first, last) = (first.min(second), last.max(second + 1));
            }
            maker.add(&entries)?;
        }
        maker.flush()?;
        if maker.index.groups.is_empty() {
            fs::remove_dir(&draft)?;
        } else {
            fs::write(draft.join(INDEX), serde_json::to_vec(&maker.index)?)?;
            [draft.join(INDEX), draft.clone()]
                .iter()
                .try_for_each(|path| File::open(path)?.sync_all())?;
            let ending = match level {
                0 => format!("{id}.{FULL}"),
                1 => format!("{id}.{THINNED}"),
                _ => format!("{level}-{id}.{THINNED}"),
            };
            fs::rename(&draft, folder.join(format!("{first:010}-{last:010}-{ending}")))?;
            File::open(folder)?.sync_all()?;
        }
        sources.iter().try_for_each(|source| {
            if is_damaged(source) { set_aside(source).map(drop) } else { remove(source) }
        })
    }

    /// Whether an error in reading it is the segment's own fault. One that has vanished was made into another.
    pub(crate) fn is_damaged_by(&self, error: &io::Error) -> bool {
        match error.kind() {
            io::ErrorKind::NotFound => self.path.exists(),
            _ => error.raw_os_error().is_none_or(|code| {
                [Errno::IO, Errno::NOTDIR, Errno::ISDIR].contains(&Errno::from_raw_os_error(code))
            }),
        }
    }

    pub(crate) fn index(&self) -> io::Result<Index> {
        Ok(serde_json::from_slice(&fs::read(self.path.join(INDEX))?)?)
    }

    pub(crate) fn reader(&self) -> io::Result<Reader> {
        Ok(Reader { path: self.path.clone(), index: self.index()?, decoded: None })
    }
}

pub(crate) fn is_segment(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|kind| kind == FULL || kind == THINNED)
}

/// A segment is renamed first, so that no reader finds half of one.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return fs::remove_file(path);
    }
    let doomed = path.with_extension(UNFINISHED);
    fs::rename(path, &doomed).and_then(|()| fs::remove_dir_all(doomed))
}

struct Maker<'a> {
    folder: &'a Path,
    index: Index,
    waiting: Vec<Rows>,
    files: usize,
}

impl Maker<'_> {
    fn add(&mut self, entries: &[Entry]) -> io::Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        if self.waiting.last().is_none_or(|rows| rows.len() >= ROWS_IN_A_GROUP) {
            if self
                .waiting
                .iter()
                .map(|rows| rows.len() * (rows.counters.len() + 10))
                .sum::<usize>()
                >= CELLS_IN_A_FILE
            {
                self.flush()?;
            }
            self.index.groups.push(Group {
                file: self.file_name(),
                number: self.waiting.len(),
                devices: Vec::new(),
                checks: Default::default(),
            });
            self.waiting.push(Rows::default());
        }
        if let Some((rows, group)) = self.waiting.last_mut().zip(self.index.groups.last_mut()) {
            rows.add(entries);
            group.devices.push(first.device().to_owned());
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.waiting.is_empty() {
            let checks = parquet::write(
                &self.folder.join(self.file_name()),
                std::mem::take(&mut self.waiting),
            )?;
            for (group, checks) in self.index.groups.iter_mut().rev().zip(checks.into_iter().rev())
            {
                group.checks = checks;
            }
            self.files += 1;
        }
        Ok(())
    }

    fn file_name(&self) -> String {
        format!("{:04}.parquet", self.files)
    }
}

impl Reader {
    pub(crate) fn devices(&self) -> impl Iterator<Item = &String> {
        self.index.groups.iter().flat_map(|group| &group.devices)
    }

    pub(crate) fn entries(&mut self, device: &str) -> io::Result<Vec<Entry>> {
        let groups = &self.index.groups;
        let place = groups.partition_point(|group| {
            group.devices.last().is_some_and(|last| last.as_str() < device)
        });
        let Some(group) =
            groups.get(place).filter(|group| group.devices.iter().any(|name| name == device))
        else {
            return Ok(Vec::new());
        };
        let file = self.path.join(&group.file);
        let (_, rows) = match self.decoded.take().filter(|(decoded, _)| *decoded == place) {
            Some(decoded) => self.decoded.insert(decoded),
            None => self.decoded.insert((place, parquet::read(&file, group.number, group.checks)?)),
        };
        rows.runs()
            .find(|(name, _)| *name == device)
            .map_or(Ok(Vec::new()), |(_, range)| rows.entries(range))
    }
}
