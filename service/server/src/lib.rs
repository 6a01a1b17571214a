//! `weir.yaml`, and the fleet of real drivers that it describes.

mod config;
mod drivers;
mod endpoint;

pub use crate::{
    config::{Access, Config},
    drivers::{Drivers, Member},
    endpoint::{Endpoint, login_from_environment},
};
