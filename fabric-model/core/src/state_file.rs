//! A small JSON file with a version, which is replaced whole and is on disk when a call returns.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::reading::Timestamp;

/// The extension of a file or folder that was set aside.
pub const DAMAGED: &str = "damaged";

pub struct StateFile {
    path: PathBuf,
    version: u32,
}

impl StateFile {
    pub fn new(path: PathBuf, version: u32) -> Self {
        Self { path, version }
    }

    /// Nothing, if it is not there. One that cannot be understood is left as it is.
    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        self.read().map_err(|error| self.named(&error))
    }

    /// For the file's one writer. A damaged file is set aside, and counts as absent.
    pub fn load_or_set_aside<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        match self.read() {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                set_aside(&self.path).map(|_| None)
            }
            result => result,
        }
        .map_err(|error| self.named(&error))
    }

    fn read<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let damaged = |error| io::Error::new(ErrorKind::InvalidData, error);
        let value: serde_json::Value = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => serde_json::from_slice(&text?).map_err(damaged)?,
        };
        let version: u32 = serde_json::from_value(value["version"].clone()).map_err(damaged)?;
        if version != self.version {
            return Err(io::Error::other(format!(
                "it has version {version}, and this Weir knows {}",
                self.version
            )));
        }
        serde_json::from_value(value).map(Some).map_err(damaged)
    }

    fn named(&self, error: &io::Error) -> String {
        format!("{}: {error}", self.path.display())
    }

    pub fn store(&self, contents: &impl Serialize) -> Result<(), String> {
        let write = || {
            let (mut value, draft) =
                (serde_json::to_value(contents)?, self.path.with_extension("new"));
            value
                .as_object_mut()
                .ok_or(ErrorKind::InvalidInput)?
                .insert("version".to_owned(), self.version.into());
            fs::create_dir_all(self.folder())?;
            let mut file = File::create(&draft)?;
            file.write_all(value.to_string().as_bytes())?;
            file.sync_all()?;
            fs::rename(draft, &self.path)?;
            File::open(self.folder())?.sync_all()
        };
        write().map_err(|error: io::Error| format!("cannot write {}: {error}", self.path.display()))
    }

    pub fn remove(&self) -> Result<(), String> {
        let removed = match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.and_then(|()| File::open(self.folder())?.sync_all()),
        };
        removed.map_err(|error| format!("cannot remove {}: {error}", self.path.display()))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

/// Renames `NAME` to `NAME.TIME.damaged`, where it stays until an operator removes it.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let now = Timestamp::now().as_millisecond();
    let aside = path.with_added_extension(format!("{now}.{DAMAGED}"));
    fs::rename(path, &aside).map(|()| aside)
}

/// What was set aside in a folder, in order of name.
pub fn damaged_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == DAMAGED));
    paths.sort();
    paths
}
