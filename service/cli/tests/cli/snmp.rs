//! SNMP against other people's agents: real switches' walks in snmpsim, and net-snmp's snmpd.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use weir_kit::sample;

use crate::{
    server::Server,
    support::{Desk, Process, Run, find, free_port, items, wait_for},
};

const V3: [(&str, &str); 3] = [
    ("WEIR_SNMP_USERNAME", "monitor"),
    ("WEIR_SNMP_PASSWORD", "for-signing"),
    ("WEIR_SNMP_PRIVACY_PASSWORD", "for-hiding"),
];

/// Without what differs from one way of reading it to another.
fn device(run: Run) -> Value {
    let mut device = run.exits(0).json()["devices"][0].take();
    (device["name"], device["time"]) = (Value::Null, Value::Null);
    device
}

#[test]
fn every_walk_gives_what_librenms_made_of_it_whether_it_is_replayed_or_saved() {
    let Some(folder) = sample("switches/snmp") else { return };
    let (desk, address) = (Desk::new(), format!("127.0.0.1:{}", free_port()));
    let mut snmpsim = Command::new("snmpsim-command-responder");
    snmpsim.env("SNMPSIM_ALLOW_ROOT", "true").stderr(Stdio::null());
    snmpsim.arg("--data-dir").arg(&folder).arg("--cache-dir").arg(desk.path("cache"));
    snmpsim.args([
        "--agent-udpv4-endpoint",
        &address,
        "--logging-method=null",
        "--v3-user=monitor",
    ]);
    snmpsim.args([
        "--v3-auth-proto=SHA256",
        "--v3-auth-key=for-signing",
        "--v3-priv-proto=AES",
        "--v3-priv-key=for-hiding",
    ]);
    let _snmpsim = Process::spawn(&mut snmpsim);
    let collect = || desk.command(&format!("collect --json snmp://{address}"));
    wait_for(|| {
        (Run::of(collect().env("WEIR_SNMP_COMMUNITY", "dell-os10")).exit == 0).then_some(())
    });

    let expected: Value =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let mut all = json!({});
    for (name, expected) in expected.as_object().unwrap() {
        let live = device(Run::of(collect().env("WEIR_SNMP_COMMUNITY", name)));
        assert_eq!(
            live,
            device(
                desk.run(&format!("collect --json snmpwalk:{}/{name}.snmprec", folder.display()))
            ),
            "{name}"
        );
        assert!(
            name.contains(live["vendor"].as_str().unwrap()) && live["unavailable"].is_null(),
            "{name}"
        );
        for theirs in expected["librenms_ports"].as_array().into_iter().flatten() {
            let ours = find(&live["ports"], "id", &theirs["ifIndex"].to_string());
            let counters = ["rx_bytes", "tx_bytes", "rx_errors", "rx_drops", "drops"]
                .map(|key| &ours["counters"][key]);
            assert_eq!(
                counters,
                ["ifInOctets", "ifOutOctets", "ifInErrors", "ifInDiscards", "ifOutDiscards"]
                    .map(|key| &theirs[key])
            );
            // LibreNMS takes the highest value of ifSpeed for a speed.
            let speed = theirs["ifSpeed"].as_u64().filter(|&speed| speed != u64::from(u32::MAX));
            assert_eq!((&ours["name"], ours["speed_bps"].as_u64()), (&theirs["ifName"], speed));
        }
        for theirs in expected["librenms_links"].as_array().into_iter().flatten() {
            let far_port = theirs["remote_port"].as_str().unwrap().split(" (").next();
            let ours =
                &find(&live["ports"], "name", theirs["ifName"].as_str().unwrap())["neighbor"];
            assert_eq!(*ours, json!({"device": theirs["remote_hostname"], "port": far_port}));
        }
        all[name] = live;
    }
    let read_from_the_files = [
        ("dell-os10", "37", "/neighbor/port", json!("ethernet1/1/25")),
        ("dell-sonic", "53", "/lanes/0/rx_power_nw", json!(872_800)),
        ("dell-sonic", "53", "/lanes/0/tx_power_nw", Value::Null),
        ("arista-7150s", "47", "/lanes/0/rx_power_nw", json!(513_700)),
        ("arista-7280r", "47", "/priorities/1/tx_bytes", json!(61_552_991)),
        ("arista-7280r", "47", "/priorities/3/ecn_marked_packets", Value::Null),
        ("cumulus-5.9", "65", "/priorities/3/rx_pause_frames", json!(0)),
        ("x-h3c-comware7", "3", "/priorities/0/tx_bytes", json!(1_100_615_146_929_960u64)),
        ("x-huawei-s12704", "14", "/priorities/5/tx_bytes", json!(655_362)),
        ("x-juniper-mx960", "584", "/priorities/3/tx_bytes", json!(2_258_462_112u64)),
    ];
    for (name, index, pointer, value) in read_from_the_files {
        let port = find(&all[name]["ports"], "id", index);
        assert_eq!(port.pointer(pointer).unwrap_or(&Value::Null), &value, "{name} {pointer}");
    }
    let neighbours =
        |name: &str| items(&all[name]["ports"]).filter(|port| port["neighbor"].is_object()).count();
    assert_eq!([neighbours("dell-os10"), neighbours("dell-sonic")], [5, 23]);

    assert_eq!(
        device(Run::of(collect().envs(V3).env("WEIR_SNMP_CONTEXT", "dell-os10"))),
        all["dell-os10"]
    );
    for name in ["dell-os10", "x-cisco-n5k"] {
        let walk = Command::new("snmpbulkwalk")
            .args(["-m", "", "-On", "-v2c", "-c", name, &address, ".1"])
            .output();
        fs::write(desk.path("walk"), walk.unwrap().stdout).unwrap();
        assert_eq!(device(desk.run("collect --json snmpwalk:walk")), all[name], "{name}");
    }
}

