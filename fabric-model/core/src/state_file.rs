//! A small JSON file with a version, which is replaced whole and is on disk when a call returns.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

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
        let read = || -> io::Result<Option<T>> {
            let value: serde_json::Value = match fs::read(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                text => serde_json::from_slice(&text?)?,
            };
            if value["version"] != self.version {
                return Err(io::Error::other(format!(
                    "it has version {}, and this Weir knows {}",
                    value["version"], self.version
                )));
            }
            Ok(Some(serde_json::from_value(value)?))
        };
        read().map_err(|error| format!("{}: {error}", self.path.display()))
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
