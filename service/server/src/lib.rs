//! `weir.yaml`, the fleet of real drivers that it describes, and the server that keeps polling them.

pub mod alarms;
pub mod backup;
pub mod checkup;
pub mod chronicle;
mod client;
mod config;
pub mod controls;
pub mod damage;
mod drivers;
mod endpoint;
mod failure;
pub mod jobs;
mod labeller;
pub mod operations;
mod peers;
mod serve;
pub mod shards;
pub mod tokens;
pub mod writing;

pub use crate::{
    client::Client,
    config::{Access, Config, Intended, Rules},
    drivers::{Drivers, Member, Pace},
    endpoint::Endpoint,
    failure::{Exit, Failure},
    serve::{Narrowing, Server, journal_findings},
};
