//! The drivers against other people's data: sysfs trees, and SONiC's tables in a real Redis.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::{Value, json};
use weir_kit::sample;

use crate::{
    redis_switch::{Switch, read_json},
    support::{Desk, Run, find, free_port, in_repository, items},
};

/// A cell that one of SONiC's commands printed.
fn number(cell: &str) -> Value {
    cell.replace(',', "").parse::<u64>().map_or(Value::Null, Value::from)
}

#[test]
fn sysfs_trees_give_the_values_that_their_projects_expect() {
    let Some(trees) = sample("nics/sysfs") else { return };
    let expected = [
        ("procfs", "mlx5_0/1", "/counters/rdma_rx_bytes", json!(72_505_381_512u64)),
        ("procfs", "mlx5_0/1", "/counters/rdma_tx_bytes", json!(11_523_046_035_392u64)),
        ("procfs", "mlx5_0/1", "/speed_bps", json!(8 * 3_125_000_000u64)),
        ("procfs", "mlx5_0/1", "/counters/ack_timeouts", json!(131)),
        ("procfs", "mlx5_0/1", "/counters/rx_read_requests", json!(175_528_982)),
        ("procfs", "mlx5_0/1", "/counter_cache_ms", json!(10)),
        ("procfs", "mlx5_0/1", "/counters/cnp_sent", Value::Null),
        ("procfs", "mlx4_0/1", "/counters/rdma_rx_bytes", json!(8_884_894_436u64)),
        ("procfs", "mlx4_0/1", "/counters/rdma_tx_bytes", json!(106_036_453_180u64)),
        ("procfs", "eth0", "/dcqcn/mlx5/dce_tcp_g", json!(1019)),
        ("procfs", "eth0", "/dcqcn/mlx5/rpg_time_reset", json!(300)),
        ("procfs", "eth0", "/dcqcn/mlx5/rate_to_set_on_first_cnp", json!(10)),
        ("procfs", "eth0", "/dcqcn/mlx5/cnp_dscp", json!(48)),
        ("node_exporter", "mlx4_0/1", "/counters/rdma_rx_bytes", json!(18_527_668)),
        ("node_exporter", "i40iw0/1", "/counters/rdma_rx_bytes", Value::Null),
        ("node_exporter", "i40iw0/1", "/speed_bps", json!(8 * 1_250_000_000u64)),
        ("gpud-h100", "mlx5_bond_0/1", "/counter_cache_ms", json!(12)),
        ("gpud-h100", "mlx5_bond_0/1", "/counters/buffer_overruns", json!(15)),
        ("gpud-h100", "mlx5_bond_0/1", "/counters/rx_write_requests", json!(3_809_045_607u64)),
        ("rdma_exporter-basic", "ens1f0np0", "/rdma_port", json!("mlx5_0/1")),
    ];
    for (tree, port, field, value) in expected {
        let snapshot = Desk::new().json(&format!("collect sysfs:{}/{tree}/sys", trees.display()));
        let port = find(&snapshot["devices"][0]["ports"], "name", port);
        assert_eq!(port.pointer(field).unwrap_or(&Value::Null), &value, "{tree} {field}");
    }
}

