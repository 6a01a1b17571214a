//! `weir balance` on files, and the settings of its loops.

use serde_json::{Value, json};

use crate::{
    server::Server,
    support::{Desk, items, wait_for},
};

const BALANCE: &str = "balance --topology fabric.yaml --workload jobs.yaml";

fn desk(shape: &str, jobs: &str) -> Desk {
    let desk = Desk::new();
    desk.write(
        "fabric.yaml",
        &desk.run(&format!("topology generate {shape} --speed 100G")).exits(0).out,
    );
    desk.write("jobs.yaml", jobs);
    desk
}

/// Each host of the first leaf sends to its like on the second.
fn eight_flows() -> Desk {
    desk(
        "leaf-spine --leaves 2 --spines 8",
        &(1..=8).fold("8\n".to_owned(), |text, n| {
            text + &format!("gpu{n:03} gpu{:03} 3 4791 8000000 0\n", n + 8)
        }),
    )
}

fn spines(answer: &Value) -> Vec<&str> {
    items(&answer["flows"]).map(|flow| flow["path"][2].as_str().unwrap()).collect()
}

#[test]
fn eight_flows_get_an_uplink_each_under_every_lever() {
    let desk = eight_flows();
    for lever in ["flow", "destination", "source-port"] {
        let answer = desk.json(&format!("{BALANCE} --by {lever} --out {lever}"));
        let mut used = spines(&answer);
        used.sort();
        used.dedup();
        assert_eq!(
            json!([
                used.len(),
                answer["peak_load_bytes"],
                answer["lower_bound_bytes"],
                answer["recommended"]
            ]),
            json!([8, 8_000_000, 8_000_000, "plan"])
        );
        assert_eq!(
            answer["flows"][2]["path"],
            json!(["gpu003", "leaf01", spines(&answer)[2], "leaf02", "gpu011"])
        );
        let [hashing, plan] =
            ["hashing_step_ns", "step_ns"].map(|key| answer["simulated"][key].as_f64().unwrap());
        assert!(
            (640e3..700e3).contains(&plan) && hashing > 1.8 * plan,
            "{lever}: {}",
            answer["simulated"]
        );
        assert_eq!(answer, desk.json(&format!("{BALANCE} --by {lever}")));
    }
    assert_eq!(desk.read("destination/routes.csv").lines().count(), 9);
    assert_eq!(desk.read("source-port/source-ports.csv").matches(",predicted").count(), 8);
    desk.run(&format!("{BALANCE} --by source-port"))
        .exits(0)
        .says("LOWER BOUND")
        .says("8 predicted")
        .says("no real switch");
}

