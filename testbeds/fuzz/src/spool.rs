//! History's spool. Each input is read as it is, and as a record with the right checksum.

#![no_main]

use std::{fs, sync::LazyLock};

use tempfile::TempDir;
use weir_model::{history::Query, units::Timestamp};

static FOLDER: LazyLock<Option<TempDir>> = LazyLock::new(|| TempDir::new().ok());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(folder) = FOLDER.as_ref().map(TempDir::path) else { panic!("there is no folder") };
    let frame = [bytes.len() as u32, crc32fast::hash(bytes)].map(u32::to_le_bytes);
    let (since, until) = (Timestamp::MIN, Timestamp::MAX);
    for spool in [bytes, &[frame.as_flattened(), &[1, 0], bytes].concat()] {
        assert!(fs::write(folder.join("00000000000000000001.spool"), spool).is_ok());
        let everything = Query { since, until, devices: [].into(), ports: [].into() };
        let _ = weir_history::query(folder, &everything);
    }
});
