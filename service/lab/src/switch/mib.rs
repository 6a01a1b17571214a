//! What SONiC's SNMP agent makes of the tables: IF-MIB, LLDP-MIB, and two of Cisco's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_snmp::{Oid, Value};
use weir_model::units::PRIORITIES;

use super::tables::{Shared, Tables, lock};
use crate::snmp::{Mib, put, text};

/// The real one's cache moves as seldom.
const CACHE: Duration = Duration::from_secs(5);

pub(crate) fn cached(tables: Shared) -> impl FnMut() -> Arc<Mib> {
    let (booted, mut cache) = (Instant::now(), None::<(u128, Arc<Mib>)>);
    move || {
        let turn = booted.elapsed().as_millis() / CACHE.as_millis();
        cache.take_if(|(made, _)| *made != turn);
        cache
            .get_or_insert_with(|| (turn, build(&lock(&tables), booted.elapsed()).into()))
            .1
            .clone()
    }
}

fn build(tables: &Tables, uptime: Duration) -> Mib {
    let mut mib = Mib::new();
    let system = [
        (1, text("SONiC Software Version: simulated by weir lab")),
        (2, Value::ObjectIdentifier(Oid::new([1, 3, 6, 1, 4, 1, 8072, 3, 2, 10]))),
        (3, Value::TimeTicks((uptime.as_millis() / 10) as u32)),
        (
            5,
            text(
                tables
                    .text(&["CONFIG_DB", "DEVICE_METADATA", "localhost", "hostname"])
                    .unwrap_or_default(),
            ),
        ),
    ];
    system
        .into_iter()
        .for_each(|(scalar, value)| put(&mut mib, "1.3.6.1.2.1.1", &[scalar, 0], value));
    for ((name, _), place) in tables.entries("APPL_DB", "PORT_TABLE").zip(0..) {
        let numbered = name
            .strip_prefix("Ethernet")
            .and_then(|number| number.parse::<u32>().ok())
            .filter(|&number| number < 999);
        add_port(&mut mib, tables, name, numbered.map_or(20_000 + place, |number| number + 1));
    }
    mib
}

fn add_port(mib: &mut Mib, tables: &Tables, name: &str, index: u32) {
    let state = |field| tables.text(&["APPL_DB", "PORT_TABLE", name, field]).unwrap_or_default();
    let lldp = |field| {
        text(tables.text(&["APPL_DB", "LLDP_ENTRY_TABLE", name, field]).unwrap_or_default())
    };
    let counter = |map, key: &str, field: &str| {
        let oid = tables.text(&["COUNTERS_DB", map, key]).unwrap_or_default();
        tables
            .text(&["COUNTERS_DB", "COUNTERS", oid, field])
            .and_then(|text| text.parse().ok())
            .unwrap_or(0u64)
    };
    let of_port =
        |field: &str| counter("COUNTERS_PORT_NAME_MAP", name, &format!("SAI_PORT_STAT_{field}"));
    let status = |field| Value::Integer(if state(field) == "up" { 1 } else { 2 });
    let narrow = [
        (13, "IF_IN_DISCARDS"),
        (14, "IF_IN_ERRORS"),
        (19, "IF_OUT_DISCARDS"),
        (20, "IF_OUT_ERRORS"),
    ];
    let if_table = [
        (2, text(name)),
        (3, Value::Integer(6)),
        (4, Value::Integer(state("mtu").parse().unwrap_or(0))),
        (5, Value::Gauge32(u32::MAX)),
        (7, status("admin_status")),
        (8, status("oper_status")),
    ];
    for (column, value) in if_table
        .into_iter()
        .chain(narrow.map(|(column, field)| (column, Value::Counter32(of_port(field) as u32))))
    {
        put(mib, "1.3.6.1.2.1.2.2.1", &[column, index], value);
    }
    let wide = [
        (6, "IF_IN_OCTETS"),
        (7, "IF_IN_UCAST_PKTS"),
        (8, "IF_IN_MULTICAST_PKTS"),
        (9, "IF_IN_BROADCAST_PKTS"),
        (10, "IF_OUT_OCTETS"),
        (11, "IF_OUT_UCAST_PKTS"),
        (12, "IF_OUT_MULTICAST_PKTS"),
        (13, "IF_OUT_BROADCAST_PKTS"),
    ];
    let ifx_table = [(1, text(name)), (15, Value::Gauge32(state("speed").parse().unwrap_or(0)))];
    for (column, value) in ifx_table
        .into_iter()
        .chain(wide.map(|(column, field)| (column, Value::Counter64(of_port(field)))))
    {
        put(mib, "1.3.6.1.2.1.31.1.1.1", &[column, index], value);
    }
    put(mib, "1.0.8802.1.1.2.1.3.7.1.3", &[index], text(name));
    for (column, value) in
        [(6, Value::Integer(5)), (7, lldp("lldp_rem_port_id")), (9, lldp("lldp_rem_sys_name"))]
    {
        put(mib, "1.0.8802.1.1.2.1.4.1.1", &[column, 0, index, 1], value);
    }
    let address = tables.text(&["APPL_DB", "LLDP_ENTRY_TABLE", name, "lldp_rem_man_addr"]);
    if let Some(address) = address.and_then(|text| text.parse::<std::net::Ipv4Addr>().ok()) {
        let row = [&[3, 0, index, 1, 1, 4][..], &address.octets().map(u32::from)].concat();
        put(mib, "1.0.8802.1.1.2.1.4.2.1", &row, Value::Integer(2));
    }
    for priority in 0..PRIORITIES as u32 {
        for (column, way) in [(2, "TX"), (3, "RX")] {
            put(
                mib,
                "1.3.6.1.4.1.9.9.813.1.2.1",
                &[column, index, priority],
                Value::Counter64(of_port(&format!("PFC_{priority}_{way}_PKTS"))),
            );
        }
        for (statistic, field) in [(1, "PACKETS"), (2, "BYTES"), (5, "DROPPED_PACKETS")] {
            let count = counter(
                "COUNTERS_QUEUE_NAME_MAP",
                &format!("{name}:{priority}"),
                &format!("SAI_QUEUE_STAT_{field}"),
            );
            put(
                mib,
                "1.3.6.1.4.1.9.9.580.1.5.5.1.4",
                &[index, 2, priority + 1, statistic],
                Value::Counter64(count),
            );
        }
    }
}
