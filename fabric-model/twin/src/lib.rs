//! A packet-level simulator of a RoCEv2 fabric: DCQCN, ECN, shared buffers, PFC, ECMP and go-back-N.
//!
//! A [`Scenario`] says what to simulate, and a [`Twin`] is one run of it, which can be paused,
//! read, changed and resumed. There is no I/O here. `docs/twin.md` states the rules.

mod agenda;
mod buffer;
mod control;
mod dcqcn;
mod ecmp;
mod engine;
mod lane;
mod loading;
mod long_haul;
mod model;
mod nic;
mod outcome;
mod packet;
mod pfc;
mod port;
mod receiver;
mod recipe;
mod reduction;
mod scenario;
mod sender;
mod stall;
mod steady_state;
mod switch;
mod traffic;
mod variations;
mod wire;

pub use crate::{
    ecmp::{SOURCE_PORTS, Tuple},
    engine::Twin,
    model::Model,
    outcome::{FlowOutcome, JobOutcome, NicCounters, Outcome, QueueCounters, Totals},
    recipe::Recipe,
    reduction::Reduction,
    scenario::{Border, Equipment, Paths, Scenario},
    stall::Stall,
    steady_state::SteadyState,
};

/// A time that never comes.
const NEVER: u64 = u64::MAX;
