//! The `weir` binary, run as users run it.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bad_input;
mod gnmi;
mod lab;
mod offline;
mod samples;
mod support;
