//! What people look at: the map in Chromium, and the dashboards and rules in Prometheus.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod dashboards;
mod map;
mod prometheus;
mod rig;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