#[test]
fn sonics_tables_in_redis_give_what_its_own_commands_print() {
    let Some(folder) = sample("switches/sonic/utilities") else { return };
    let desk = Desk::new();
    let device = Switch::with_utilities(&desk, &folder).read(&desk);
    let rows = |command: &str| {
        let text = fs::read_to_string(folder.join(format!("expected/{command}.txt"))).unwrap();
        let lines = text.lines().filter(|line| line.starts_with("Ethernet") || line.contains("_"));
        lines
            .map(|line| line.split_whitespace().map(str::to_owned).collect())
            .collect::<Vec<Vec<String>>>()
    };
    let mut compared = 0;
    let mut check = |port: &str, priority: &str, counter: &str, printed: Value| {
        assert_eq!(
            find(&device["ports"], "name", port)["priorities"][priority][counter],
            printed,
            "{port} {priority} {counter}"
        );
        compared += 1;
    };
    for (place, row) in rows("pfcstat").iter().enumerate() {
        let counter = if place < 3 { "rx_pause_frames" } else { "tx_pause_frames" };
        (0..8).for_each(|priority| {
            check(&row[0], &priority.to_string(), counter, number(&row[1 + priority]))
        });
    }
    for row in rows("pfcstat-history") {
        check(&row[0], &row[1][3..], "rx_pause_ns", number(&format!("{}000", row[3])));
    }
    let queue_columns = [
        ("queuestat", ["tx_packets", "tx_bytes", "drops", "dropped_bytes"]),
        ("wredstat", ["wred_drops", "", "ecn_marked_packets", "ecn_marked_bytes"]),
    ];
    for (command, counters) in queue_columns {
        for row in rows(command).iter().filter(|row| ("UC0"..="UC7").contains(&row[1].as_str())) {
            let cells = counters.iter().zip(&row[2..]).filter(|(counter, _)| !counter.is_empty());
            cells.for_each(|(counter, cell)| check(&row[0], &row[1][2..], counter, number(cell)));
        }
    }
    for row in rows("pfcwd-stats") {
        let ((port, queue), (storms, restores)) =
            (row[0].split_once(':').unwrap(), row[2].split_once('/').unwrap());
        check(port, queue, "watchdog_stormed", json!(u8::from(row[1] == "stormed")));
        check(port, queue, "watchdog_storms", number(storms));
        check(port, queue, "watchdog_restores", number(restores));
        check(port, queue, "watchdog_drops", number(row[3].split_once('/').unwrap().1));
    }
    assert_eq!(compared, 48 + 24 + 96 + 72 + 12);
    let printed: BTreeMap<_, _> =
        rows("ecnconfig").into_iter().map(|row| (row[0].clone(), number(&row[1]))).collect();
    let profile = json!({
        "kmin_bytes": printed["green_min_threshold"],
        "kmax_bytes": printed["green_max_threshold"],
        "pmax_ppb": printed["green_drop_probability"].as_u64().unwrap() * 10_000_000,
        "marking": true,
    });
    assert_eq!(device["ecn_profiles"]["AZURE_LOSSLESS"], profile);
}

#[test]
fn neighbours_come_from_lldp() {
    let Some(folder) = sample("switches/sonic/snmpagent") else { return };
    let desk = Desk::new();
    let mut switch = Switch::start(&desk);
    switch.load(0, &read_json(&folder.join("appl_db.json")));
    switch.load(2, &read_json(&folder.join("counters_db.json")));
    let device = switch.read(&desk);
    assert_eq!(
        find(&device["ports"], "name", "Ethernet4")["neighbor"],
        json!({"device": "switch13", "port": "Ethernet2"})
    );
}

#[test]
fn a_plan_follows_the_queues_to_profiles_of_any_name() {
    let Some(file) = sample("switches/sonic/rendered/qos-arista7060x6.json") else { return };
    let desk = Desk::new();
    let (mut switch, tables) = (Switch::start(&desk), read_json(&file));
    let entries = tables.as_object().unwrap().iter().flat_map(|(table, entries)| {
        entries
            .as_object()
            .unwrap()
            .iter()
            .map(move |(key, fields)| (format!("{table}|{key}"), fields.clone()))
    });
    switch.load(4, &entries.collect());
    desk.write("params.yaml", "ecn: [{kmax: 1MB}]");
    let plan = desk.json(&format!("plan --params params.yaml {}", switch.target));
    let reach: Vec<_> = items(&plan["changes"])
        .map(|change| {
            (change["target"]["profile"].as_str().unwrap(), items(&change["reaches"]).count())
        })
        .collect();
    assert_eq!(reach, [("WRED_LOSSLESS_Q3", 130), ("WRED_LOSSLESS_Q4", 130)]);
}

