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

type Trouble = Box<dyn std::error::Error + Send + Sync>;

/// Why NATS, or a worker behind it, could not be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NatsError(pub String);

impl From<String> for NatsError {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<&str> for NatsError {
    fn from(why: &str) -> Self {
        Self(why.to_owned())
    }
}
