//! How the fabric is built, and the names of its parts.

pub mod hostlist;
pub mod partition;
pub mod routes;
pub mod selection;
pub mod spelling;
pub mod topology;
