//! Writes a command's output files.

use std::path::Path;

use weir_api::Failure;
use weir_formats::state_file::write_atomically;

/// The file is written whole or not at all.
pub fn save(path: &Path, text: &str) -> Result<(), Failure> {
    write_atomically(path, text.as_bytes()).map_err(Failure::unwritable(path))
}
