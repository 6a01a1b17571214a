//! The one way to change devices: plan, apply, roll back. `docs/changing-devices.md` gives the rules.

mod journal;
mod planner;
mod writer;

pub use crate::{
    journal::{Entry, Journal, JournalError, State, Status, Step},
    planner::{PlanError, Proposal, Request, propose},
    writer::{Problem, Report, Verdict, Writer, WriterError, look_into_doubts},
};
