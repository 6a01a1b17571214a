//! The inspections' pages on disk: a file of JSON lines for each hour. Anyone may read while the server writes.

use std::{
    collections::HashSet,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use weir_api::Failure;
use weir_formats::state_file::write_atomically;
use weir_inspection::jobs::Page;
use weir_model::units::Timestamp;

const FOLDER: &str = "chronicle";
/// A file is named `HOUR.v1.jsonl`, after the Unix hour in which its pages end.
const ENDING: &str = "v1.jsonl";
/// The page that is not yet full, so that a stop or a kill loses none of it.
const OPEN_PAGE: &str = "open.v1.json";
const HOUR: i64 = 3600;
const MAX_BYTES: u64 = 2 << 30;

pub struct Chronicle(PathBuf);

impl Chronicle {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join(FOLDER))
    }

    /// Appends a page. With each new file, those go that are older than `kept_for` or beyond the limit on size.
    pub fn append(&self, page: &Page, kept_for: Duration) -> io::Result<()> {
        let file = self.0.join(format!("{:08}.{ENDING}", page.until.as_second() / HOUR));
        if !file.exists() {
            fs::create_dir_all(&self.0)?;
            let (oldest, mut bytes) =
                ((page.until.as_second() - kept_for.as_secs() as i64) / HOUR, 0);
            for (hour, path) in self.files()?.into_iter().rev() {
                bytes += path.metadata()?.len();
                if hour < oldest || bytes > MAX_BYTES {
                    fs::remove_file(path)?;
                }
            }
        }
        // A line begins with its break, so that one that a kill cut short spoils no other.
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(file)?
            .write_all(&[&b"\n"[..], &serde_json::to_vec(page)?].concat())
    }

    pub fn save_open_page(&self, page: &Page) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        write_atomically(&self.0.join(OPEN_PAGE), &serde_json::to_vec(page)?)
    }

    /// The last that was saved. It may have been appended since, with more in it.
    pub fn open_page(&self) -> Option<Page> {
        serde_json::from_slice(&fs::read(self.0.join(OPEN_PAGE)).ok()?).ok()
    }

    /// Gives each page that touches that time, in order. A damaged one is a gap.
    pub fn read(
        &self,
        (since, until): (Timestamp, Timestamp),
        mut take: impl FnMut(&Page),
    ) -> Result<(), Failure> {
        let (hours, unreadable) =
            (since.as_second() / HOUR..=until.as_second() / HOUR + 1, |error| {
                Failure::incomplete(format!("{}: {error}", self.0.display()))
            });
        let (open_page, mut starts) = (self.open_page(), HashSet::new());
        let mut take = |page: Page| {
            if page.since <= until && page.until >= since && starts.insert(page.since) {
                take(&page);
            }
        };
        for (_, path) in
            self.files().map_err(unreadable)?.into_iter().filter(|(hour, _)| hours.contains(hour))
        {
            let bytes = fs::read(path).map_err(unreadable)?;
            let pages = bytes
                .split(|&byte| byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<Page>(line).ok());
            pages.for_each(&mut take);
        }
        open_page.into_iter().for_each(take);
        Ok(())
    }

    /// Oldest first.
    fn files(&self) -> io::Result<Vec<(i64, PathBuf)>> {
        let mut files = Vec::new();
        for entry in
            self.0.exists().then(|| fs::read_dir(&self.0)).transpose()?.into_iter().flatten()
        {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            match name
                .to_string_lossy()
                .split_once('.')
                .and_then(|(hour, ending)| Some((hour.parse().ok()?, ending)))
            {
                Some((hour, ENDING)) => files.push((hour, path)),
                Some((_, ending)) if ending.ends_with(".jsonl") => {
                    return Err(io::Error::other(format!(
                        "{} is of a later version: upgrade Weir",
                        name.display()
                    )));
                }
                _ => {}
            }
        }
        files.sort();
        Ok(files)
    }
}
