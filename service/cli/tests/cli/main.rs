//! The `weir` binary, run as users run it.

// Some tests await the drivers' nested futures.
#![recursion_limit = "256"]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod access;
mod agents;
mod alarm_delivery;
mod alarms;
mod alertmanager;
mod algorithm;
mod bad_input;
mod balance;
mod cabling;
mod controls;
mod damage;
mod gnmi;
mod guest;
mod inspect;
mod installing;
mod job;
mod lab;
mod lab_faults;
mod limits;
mod long_haul;
mod main_job;
mod manual;
mod namespaces;
mod nats;
mod offline;
mod openconfig;
mod pagers;
mod planning;
mod receivers;
mod redis_switch;
mod rolling_out;
mod routed_fabric;
mod samples;
mod saved_output;
mod schedules;
mod self_tuning;
mod serve;
mod server;
mod sflow;
mod shards;
mod sites;
mod slurm;
mod snmp;
mod soak;
mod sonic;
mod stopping;
mod stored;
mod support;
mod workbook;
mod workers;
mod writers;
