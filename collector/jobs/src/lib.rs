//! The jobs on a cluster: the schedulers that know them, and readers of their logs.

mod file;
mod list;
pub mod nccl;
mod registry;
mod scheduler;
pub mod slurm;

pub use crate::{
    list::JobList,
    registry::JobsSection,
    scheduler::{Queue, Scheduler, SchedulerError},
};
