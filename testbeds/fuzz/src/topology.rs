//! Every format of topology. What is accepted must read back the same from each export.

#![no_main]

use weir_formats::ToYaml;
use weir_inventory::{Options, import_bytes, to_dot, to_slurm};

/// A short hostlist may name a million devices, which is slow and finds nothing.
const MAX_DEVICES: usize = 300;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |bytes: &[u8]| {
        import_bytes("file", bytes.to_vec(), &Options::default()).map(|it| it.topology)
    };
    if let Ok(topology) = read(bytes)
        && topology.devices().len() <= MAX_DEVICES
    {
        for export in [topology.to_yaml(), to_dot(&topology)] {
            assert!(read(export.as_bytes()).as_ref() == Ok(&topology), "{export}");
        }
        let _ = to_slurm(&topology);
    }
});
