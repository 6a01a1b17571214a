//! Which port a neighbour or a sensor belongs to, and values that are no readings.

use serde_json::{Value, json};

use crate::snmp::read;

const IF_TABLE: &str = ".1.3.6.1.2.1.2.2.1";
const LLDP: &str = ".1.0.8802.1.1.2.1";
const ENTITIES: &str = ".1.3.6.1.2.1.47.1";

/// Each with its `ifIndex`, `ifDescr` and `ifName`.
fn ports(ports: &[(u32, &str, &str)]) -> String {
    let port = |(index, description, name): &(u32, &str, &str)| {
        format!(
            "{IF_TABLE}.2.{index} = STRING: {description}\n.1.3.6.1.2.1.31.1.1.1.1.{index} = STRING: {name}\n"
        )
    };
    ports.iter().map(port).collect()
}

fn neighbour(number: u32, local_id: &str, system: &str) -> String {
    format!(
        "{LLDP}.3.7.1.3.{number} = {local_id}
         {LLDP}.4.1.1.7.0.{number}.1 = STRING: ens1
         {LLDP}.4.1.1.9.0.{number}.1 = STRING: {system}\n"
    )
}

fn bridge_port(number: u32, if_index: u32) -> String {
    format!(".1.3.6.1.2.1.17.1.4.1.2.{number} = INTEGER: {if_index}\n")
}

fn sensor(entity: u32, description: &str, microwatts: u32) -> String {
    let columns = [(1, 6), (2, 7), (3, 0), (4, microwatts), (5, 1)];
    let cell =
        |(column, value)| format!(".1.3.6.1.2.1.99.1.1.1.{column}.{entity} = INTEGER: {value}\n");
    format!(
        "{ENTITIES}.1.1.1.2.{entity} = STRING: \"{description}\"\n{}",
        columns.map(cell).concat()
    )
}

/// What each port has at `pointer`, and the notes.
async fn found(parts: &[String], pointer: &str) -> (Value, String) {
    let device = read(&parts.concat()).await;
    let ports = device["ports"].as_array().unwrap().iter();
    (ports.map(|port| port.pointer(pointer).cloned()).collect(), device["unavailable"].to_string())
}

#[tokio::test]
async fn an_exact_name_wins_over_an_abbreviation() {
    let data = ports(&[(1, "Ethernet0", "Ethernet0"), (2, "Ethernet1", "Ethernet1")]);
    let neighbours = [(1, "Ethernet0", "gpu1"), (2, "Et1", "gpu2"), (900, "eth0", "oob")]
        .map(|(number, id, system)| neighbour(number, &format!("STRING: {id}"), system))
        .concat();
    let listed = ports(&[(900, "eth0", "eth0")]);
    let of_another_type = format!("{listed}{IF_TABLE}.3.900 = INTEGER: 1\n");
    for (management, expected) in [
        (listed, json!(["gpu1", "gpu2", "oob"])),
        (of_another_type, json!(["gpu1", "gpu2"])),
        (String::new(), json!(["gpu1", "gpu2"])),
    ] {
        let walk = [data.clone(), management, neighbours.clone()];
        assert_eq!(found(&walk, "/neighbor/device").await, (expected, "null".to_owned()));
    }
}

#[tokio::test]
async fn a_port_number_is_a_bridge_port_or_else_an_interface_or_else_unknown() {
    let macs = format!(
        "{IF_TABLE}.6.5 = Hex-STRING: 02 00 00 00 00 05\n{IF_TABLE}.6.6 = Hex-STRING: 02 00 00 00 00 06\n"
    );
    let switch = ports(&[(5, "swp1", "swp1"), (6, "swp2", "swp2")]) + &macs;
    let cases = [
        ("STRING: \"5\"", bridge_port(5, 6), json!([null, "gpu1"])),
        ("STRING: \"5\"", String::new(), json!(["gpu1", null])),
        ("Hex-STRING: 02 00 00 00 00 06", String::new(), json!([null, "gpu1"])),
        ("Hex-STRING: 02 00 00 00 00 FF", bridge_port(5, 6), json!([null, "gpu1"])),
        ("STRING: \"6\"", String::new(), json!([null, null])),
        ("STRING: \"5\"", bridge_port(1, 5), json!(["gpu1", null])),
        ("STRING: \"5\"", bridge_port(5, 99), json!([null, null])),
    ];
    for (id, bridge, expected) in cases {
        let (neighbours, notes) =
            found(&[switch.clone(), bridge, neighbour(5, id, "gpu1")], "/neighbor/device").await;
        assert_eq!(notes.contains("cannot be matched"), expected == json!([null, null]), "{id}");
        assert_eq!(neighbours, expected, "{id}");
    }
}

#[tokio::test]
async fn a_sensor_follows_the_mibs_mapping_and_then_an_exact_name() {
    let switch = ports(&[(3, "Ethernet2", "Eth9/2(Port3)"), (10, "Ethernet9", "Eth2/1(Port10)")]);
    let mapping = format!(
        "{ENTITIES}.1.1.1.4.70 = INTEGER: 60\n{ENTITIES}.1.1.1.4.60 = INTEGER: 50
         {ENTITIES}.3.2.1.2.50.0 = OID: {IF_TABLE}.1.3\n"
    );
    let lane = json!({"1": {"rx_power_nw": 20_000}});
    let (on_the_first, nowhere) = (json!([lane, null]), json!([null, null]));
    let cases = [
        (sensor(1_000_000_321, "DOM RX Power Sensor for Eth9/2(Port3)/2", 20), &on_the_first),
        (sensor(1_000_000_321, "DOM RX Power Sensor for Ethernet9/2", 20), &on_the_first),
        (sensor(3021, "DOM RX Power Sensor for Eth9/2(Port3)/2", 20), &on_the_first),
        (sensor(70, "Lane 2 Receive Power", 20) + &mapping, &on_the_first),
        (sensor(70, "Rx power (Ethernet2) lane 2", 20), &on_the_first),
        (sensor(70, "DOM RX Power Sensor for Eth9/4", 20), &nowhere),
        (sensor(70, "Ethernet2 Rx Power", 20) + &sensor(71, "Ethernet2 Rx Power", 900), &nowhere),
    ];
    for (sensors, expected) in cases {
        let (lanes, notes) = found(&[switch.clone(), sensors.clone()], "/lanes").await;
        assert_eq!(
            (&lanes, notes.contains("cannot be matched")),
            (expected, *expected == nowhere),
            "{sensors}"
        );
    }
}

#[tokio::test]
async fn placeholders_are_left_out() {
    for (speed, mtu, octets) in [
        (4_294_967_295u32, 65_535, u64::MAX),
        (4294, 0, i64::MAX as u64),
        (65_535, 2_147_483_647, u64::MAX),
    ] {
        let values = format!(
            "{IF_TABLE}.4.1 = INTEGER: {mtu}\n{IF_TABLE}.5.1 = Gauge32: 4294967295\n{IF_TABLE}.14.1 = Counter32: 4294967295
             .1.3.6.1.2.1.31.1.1.1.15.1 = Gauge32: {speed}\n.1.3.6.1.2.1.31.1.1.1.6.1 = Counter64: {octets}\n"
        );
        let (port, _) = found(&[ports(&[(1, "swp1", "swp1")]), values], "").await;
        assert_eq!(port, json!([{"name": "swp1", "id": "1", "counters": {}}]));
    }
}
