//! The tuning loop on the virtual lab: what it gains, what its guard lets through, and what faults leave behind.
//!
//! The loop was developed on fabrics below 1000. Hidden differences are buffers of 0.6 or 1.5 times the size, and
//! NICs with slower timers. In `guarding` the running parameters are wasteful but steady, since the vendors' defaults
//! wander by more than the noise.

pub mod fabrics;
pub mod guarding;
pub mod learning;
mod live_search;
pub mod rig;
pub mod upsets;
