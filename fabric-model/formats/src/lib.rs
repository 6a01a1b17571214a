//! Reads and writes Weir's own files. An error in one names its line.

mod files;
mod intent;
mod params;
pub mod recording;
pub mod state_file;
pub mod tested;
mod topology;
mod workload;
pub mod yaml;

pub use crate::{
    files::{decode, read_bytes, read_lossy, read_secret, read_text},
    intent::{parse_intent, write_intent},
    params::{params_digest, parse_params, selector},
    topology::parse_topology,
    workload::parse_workload,
    yaml::ToYaml,
};
