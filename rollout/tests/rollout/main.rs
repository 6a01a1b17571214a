#![allow(clippy::unwrap_used)]

mod bench;
mod chaos;
mod exporting;
mod fabric;
mod journal;
mod planning;
mod policy;
mod ranges;
mod writing;
