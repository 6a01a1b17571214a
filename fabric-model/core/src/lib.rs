//! Weir's vocabulary and file formats. Every other package speaks in these types.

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
pub mod params;
pub mod plan;
pub mod port_names;
pub mod rates;
pub mod reading;
pub mod recording;
pub mod routes;
pub mod selection;
pub mod settings;
pub mod topology;
pub mod units;
pub mod vendor_knobs;
pub mod workload;
pub mod yaml;
