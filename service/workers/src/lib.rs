//! Runs of the twin on other processes. JetStream holds the queue, and gives a dead worker's run to another.
//! A run's result depends only on its inputs, so it does not matter who makes it, or how often.

mod connection;
mod evaluator;
mod queues;
mod worker;

pub use crate::{
    connection::{Access, Nats},
    evaluator::Workers,
    worker::work,
};

/// Takes a warning, or other news.
pub type Log = fn(&str);

type Trouble = Box<dyn std::error::Error + Send + Sync>;
