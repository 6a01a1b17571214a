//! One module for each command.

pub(crate) mod alarms;
pub(crate) mod balance;
pub(crate) mod changes;
pub(crate) mod collect;
pub(crate) mod controls;
pub(crate) mod demo;
pub(crate) mod export;
pub(crate) mod headroom;
pub(crate) mod history;
pub(crate) mod hosts;
pub(crate) mod inspect;
pub(crate) mod intent;
pub(crate) mod job;
pub(crate) mod jobs;
pub(crate) mod lab;
mod learn;
pub(crate) mod loops;
pub(crate) mod plan;
pub(crate) mod probe;
pub(crate) mod serve;
pub(crate) mod simulate;
pub(crate) mod tokens;
pub(crate) mod top;
pub(crate) mod topology;
pub(crate) mod tune;
pub(crate) mod workload;
pub(crate) mod write;
