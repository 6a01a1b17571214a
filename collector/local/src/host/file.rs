//! Sysfs attributes: files of one short line.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use weir_model::hostlist::natural_order;

/// The kernel gives an attribute one page.
const PAGE: u64 = 4096;

/// The first line, or nothing if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(PAGE).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(
            String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default().trim().to_owned(),
        )),
        Err(error) if is_absence(&error) => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// For attributes that may well be unreadable, as an empty GID slot or a dead link's speed is.
pub(super) fn text(path: &Path) -> Option<String> {
    read(path).ok().flatten().filter(|text| !text.is_empty())
}

pub(super) fn number<T: std::str::FromStr>(path: &Path) -> Option<T> {
    text(path)?.parse().ok()
}

/// Plain decimal in one call: OFED takes other text for an arbitrary value, and debugfs takes a
/// leading zero for octal.
pub(super) fn write(path: &Path, value: u32) -> Result<(), String> {
    let line = format!("{value}\n");
    let written = OpenOptions::new().write(true).open(path).and_then(|mut file| {
        file.write_all(line.as_bytes())?;
        // Sysfs needs no truncating. An ordinary file does, and only now, so that it is never empty.
        let _ = file.set_len(line.len() as u64);
        Ok(())
    });
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// The names in a folder, in natural order. A folder that is not there has none.
pub(super) fn list(folder: &Path) -> Result<Vec<String>, String> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if is_absence(&error) => return Ok(Vec::new()),
        Err(error) => return Err(format!("cannot list {}: {error}", folder.display())),
    };
    let mut names: Vec<String> =
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    names.sort_by_cached_key(|name| natural_order(name));
    Ok(names)
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