#[test]
fn a_tuned_plan_reads_back_from_both_and_rollback_restores_every_value() {
    let (Some(tree), Some(tables)) =
        (sample("nics/sysfs/procfs/sys"), sample("switches/sonic/utilities"))
    else {
        return;
    };
    let desk = Desk::new();
    Run::of(Command::new("cp").args(["-r", "--no-preserve=mode"]).arg(&tree).arg(desk.path("sys")))
        .exits(0);
    let mut switch = Switch::with_utilities(&desk, &tables);
    // SONiC lets the probability be absent, and an undo must leave it absent.
    let mut removal = redis::pipe();
    removal
        .cmd("SELECT")
        .arg(4)
        .hdel("WRED_PROFILE|AZURE_LOSSLESS", "green_drop_probability")
        .exec(&mut switch.connection)
        .unwrap();
    let original = switch.configuration();
    let targets = format!(
        "targets: [{{name: leaf, target: '{}'}}, {{name: gpu, target: 'sysfs:sys'}}]\n",
        switch.target
    );
    desk.write("weir.yaml", &targets);

    let reference = in_repository("testbeds/campaigns/reference");
    let inputs = format!(
        "--topology {reference}/incast_4/topology.txt --workload {reference}/incast_4/flows.txt --params {reference}/params/vendor.yaml"
    );
    let tuned =
        desk.json(&format!("tune {inputs} --model hpcc --evaluations 100 --out tuned"))["params"]
            .clone();
    let bounds = "{dce_tcp_g: [0, 1023], rate_reduce_monitor_period: [1, 50], rpg_ai_rate: [1, 9000], rpg_threshold: [1, 31], rpg_time_reset: [1, 7000]}";
    let writing = format!("{targets}write: {{allow: [ecn, dcqcn], bounds: {bounds}}}");
    desk.write("weir.yaml", &writing);
    let id = desk.plan(&desk.read("tuned/params.yaml"));
    desk.write("weir.yaml", &targets);
    desk.run(&format!("apply {id}")).exits(1).says("has no `write`");
    assert_eq!(switch.configuration(), original);

    desk.write("weir.yaml", &writing);
    // These tables show a queue that the watchdog is dropping.
    desk.run(&format!("apply {id}")).exits(1).says("pause-storm/leaf/Ethernet0");
    desk.run(&format!("apply {id} --force")).exits(0).says("not confirmed in hardware");
    let profile = &switch.configuration()["WRED_PROFILE|AZURE_LOSSLESS"];
    assert_eq!(profile["green_max_threshold"], tuned["ecn"][0]["kmax_bytes"].to_string());
    assert!(profile.contains_key("green_drop_probability") && tuned["mlx5"]["rpg_ai_rate"] != 5);
    for (knob, value) in tuned["mlx5"].as_object().unwrap() {
        assert_eq!(
            desk.read(&format!("sys/class/net/eth0/ecn/roce_rp/{knob}")).trim(),
            value.to_string()
        );
    }
    desk.run("plan --params tuned/params.yaml").exits(0).says("Nothing to change");

    desk.run(&format!("rollback {id}")).exits(0);
    assert_eq!(switch.configuration(), original);
    Run::of(Command::new("diff").arg("-rZ").arg(&tree).arg(desk.path("sys"))).exits(0);
}

