//! What runs on the fabric.

pub mod cluster;
pub mod workload;
