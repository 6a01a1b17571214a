//! What people look at: the console and the reports in Chromium, and the dashboards and rules in Prometheus.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod console;
mod dashboards;
mod prometheus;
mod reports;
mod rig;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