#[test]
fn watchdogs_buffers_and_optics_limits_come_from_sonics_tables() {
    let Some(folder) = sample("switches/sonic/utilities") else { return };
    let desk = Desk::new();
    let mut switch = Switch::with_utilities(&desk, &folder);
    let port = |switch: &Switch, name| find(&switch.read(&desk)["ports"], "name", name).clone();
    let first = port(&switch, "Ethernet0");
    assert_eq!([&first["watchdog"], &port(&switch, "Ethernet12")["watchdog"]], [true, false]);
    // -9.5001 and 2.4 dBm.
    assert_eq!(first["optics_limits"]["rx_power_nw"], json!([112_199, 1_737_801]));
    assert_eq!(first["headroom_bytes"], Value::Null, "its profile is NULL");

    let (group, pool) = ("BUFFER_PG|Ethernet0|3-4", "BUFFER_POOL|ingress_lossless_pool");
    switch.load(4, &json!({group: {"profile": "headroom_profile"}, pool: {"size": 3_000_000}}));
    let bound = port(&switch, "Ethernet0");
    assert_eq!([&bound["headroom_bytes"], &bound["pause_depth_bytes"]], [32_768, 2_000_000]);
    let worked_out = json!({"BUFFER_PG_TABLE:Ethernet0:3-4": {"profile": "[BUFFER_PROFILE_TABLE:p]"}, "BUFFER_PROFILE_TABLE:p": {"xoff": 283_648}});
    switch.load(0, &worked_out);
    assert_eq!(port(&switch, "Ethernet0")["headroom_bytes"], 283_648);
}

#[test]
fn one_bad_item_does_not_sink_a_poll_and_device_text_stays_text() {
    let desk = Desk::new();
    let mut switch = Switch::start(&desk);
    let counters = json!({"SAI_PORT_STAT_IF_IN_OCTETS": "18446744073709551000", "SAI_PORT_STAT_IF_OUT_OCTETS": "-5", "SAI_PORT_STAT_IF_IN_ERRORS": "N/A"});
    switch.load(
        2,
        &json!({"COUNTERS_PORT_NAME_MAP": {"Ethernet0": "oid:0x1"}, "COUNTERS:oid:0x1": counters}),
    );
    switch.load(0, &json!({"LLDP_ENTRY_TABLE:Ethernet0": {"lldp_rem_sys_name": "a\u{1b}[2J\nb", "lldp_rem_port_id": "eth0"}}));
    redis::cmd("SET")
        .arg("PORT_TABLE:Ethernet0")
        .arg("no hash")
        .exec(&mut switch.connection)
        .unwrap();
    let port = "sys/class/infiniband/mlx5_0/ports/1/counters";
    fs::create_dir_all(desk.path(&format!("{port}/port_xmit_data"))).unwrap();
    fs::create_dir_all(desk.path("sys/class/infiniband/irdma0/ports/1")).unwrap();
    fs::create_dir_all(desk.path("bare")).unwrap();
    desk.write(&format!("{port}/port_rcv_data"), "25\n");

    let targets =
        format!("{} sysfs:sys sysfs:bare sonic://127.0.0.1:{}", switch.target, free_port());
    let run = desk.run(&format!("collect {targets} --count 3 --interval 10ms --json")).exits(3);
    assert_eq!((run.out.lines().count(), run.err.lines().count()), (3, 4), "{}", run.err);
    assert!(run.err.contains("sysfs:bare has no RDMA NIC"));
    let devices =
        &serde_json::from_str::<Value>(run.out.lines().next().unwrap()).unwrap()["devices"];
    assert_eq!(
        devices[0]["ports"][0]["counters"],
        json!({"rx_bytes": 18_446_744_073_709_551_000u64})
    );
    assert_eq!(
        find(&devices[1]["ports"], "name", "mlx5_0/1")["counters"],
        json!({"rdma_rx_bytes": 100})
    );
    assert_eq!((&devices[2]["ports"], &devices[2]["error"]), (&json!([]), &Value::Null));
    assert!(devices[3]["error"].as_str().unwrap().contains("refused"));
    desk.run(&format!("collect {targets}")).says("3 of 4 devices").says(r"a\u{1b}[2J\nb:eth0");
}

