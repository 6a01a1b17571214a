#![allow(clippy::unwrap_used)]

mod bench;
mod congestion;
mod forecasts;
mod reports;
