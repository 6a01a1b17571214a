//! Checks and benchmarks that are too long for the tests, which each run a small slice of them.

pub mod accuracy;
pub mod reference;
pub mod speed;
mod statistics;
pub mod tuning;
