//! The answers that the console is built on. Each stays small, however large the fabric is.

pub(crate) mod alarms;
pub(crate) mod chart;
pub(crate) mod devices;
mod fabric;
pub(crate) mod jobs;
pub(crate) mod links;
mod listing;
pub(crate) mod map;
pub(crate) mod overview;
pub(crate) mod plans;
pub(crate) mod reports;
pub(crate) mod search;
