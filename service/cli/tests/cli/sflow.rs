//! sFlow as Open vSwitch sends it, from a datapath that exists only in its process.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{
    server::Server,
    support::{Desk, Process, Run, free_port, items, wait_for},
};

#[test]
fn open_vswitchs_samples_become_flows() {
    let (desk, port) = (Desk::new(), free_port());
    desk.write(
        "weir.yaml",
        &format!("serve: {{interval: 100ms}}\ntargets: [{{target: 'sflow://127.0.0.1:{port}'}}]"),
    );
    let server = Server::start(&desk, 0);
    server.wait_for("weir_device_up", 1.0);

    let ovs = |line: &str| {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).envs(
            ["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"]
                .map(|name| (name, desk.path(""))),
        );
        command
    };
    Run::of(&mut ovs("ovsdb-tool create")).exits(0);
    let _database =
        Process::spawn(ovs("ovsdb-server --remote=punix:db.sock").stderr(Stdio::null()));
    let _switch = Process::spawn(ovs("ovs-vswitchd --pidfile --enable-dummy=override --disable-system --disable-system-route").stderr(Stdio::null()));
    Run::of(&mut ovs(&format!(
        r#"ovs-vsctl --retry --timeout=100 init -- add-br br0 -- add-port br0 swp1 -- set interface swp1 type=dummy options:ifindex=7
        -- --id=@s create sflow agent=127.0.0.1 target="127.0.0.1:{port}" header=128 sampling=1 polling=1 -- set bridge br0 sflow=@s"#
    )))
    .exits(0);

    let roce = |class: &str, opcode: &str| {
        let headers = format!(
            "020000000002020000000001080045{class}03da0000400040110000 0a0000010a000002 c35012b703c60000 {opcode}00ffff00000118"
        );
        format!("{:0<2000}", headers.replace(' ', ""))
    };
    let pfc = format!("{:0<120}", "0180c2000001020000000001880801010008000000000000ffff");
    let frames = [roce("6a", "07"), roce("6b", "07"), roce("6b", "07"), roce("6a", "81"), pfc];
    Run::of(&mut ovs(&format!("ovs-appctl netdev-dummy/receive swp1 {}", frames.join(" "))))
        .exits(0);

    let device = wait_for(|| {
        let device =
            serde_json::from_str::<Value>(&server.get("/api/v1/snapshot")).unwrap()["devices"][0]
                .take();
        let is_whole = items(&device["ports"]).any(|port| port["counters"]["rx_packets"] == 5);
        is_whole.then_some(device)
    });
    let fields = [
        "seen_at",
        "source",
        "source_port",
        "destination_qp",
        "dscp",
        "packets",
        "bytes",
        "ecn_marked_packets",
        "cnps",
    ];
    // sFlow counts the frame check sequence.
    assert_eq!(
        json!(fields.map(|key| &device["flows"][0][key])),
        json!(["127.0.0.1/7", "10.0.0.1", 50_000, 0x118, 26, 4, 4 * 1004, 2, 1])
    );
    assert_eq!(
        (&device["ports"][1]["priorities"], &device["unavailable"]),
        (&json!({"3": {"rx_pause_frames": 1}}), &Value::Null)
    );
}
