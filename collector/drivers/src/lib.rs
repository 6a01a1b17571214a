//! The drivers that read and write devices, and the fleet that is made of them.

// The futures of SONiC's gNMI driver nest over 128 deep.
#![recursion_limit = "256"]

mod agent;
mod curves;
mod device;
mod driver;
mod endpoint;
mod fleet;
mod gnmi;
mod host;
mod labeller;
mod packets;
mod registry;
mod saved_output;
mod snmp;
mod sonic;
mod tc;

pub use crate::{
    device::{DeviceConfig, OpenDevice},
    driver::{AddressForm, Auth, Driver, DriverSpec, Intervals, Location, Polling, Secret},
    endpoint::Endpoint,
    fleet::{Agents, CONCURRENCY, Drivers, raise_open_file_limit},
    labeller::{Labeller, Labels},
    registry::GroupDriver,
};
