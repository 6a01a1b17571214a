//! gNMI, the gRPC Network Management Interface.

mod client;
pub mod messages;
mod sonic;

pub use self::client::{Client, Login, Security};
