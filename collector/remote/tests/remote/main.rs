#![allow(clippy::unwrap_used)]

mod packets;
mod snmp;
mod snmp_ports;

use serde_json::{Value, json};
use weir_model::reading::{Reading, Snapshot};

/// As a recording has it.
fn recorded(reading: Reading) -> Value {
    let snapshot = Snapshot { time: reading.time, readings: vec![reading], silent: Vec::new() };
    json!(snapshot)["devices"][0].take()
}