#[test]
fn a_v3_agent_that_restarts_or_is_replaced_is_read_again() {
    let (desk, address) = (Desk::new(), format!("127.0.0.1:{}", free_port()));
    let snmpd = |engine: &str| {
        let config = format!(
            "engineID {engine}\ncreateUser monitor SHA-256 for-signing AES for-hiding\nrouser monitor priv\n"
        );
        desk.write("snmpd.conf", &config);
        let mut command = Command::new("snmpd");
        command
            .current_dir(desk.path(""))
            .env("MIBS", "")
            .env("SNMP_PERSISTENT_DIR", desk.path(engine));
        Process::spawn(command.args([
            "-f",
            "-Lf",
            "log",
            "-C",
            "-c",
            "snmpd.conf",
            "-I",
            "-smux",
            &format!("udp:{address}"),
        ]))
    };
    desk.write("password", "for-signing");
    desk.write("key", "for-hiding");
    let credentials =
        "{username: monitor, password: {file: password}, privacy_password: {file: key}}";
    desk.write("weir.yaml", &format!("serve: {{interval: 200ms}}\ntargets: [{{target: 'snmp://{address}', credentials: {credentials}}}]"));
    let server = Server::start(&desk, 0);
    let good_polls = || {
        server.metric("weir_device_polls_total").unwrap()
            - server.metric("weir_device_failed_polls_total").unwrap()
    };
    for engine in ["first", "first", "second"] {
        let (_snmpd, before) = (snmpd(engine), good_polls());
        wait_for(|| (good_polls() > before + 3.0).then_some(()));
    }
    let _snmpd = snmpd("second");
    let mistyped = Run::of(
        desk.command(&format!("collect snmp://{address}"))
            .envs(V3)
            .env("WEIR_SNMP_PASSWORD", "mistyped"),
    );
    assert!(!mistyped.exits(3).err.contains("mistyped"));
}

#[test]
fn the_labs_switches_say_the_same_by_snmp_as_by_gnmi() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    let by_gnmi = || desk.json("collect --devices leaf01")["devices"][0]["ports"].take();
    let address =
        find(&desk.json("topology show fabric.yaml")["devices"], "name", "leaf01")["address"]
            .clone();
    let mut collect = desk.command(&format!("collect --json snmp://{}", address.as_str().unwrap()));
    let count = |port: &Value| port["priorities"]["3"]["tx_pause_frames"].as_u64().unwrap();
    let by_snmp = wait_for(|| {
        let device = device(Run::of(collect.env("WEIR_SNMP_COMMUNITY", "public")));
        let has_paused = items(&device["ports"]).any(|port| count(port) > 0);
        has_paused.then_some(device)
    });
    assert_eq!(by_snmp["vendor"], "sonic");
    for (earlier, later) in items(&by_snmp["ports"]).zip(items(&by_gnmi())) {
        assert!(
            ["name", "speed_bps", "neighbor"].iter().all(|key| earlier[key] == later[key])
                && count(earlier) <= count(later),
            "{earlier} {later}"
        );
    }
}
