//! The `weir` binary, run as users run it.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod agents;
mod alarm_delivery;
mod alarms;
mod alertmanager;
mod bad_input;
mod balance;
mod controls;
mod gnmi;
mod guest;
mod inspect;
mod installing;
mod job;
mod lab;
mod lab_faults;
mod long_haul;
mod namespaces;
mod offline;
mod openconfig;
mod pagers;
mod receivers;
mod routed_fabric;
mod samples;
mod schedules;
mod self_tuning;
mod serve;
mod server;
mod sflow;
mod slurm;
mod snmp;
mod stored;
mod support;
mod workbook;
mod workers;
mod writers;
