//! gNMI, the gRPC Network Management Interface.

mod client;
mod detect;
pub mod messages;
pub mod openconfig;
mod sonic;

pub use self::{
    client::{Client, Login},
    sonic::{SAVES_EVERYTHING, SonicTables},
};
