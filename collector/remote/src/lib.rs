//! Reaches other machines.

pub mod gnmi;
