//! Where the configuration was read from.

use std::path::{Path, PathBuf};

use weir_formats::{read_text, yaml::Located};
use weir_model::input::{InputError, Source};

pub(crate) struct ConfigFile {
    pub(crate) source: Source,
    /// Relative paths start from here.
    pub(crate) folder: PathBuf,
}

impl ConfigFile {
    pub(crate) fn read(path: &Path) -> Result<Self, InputError> {
        Ok(Self {
            source: read_text(path)?,
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
        })
    }

    /// Reads a file that one of its keys names.
    pub(crate) fn read_named(&self, path: &Located<PathBuf>) -> Result<Source, InputError> {
        read_text(&self.folder.join(&path.value)).map_err(|error| self.locate(path.line, error))
    }

    /// Puts an error that has no line of its own at this line.
    pub(crate) fn locate(&self, line: usize, error: InputError) -> InputError {
        if error.line.is_some() { error } else { self.source.error(line, error) }
    }
}
