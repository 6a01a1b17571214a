//! A packet-level simulator of a RoCEv2 fabric: DCQCN, ECN, shared buffers, PFC, ECMP and go-back-N.
//!
//! A [`Scenario`] says what to simulate, and a [`Twin`] is one run of it, which can be paused,
//! read, changed and resumed. There is no I/O here. `docs/twin.md` states the rules.

mod agenda;
mod buffer;
mod dcqcn;
mod ecmp;
mod engine;
mod model;
mod packet;
mod recipe;
mod scenario;
mod setup;
mod steady_state;
mod variations;
mod wire;

pub use crate::{
    ecmp::{SOURCE_PORTS, Tuple},
    engine::{
        Twin,
        nic::NicCounters,
        outcome::{FlowOutcome, JobOutcome, Outcome, QueueCounters, Totals},
        reduction::Reduction,
        stall::Stall,
    },
    model::Model,
    recipe::Recipe,
    scenario::Scenario,
    setup::{Border, Equipment, Paths, Setup},
    steady_state::SteadyState,
};

/// A time that never comes.
const NEVER: u64 = u64::MAX;