#[test]
fn sonic_gets_static_routes_through_the_far_link_and_keeps_other_peoples() {
    let desk = Desk::new();
    let mut fabric = "devices:\n- {name: 'leaf[1-2],spine[1-2]', kind: switch}\n".to_owned();
    let (mut links, mut targets, mut switches) = (
        "links:\n".to_owned(),
        "topology: fabric.yaml\nwrite: {allow: [routes]}\ntargets:\n".to_owned(),
        Vec::new(),
    );
    for (leaf, n) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        fabric += &format!(
            "- {{name: h{leaf}{n}, kind: host, nics: {{eth0: {{addresses: [10.9.{leaf}.{n}]}}}}}}\n"
        );
        links += &format!(
            "- {{a: 'leaf{leaf}:Ethernet{n}', b: 'spine{n}:Ethernet{leaf}'}}\n- {{a: 'leaf{leaf}:Ethernet1{n}', b: 'h{leaf}{n}:eth0'}}\n"
        );
    }
    for (name, n) in [("leaf", 1), ("leaf", 2), ("spine", 1), ("spine", 2)] {
        let mut switch = Switch::start(&desk);
        for port in [1, 2] {
            let address = if name == "leaf" {
                format!("10.{n}.{port}.0")
            } else {
                format!("10.{port}.{n}.1")
            };
            switch.load(
                4,
                &json!({format!("INTERFACE|Ethernet{port}|{address}/31"): {"NULL": "NULL"}}),
            );
            switch.load(2, &json!({"COUNTERS_PORT_NAME_MAP": {format!("Ethernet{port}"): format!("oid:0x{port}")}, format!("COUNTERS:oid:0x{port}"): {"SAI_PORT_STAT_IF_IN_OCTETS": 0}}));
        }
        targets += &format!("- {{name: {name}{n}, target: '{}'}}\n", switch.target);
        switches.push(switch);
    }
    switches[0].load(4, &json!({"STATIC_ROUTE|10.9.2.2/32": {"nexthop": "10.1.1.1"}}));
    desk.write("fabric.yaml", &(fabric + &links));
    desk.write("weir.yaml", &targets);
    desk.write("flows.txt", "2\nh11 h21 3 4791 1000 0\nh12 h22 3 4791 1000 0\n");
    let before = switches[0].configuration();
    let answer = desk
        .run("balance --workload flows.txt --by destination --json")
        .exits(0)
        .says("somebody else's host routes")
        .json();
    let (id, spine) = (
        answer["plan"]["id"].as_str().unwrap(),
        &answer["flows"][0]["path"][2].as_str().unwrap()[5..],
    );
    desk.run(&format!("export {id} --format sonic")).exits(0).says(&format!(
        "'STATIC_ROUTE|default|10.9.2.1/32' advertise false nexthop 10.2.{spine}.1"
    ));
    desk.run(&format!("apply {id}")).exits(0);
    let mut after = switches[0].configuration();
    assert_eq!(
        json!(after.remove("STATIC_ROUTE|default|10.9.2.1/32")),
        json!({"advertise": "false", "nexthop": format!("10.2.{spine}.1")})
    );
    assert_eq!(after, before);
    desk.run(&format!("rollback {id}")).exits(0);
    assert_eq!(switches[0].configuration(), before);
}

#[test]
fn sonic_shuts_a_port_and_keeps_its_other_fields() {
    let desk = Desk::new();
    let mut switch = Switch::start(&desk);
    switch.load(4, &json!({"PORT|Ethernet8": {"admin_status": "up", "mtu": "9100"}}));
    desk.write(
        "weir.yaml",
        &format!(
            "write: {{allow: [ports]}}\ntargets: [{{name: leaf, target: '{}'}}]",
            switch.target
        ),
    );
    let id = crate::namespaces::plan_to_shut(&desk, "leaf", "Ethernet8");
    for (verb, status) in [("apply", "down"), ("rollback", "up")] {
        desk.run(&format!("{verb} {id}")).exits(0);
        assert_eq!(
            json!(switch.configuration()["PORT|Ethernet8"]),
            json!({"admin_status": status, "mtu": "9100"})
        );
    }
}
