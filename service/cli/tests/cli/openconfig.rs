//! Subscriptions, against gRPC's own server over TLS.

use std::fs;

use serde_json::{Map, Value, json};
use weir_kit::sample;

use crate::{
    server::{Server, make_certificate},
    support::{Desk, Process, find, free_port, in_repository, items, python, wait_for},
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

/// What is collected of `Ethernet1`, and the notes, from these paths with `PORT` for its key.
fn collect(leaves: &[(String, Value)], profile: Option<&str>) -> (Value, Value) {
    let (desk, port) = (Desk::new(), free_port());
    let up = ("interfaces/interface[name=PORT]/state/oper-status".to_owned(), json!("UP"));
    let leaves = leaves.iter().cloned().chain([up]);
    let leaves: Map<_, _> =
        leaves.map(|(path, value)| (path.replace("PORT", "Ethernet1"), value)).collect();
    set(&desk, "once.json", &json!({}));
    set(&desk, "sampled.json", &leaves.into());
    make_certificate(&desk, "IP:127.0.0.1");
    if let Some(profile) = profile {
        fs::create_dir(desk.path("profiles")).unwrap();
        desk.write("profiles/openconfig.yaml", profile);
        desk.write("weir.yaml", "profiles: profiles");
    }
    let _switch = start_switch(&desk, port);
    let mut all = desk.json(&format!("collect gnmi://127.0.0.1:{port}?ca=cert.pem"));
    (all["devices"][0]["ports"][0].take(), all["devices"][0]["unavailable"].take())
}

fn of_queue(name: &str, leaf: &str, value: impl Into<Value>) -> (String, Value) {
    let queue =
        format!("qos/interfaces/interface[interface-id=PORT]/output/queues/queue[name={name}]");
    (format!("{queue}/state/{leaf}"), value.into())
}

/// The names and ids are those of openconfig/featureprofiles' qos_basic_test.
#[test]
fn a_queue_is_numbered_by_its_id_or_by_the_operator_and_never_by_a_digit_of_its_name() {
    let names = ["BE1", "BE0", "AF1", "AF2", "AF3", "AF4", "NC1", "MC3"];
    let mut leaves: Vec<_> =
        (1..).zip(names).map(|(id, name)| of_queue(name, "transmit-octets", 100 * id)).collect();
    let (port, notes) = collect(&leaves, None);
    assert!(port["priorities"].is_null(), "{port}");
    assert!(notes[0].as_str().unwrap().contains("no number for queues such as AF1"), "{notes}");

    let built_in = fs::read_to_string(in_repository("configs/profiles/openconfig.yaml")).unwrap();
    let (port, notes) = collect(&leaves, Some(&built_in.replace("queues: {}", "queues: {AF4: 3}")));
    assert_eq!((&port["priorities"], notes), (&json!({"3": {"tx_bytes": 600}}), Value::Null));

    let id = |(id, name)| (format!("qos/queues/queue[name={name}]/state/queue-id"), json!(id));
    leaves.extend((1..8).zip(names).map(id));
    let by_id = (1..8).map(|id| (id.to_string(), json!({"tx_bytes": 100 * id})));
    assert_eq!(collect(&leaves, None).0["priorities"], Value::Object(by_id.collect()));
}

/// Each path is from the source that docs/drivers.md names for its vendor.
#[test]
fn each_vendors_own_leaves_are_read() {
    let qos = |path: &str| format!("qos/interfaces/interface[interface-id=PORT]/{path}");
    let of_priority = |leaf| qos(&format!("switch-priority[priority=3]/state/{leaf}"));
    let cumulus = [
        of_queue("3", "no-buffer-uc-dropped-pkts", 10),
        of_queue("3", "wred-dropped-pkts", 1),
        of_queue("3", "instant-queue-len", 4096),
        (of_priority("in-pause-duration"), json!(5)),
        (of_priority("out-pause-duration"), json!(7)),
        (of_priority("counters/in-discards"), json!(2)),
    ];
    let expected = json!({"3": {
        "drops": 11, "wred_drops": 1, "queue_bytes": 4096, "rx_drops": 2,
        "rx_pause_ns": 5000, "tx_pause_ns": 7000,
    }});
    assert_eq!(collect(&cumulus, None).0["priorities"], expected);

    let arista = [("3", "UC", 5), ("4", "MC", 9)].map(|(name, kind, drops)| {
        [of_queue(name, "queue-type", kind), of_queue(name, "dropped-pkts", drops)]
    });
    assert_eq!(collect(&arista.concat(), None).0["priorities"], json!({"3": {"drops": 5}}));

    let pauses = json!({"3": {"rx_pause_frames": 5, "tx_pause_frames": 7}});
    let statistics = json!({"pause-frames-rx": "5", "pause-frames-tx": "7"});
    let priorities = json!({"pfc-priority": [{"dot1p": 3, "state": {"statistics": statistics}}]});
    assert_eq!(collect(&[(qos("pfc/pfc-priorities"), priorities)], None).0["priorities"], pauses);

    let pfc =
        "interfaces/interface[name=PORT]/ethernet/state/counters/jnx-pfc-statistics[priority=3]";
    let errors = "state/interfaces/interface[name=PORT]/counters/errors";
    let junos = [
        (format!("{pfc}/in-mac-pause-frames"), json!(5)),
        (format!("{pfc}/out-mac-pause-frames"), json!(7)),
        (format!("{errors}/out-ecn-ce-marked-pkts"), json!(9)),
    ];
    let (port, _) = collect(&junos, None);
    assert_eq!(
        (&port["priorities"], &port["counters"]),
        (&pauses, &json!({"ecn_marked_packets": 9}))
    );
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
