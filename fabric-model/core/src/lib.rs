//! Weir's vocabulary and file formats. Every other package speaks in these types.

pub mod addresses;
pub mod cluster;
mod columns;
pub mod counters;
pub mod ecn;
pub mod finding;
pub mod fleet;
pub mod flows;
pub mod headroom;
pub mod history;
pub mod hostlist;
pub mod input;
pub mod intent;
pub mod knobs;
pub mod load;
pub mod meter;
pub mod params;
pub mod partition;
pub mod plan;
pub mod port_names;
pub mod rates;
pub mod reading;
pub mod recording;
pub mod routes;
pub mod selection;
pub mod settings;
pub mod sizing;
pub mod state_file;
pub mod topology;
pub mod units;
pub mod vendor_knobs;
pub mod workload;
pub mod yaml;

/// In lower case.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
