//! Reads and sets what is on this machine: NICs through sysfs, and SONiC through its tables.

mod profile;
pub mod sonic;
mod sysfs;

pub use crate::{profile::Profiles, sysfs::Sysfs};
