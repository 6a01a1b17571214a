//! Checks and benchmarks that are too long for the tests, which each run a small slice of them.

pub mod accuracy;
pub mod forecasts;
pub mod history;
pub mod incidents;
pub mod inspecting;
pub mod load;
mod process;
pub mod reference;
pub mod rivals;
pub mod scale;
mod scrape;
pub mod speed;
mod statistics;
pub mod tuning;
