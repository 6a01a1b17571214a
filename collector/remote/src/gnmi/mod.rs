//! gNMI, the gRPC Network Management Interface.

mod client;
pub mod messages;
pub mod openconfig;
mod sonic;

pub use self::{
    client::{Client, Login},
    sonic::{SAVES_EVERYTHING, SonicTables},
};
