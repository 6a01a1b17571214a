//! The `weir` binary, run as users run it.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod agents;
mod bad_input;
mod gnmi;
mod lab;
mod namespaces;
mod offline;
mod openconfig;
mod samples;
mod serve;
mod server;
mod sflow;
mod snmp;
mod support;
mod workbook;
