//! The alarms' decisions on a virtual clock, and their store.

#![allow(clippy::unwrap_used)]

mod bench;
mod follow_ups;
mod lifetime;
mod muting;
mod store;
