//! The one way to change devices: plan, apply, roll back. `docs/changing-devices.md` gives the rules.

mod bounds;
mod error;
pub mod export;
mod journal;
mod pages;
mod planner;
mod policy;
mod ranges;
mod writer;

pub use crate::{
    bounds::Bounds,
    error::WriterError,
    journal::{
        Action, AuditEntry, Comparison, Entry, Estimate, Journal, JournalError, Lock, Measurement,
        Operation, PlanOrigin, State, Status, Step, Window,
    },
    planner::{PlanError, Proposal, Request, propose},
    policy::{Approval, Policy},
    ranges::AllowedRanges,
    writer::{
        INTERRUPTED, Monitor, Problem, Report, TrialOrder, Unwatched, Verdict, Writer,
        look_into_doubts,
    },
};
