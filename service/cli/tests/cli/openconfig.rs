//! Subscriptions, against gRPC's own server over TLS.

use std::fs;

use serde_json::{Map, Value, json};
use weir_kit::sample;

use crate::{
    server::{Server, make_certificate},
    support::{Desk, Process, find, free_port, items, python, wait_for},
};

fn start_switch(desk: &Desk, port: u16) -> Process {
    let mut command = python("openconfig_server.py");
    Process::start(
        command.arg(port.to_string()).env("GRPC_VERBOSITY", "NONE").current_dir(desk.path("")),
    )
    .0
}

/// Whole, since the switch may read it at any moment.
fn set(desk: &Desk, file: &str, leaves: &Value) {
    desk.write("draft", &leaves.to_string());
    fs::rename(desk.path("draft"), desk.path(file)).unwrap();
}

#[test]
fn a_real_aristas_stream_gives_the_last_value_of_each_leaf() {
    let Some(file) = sample("switches/gnmi/arista/interface_state.jsonstream") else { return };
    let (desk, port, text) = (Desk::new(), free_port(), fs::read_to_string(file).unwrap());
    let notifications: Vec<Value> =
        serde_json::Deserializer::from_str(&text).into_iter().map_while(Result::ok).collect();
    let updates = notifications.iter().flat_map(|notification| items(&notification["updates"]));
    let leaves: Map<_, _> = updates
        .map(|update| {
            (
                update["Path"].as_str().unwrap().to_owned(),
                update["values"].as_object().unwrap().values().next().unwrap().clone(),
            )
        })
        .collect();
    set(&desk, "once.json", &leaves.clone().into());
    set(&desk, "sampled.json", &json!({}));
    make_certificate(&desk, "IP:127.0.0.1");
    let _switch = start_switch(&desk, port);
    let ports =
        desk.json(&format!("collect gnmi://127.0.0.1:{port}?ca=cert.pem"))["devices"][0]["ports"]
            .take();
    assert_eq!((notifications.len(), items(&ports).count()), (974, 73));
    assert_eq!(
        find(&ports, "name", "Management1")["counters"]["rx_packets"],
        21_151_566 + 2_086_739 + 1_188_816
    );
    for port in items(&ports) {
        for (ours, theirs) in [
            ("rx_bytes", "in-octets"),
            ("tx_bytes", "out-octets"),
            ("drops", "out-discards"),
            ("rx_crc_errors", "in-fcs-errors"),
        ] {
            let path = format!(
                "interfaces/interface[name={}]/state/counters/{theirs}",
                port["name"].as_str().unwrap()
            );
            assert_eq!(port["counters"][ours], leaves[&path]);
        }
    }
}

#[test]
fn a_value_stands_while_its_stream_lives_and_a_silent_or_lost_stream_is_opened_again() {
    let (desk, port) = (Desk::new(), free_port());
    let path = |leaf| format!("interfaces/interface[name=Ethernet1/1]/{leaf}");
    let pfc = json!({"arista-intf-augments:pfc": {"priorities": {"priority": [{"index": 3, "state": {"in-frames": "5", "out-frames": "7"}}]}}});
    let sampled =
        json!({path("state/counters/in-octets"): "18446744073709551000", path("ethernet"): pfc});
    set(&desk, "once.json", &json!({path("state/oper-status"): "UP"}));
    set(&desk, "sampled.json", &sampled);
    make_certificate(&desk, "IP:127.0.0.1");
    let switch = start_switch(&desk, port);
    desk.write("weir.yaml", &format!("serve: {{interval: 1s}}\ntargets: [{{name: leaf, target: 'gnmi://127.0.0.1:{port}?ca=cert.pem'}}]"));
    let server = Server::start(&desk, 0);
    let device = || {
        serde_json::from_str::<Value>(&server.get("/api/v1/snapshot")).unwrap()["devices"][0].take()
    };
    let until = |is_so: &dyn Fn(&Value) -> bool| wait_for(|| Some(device()).filter(is_so));

    server.wait_for("weir_device_polls_total", 5.0);
    let expected = json!([{
        "name": "Ethernet1/1", "up": true, "counters": {"rx_bytes": 18_446_744_073_709_551_000u64},
        "priorities": {"3": {"rx_pause_frames": 5, "tx_pause_frames": 7}},
    }]);
    assert!(
        until(&|device| device["ports"] == expected)["unavailable"][0]
            .as_str()
            .unwrap()
            .starts_with("/qos")
    );

    set(
        &desk,
        "sampled.json",
        &json!({path("state/counters/in-octets"): 1, path("state/oper-status"): null}),
    );
    until(&|device| {
        device["ports"][0]["counters"]["rx_bytes"] == 1 && device["ports"][0]["up"].is_null()
    });
    set(&desk, "sampled.json", &json!({}));
    until(&|device| device["error"].as_str().is_some_and(|error| error.starts_with("stale")));
    set(&desk, "sampled.json", &sampled);
    until(&|device| device["ports"] == expected);

    drop(switch);
    until(&|device| device["error"].is_string());
    assert!(server.metric("weir_device_last_sample_timestamp_seconds") > Some(1e9));
    let _switch = start_switch(&desk, port);
    until(&|device| device["ports"] == expected);
}
