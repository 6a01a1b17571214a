//! Changing devices.

pub mod fleet;
pub mod plan;