#[test]
fn a_dead_link_moves_only_its_flow_and_an_unreachable_host_is_named() {
    let desk = eight_flows();
    let before = desk.json(&format!("{BALANCE} --twin off --out before"));
    let dead = &before["flows"][0]["ports"][1];
    let after = desk.json(&format!(
        "{BALANCE} --seed 7 --previous before/balance.json --down leaf01:{}",
        dead["port"].as_str().unwrap()
    ));
    assert!(
        after["moved"] == 1
            && spines(&after)[0] != spines(&before)[0]
            && spines(&after)[1..] == spines(&before)[1..]
    );
    assert_eq!([&after["peak_load_bytes"], &after["lower_bound_bytes"]], [16_000_000; 2]);
    desk.run(&format!("{BALANCE} --down gpu009:eth0")).exits(2).says("gpu009:eth0 is unreachable");
    desk.run(&format!("{BALANCE} --down leaf01:Ethernet1")).exits(2).says("Ethernet1");
    desk.write("later.json", r#"{"version": 2, "flows": 7}"#);
    desk.run(&format!("{BALANCE} --previous later.json")).exits(2).says("version 2");
}

#[test]
fn hashing_is_recommended_where_no_path_can_help() {
    let desk = desk(
        "leaf-spine",
        "jobs: [{name: save, hosts: 'gpu[009-032]', storage: gpu001, collective: checkpoint, size: 24MB}]",
    );
    assert_eq!(desk.json(BALANCE)["recommended"], "hashing");
    desk.run(&format!("{BALANCE} --twin off"))
        .exits(0)
        .says("Keep plain hashing: a NIC is the limit");
}

#[test]
fn only_probed_ports_are_used_and_bad_probes_are_named_by_line() {
    let desk = desk(
        "leaf-spine --leaves 2 --spines 2 --hosts-per-leaf 3",
        "3\ngpu001 gpu004 3 4791 1000 0\ngpu002 gpu005 3 4791 1000 0\ngpu003 gpu006 3 4791 1 0\n",
    );
    let rows = "source,destination,source_port,path\ngpu001,gpu004,50001,leaf01 spine01 leaf02\ngpu001,gpu004,50002,leaf01 spine02 leaf02\ngpu002,gpu005,50003,leaf01 spine01 leaf02\n";
    let command = format!("{BALANCE} --by source-port --twin off --probes probes.csv");
    desk.write("probes.csv", rows);
    let ports: Vec<Value> = items(&desk.json(&command)["flows"])
        .map(|flow| json!([flow["source_port"], flow["evidence"]]))
        .collect();
    assert_eq!(
        json!(ports),
        json!([[50_002, "predicted"], [50_003, "predicted"], [null, "left to hashing"]])
    );
    let clean = desk.json(&command);
    desk.write(
        "probes.csv",
        &format!(
            "Probes of hall 2\n\n{}",
            rows.replace(',', ";").replace("source_port", "Source Port")
        ),
    );
    assert_eq!(desk.json(&command)["flows"], clean["flows"]);
    for (row, why) in [
        ("gpu001,gpu004,0,leaf01 spine01 leaf02", "not a port"),
        ("gpu001,gpu004,5,leaf01 leaf02", "no link joins"),
        ("gpu001,gpu04,5,leaf01", "gpu004"),
    ] {
        desk.write("probes.csv", &format!("{rows}{row}"));
        desk.run(&command).exits(2).says("probes.csv:5").says(why);
    }
}

#[test]
fn a_ring_enters_each_leaf_and_site_once_and_the_lighter_dimension_crosses() {
    let ring = "jobs: [{name: llm, hosts: 'gpu[001,005,003,007,002,006,004,008]', collective: all-reduce, size: 8MB";
    let desk = desk(
        "leaf-spine --sites 2 --leaves 2 --hosts-per-leaf 2 --spines 2",
        &format!("{ring}}}]"),
    );
    let job = desk.json(&format!("{BALANCE} --twin off --out out"))["jobs"][0].take();
    assert_eq!(job["long_haul_bytes"], json!([8 * 14_000_000, 2 * 14_000_000]));
    assert_eq!(
        desk.read("out/llm.slurm-hosts"),
        (1..=8).map(|n| format!("gpu{n:03}\n")).collect::<String>()
    );
    assert!(
        desk.read("out/llm.mpi-hosts").starts_with("gpu001 slots=1\n")
            && desk.read("out/llm.env").contains("NCCL_IB_QPS_PER_CONNECTION=")
    );
    assert_eq!(
        desk.json(&format!("{BALANCE} --twin off --reorder"))["flows"][0]["path"],
        json!(["gpu001", "leaf01", "gpu002"])
    );
    for (size, crossing) in [("1MB", "pipeline"), ("100MB", "data")] {
        desk.write(
            "jobs.yaml",
            &format!("{ring}, parallelism: {{pipeline: 2}}, pipeline_size: {size}}}]"),
        );
        assert_eq!(desk.json(&format!("{BALANCE} --twin off"))["jobs"][0]["crossing"], crossing);
    }
}

#[test]
fn jobs_that_share_a_link_are_staggered_and_then_end_sooner_in_the_twin() {
    let jobs = |start: u64| {
        let job = |name, hosts, start| {
            format!(
                "- {{name: {name}, hosts: '{hosts}', collective: all-reduce, size: 12MB, compute: 1200us, steps: 3, start: {start}ns}}\n"
            )
        };
        format!("jobs:\n{}{}", job("one", "gpu[001,003]", 0), job("two", "gpu[002,004]", start))
    };
    let desk = desk("leaf-spine --leaves 2 --hosts-per-leaf 2 --spines 1", &jobs(0));
    let offset =
        desk.json(&format!("{BALANCE} --twin off"))["jobs"][1]["start_offset_ns"].as_u64().unwrap();
    let [together, staggered] = [0, offset].map(|start| {
        desk.write("jobs.yaml", &jobs(start));
        desk.json("simulate --topology fabric.yaml --workload jobs.yaml")["mean_fct_ns"]
            .as_f64()
            .unwrap()
    });
    assert!(staggered < 0.9 * together, "{offset} ns later: {staggered} against {together}");
}

#[test]
fn names_stay_text_in_the_report_and_make_no_file_elsewhere() {
    let desk = desk(
        "leaf-spine",
        "jobs: [{name: '../<b>', hosts: 'gpu[001,009]', collective: all-reduce, size: 1MB}]",
    );
    desk.write("fabric.yaml", &desk.read("fabric.yaml").replace("Ethernet64", "<i>64"));
    desk.run(&format!("{BALANCE} --out out")).exits(0).says("not a plain word");
    assert!(desk.read("out/report.html").contains("&lt;i&gt;64") && !desk.path("<b>.env").exists());
}

#[test]
fn the_loops_advise_by_default_and_their_sections_are_checked() {
    let desk = eight_flows();
    let base = "topology: fabric.yaml\ngroups: [{match: {kind: host}, driver: agent}]\nserve: {interval: 1s}\n";
    for (section, why) in [
        ("balance: {mode: auto}", "allow: [routes]"),
        ("brake: {mode: auto}", "allow: [rate]"),
        ("balance: {after: 2s}", "6 polls"),
        ("balance: {lease: 3m}", "twice `after`"),
        ("brake: {floor: 0%}", "from 0.1%"),
        ("brake: {expiry: 5s}", "20 polls"),
        ("workload: absent.yaml", "absent.yaml"),
    ] {
        desk.write("weir.yaml", &format!("{base}{section}"));
        desk.run("changes").exits(2).says("weir.yaml:4").says(why);
    }
    desk.write("weir.yaml", &format!("{base}workload: jobs.yaml"));
    let server = Server::start(&desk, 0);
    wait_for(|| server.get("/api/v1/balancing").contains("no flows collide").then_some(()));
    desk.run(&format!("balancing --server {}", server.url)).exits(0).says("advise");
    desk.run(&format!("brake --server {}", server.url)).exits(0).says("no long-haul link");
    assert_eq!(server.metric("weir_brake_state{mode=\"advise\""), Some(1.0));
}
