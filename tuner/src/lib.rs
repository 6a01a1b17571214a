//! Searches for DCQCN parameters on the twin. `docs/tuning.md` gives the method.
//!
//! A search explores the whole space, anneals from the best points found, races the best few on
//! more seeds, and confirms the winner on seeds that it has never used.

mod anneal;
mod goal;
mod ledger;
mod report;
mod running;
mod space;
mod trial;
mod tune;

pub use crate::{
    goal::{Goal, Limits},
    ledger::{Budget, Progress, Watcher},
    report::Comparison,
    running::Start,
    space::{Bounds, Difference},
    trial::{Evaluator, LocalEvaluator, Measurement, Trial},
    tune::{Options, Summary, TuneError, Tuning, tune},
};
