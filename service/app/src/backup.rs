//! A copy of the state folder, which may be taken while a server runs.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Component, Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_api::Failure;
use weir_formats::state_file::StateFile;
use weir_model::units::Timestamp;

const MANIFEST: &str = "backup.json";
const VERSION: u32 = 1;
/// Locks, drafts, what was set aside, and what SQLite folds into its copy.
const NOT_COPIED: [&str; 8] =
    [".lock", ".marker", ".new", ".unfinished", ".damaged", "-journal", "-wal", "-shm"];

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub time: Timestamp,
    /// Each one's SHA-256.
    pub files: BTreeMap<PathBuf, String>,
}

/// `to` appears whole or not at all.
pub fn back_up(state_dir: &Path, to: &Path, with_history: bool) -> Result<Manifest, Failure> {
    let mut files = Vec::new();
    list(state_dir, Path::new(""), &mut files)
        .map_err(|error| Failure::usage(format!("{}: {error}", state_dir.display())))?;
    files.retain(|file| with_history || !file.starts_with("history"));
    fill(to, |draft| {
        let mut manifest = Manifest { time: Timestamp::now(), files: BTreeMap::new() };
        for file in files {
            match copy(
                &state_dir.join(&file),
                &draft.join(&file),
                file.extension().is_some_and(|ending| ending == "sqlite"),
            ) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(Failure::incomplete(format!(
                        "the server has just replaced {}: try again",
                        file.display()
                    )));
                }
                digest => manifest.files.insert(
                    file.clone(),
                    digest.map_err(|error| {
                        Failure::incomplete(format!("{}: {error}", file.display()))
                    })?,
                ),
            };
        }
        StateFile::new(draft.join(MANIFEST), VERSION)
            .store(&manifest)
            .map_err(Failure::incomplete)?;
        Ok(manifest)
    })
}

/// It never overwrites: `state_dir` must be empty or absent.
pub fn restore(from: &Path, state_dir: &Path) -> Result<Manifest, Failure> {
    let manifest = Manifest::of(from)?;
    fill(state_dir, |draft| {
        for (file, digest) in &manifest.files {
            let damaged = |why: &dyn std::fmt::Display| {
                Failure::usage(format!(
                    "the backup is damaged, and nothing is restored: {}: {why}",
                    file.display()
                ))
            };
            if !file.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(damaged(&"it lies outside"));
            } else if copy(&from.join(file), &draft.join(file), false)
                .map_err(|error| damaged(&error))?
                != *digest
            {
                return Err(damaged(&"its checksum is wrong"));
            }
        }
        Ok(())
    })?;
    Ok(manifest)
}

/// One file of a backup, and when it was copied.
pub(crate) fn verified_file(backup: &Path, name: &str) -> Result<(PathBuf, Timestamp), Failure> {
    let (manifest, file) = (Manifest::of(backup)?, backup.join(name));
    match (manifest.files.get(Path::new(name)), digest(&file)) {
        (Some(wanted), Ok(found)) if *wanted == found => Ok((file, manifest.time)),
        _ => Err(Failure::usage(format!("{} has no sound {name}", backup.display()))),
    }
}

impl Manifest {
    fn of(backup: &Path) -> Result<Self, Failure> {
        let absent = || format!("{} is no backup: it has no {MANIFEST}", backup.display());
        let manifest = StateFile::new(backup.join(MANIFEST), VERSION).load();
        manifest.map_err(Failure::usage)?.ok_or_else(|| Failure::usage(absent()))
    }
}

/// The draft is inside the folder, whose parent may not be ours and which may be a mount. The manifest is moved last.
fn fill<T>(folder: &Path, write: impl FnOnce(&Path) -> Result<T, Failure>) -> Result<T, Failure> {
    fs::create_dir_all(folder).map_err(Failure::unwritable(folder))?;
    if fs::read_dir(folder)
        .map_err(Failure::unwritable(folder))?
        .flatten()
        .any(|entry| entry.file_name() != "lost+found")
    {
        return Err(Failure::usage(format!(
            "{} is not empty: move what it has aside first",
            folder.display()
        )));
    }
    let draft = folder.join("copy.unfinished");
    let move_in = || {
        let mut names: Vec<_> =
            fs::read_dir(&draft)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        names.sort_by_key(|name| name == MANIFEST);
        names.iter().try_for_each(|name| fs::rename(draft.join(name), folder.join(name)))?;
        File::open(folder)?.sync_all()
    };
    fs::create_dir(&draft).map_err(Failure::unwritable(folder))?;
    let filled = write(&draft)
        .and_then(|value| move_in().map(|()| value).map_err(Failure::unwritable(folder)));
    let _ = fs::remove_dir_all(&draft);
    filled
}

fn list(root: &Path, within: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(within))? {
        let (name, kind) =
            entry.and_then(|entry| Ok((entry.file_name(), entry.path().metadata()?)))?;
        if name == "lost+found"
            || NOT_COPIED.iter().any(|ending| name.to_string_lossy().ends_with(ending))
        {
            continue;
        } else if kind.is_dir() {
            list(root, &within.join(name), files)?;
        } else if kind.is_file() {
            files.push(within.join(name));
        }
    }
    Ok(())
}

/// Gives the copy's digest. A database is copied as of one moment, between two transactions.
fn copy(from: &Path, to: &Path, is_live_database: bool) -> io::Result<String> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if is_live_database {
        let name = std::path::absolute(to)?;
        let vacuum = || {
            Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?
                .execute("VACUUM INTO ?1", [name.to_string_lossy()])
        };
        vacuum().map_err(io::Error::other)?;
        fs::set_permissions(to, from.metadata()?.permissions())?;
    } else {
        fs::copy(from, to)?;
    }
    File::open(to)?.sync_all().and_then(|()| digest(to))
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut digest, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..length]);
    }
    Ok(hex::encode(digest.finalize()))
}
