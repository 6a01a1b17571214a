#![allow(clippy::unwrap_used)]

mod fabric;
mod journal;
mod planning;
mod writing;
