//! The tuning loop on the virtual lab: what it gains, what its guard lets through, and what faults leave behind.

pub mod fabrics;
pub mod guarding;
pub mod learning;
mod live_search;
pub mod rig;
pub mod upsets;
