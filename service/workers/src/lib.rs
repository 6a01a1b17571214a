//! Work on other processes, through NATS.
//!
//! Runs of the twin wait in a JetStream queue, which gives a dead worker's run to another. A run's result
//! depends only on its inputs, so it does not matter who makes it, or how often. Polls go to the holders of leases.

mod connection;
mod evaluator;
mod leases;
mod pool;
mod queues;
mod worker;

pub use crate::{
    connection::{Access, Nats},
    evaluator::Workers,
    leases::{PoolName, take_polls},
    pool::Pool,
    worker::work,
};

/// Takes a warning, or other news.
pub type Log = fn(&str);

type Trouble = Box<dyn std::error::Error + Send + Sync>;
