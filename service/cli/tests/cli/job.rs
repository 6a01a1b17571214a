//! `weir job`, `weir jobs` and `weir hosts`, with jobs from a file.

use serde_json::json;
use weir_kit::sample;

use crate::support::{Desk, Process};

const JOBS: &str = "jobs:
- {id: '1', name: '=llm', hosts: 'gpu[001-004]', start: '2026-01-01T00:00:00Z'}
- {id: '2', hosts: 'gpu[009-010]', start: '2026-01-01T00:00:00Z'}
";

fn generate(desk: &Desk, shape: &str) {
    desk.write(
        "fabric.yaml",
        &desk.run(&format!("topology generate leaf-spine {shape}")).exits(0).out,
    );
}

#[test]
fn a_recording_gives_each_verdict_and_a_faulty_host_is_not_suggested() {
    let desk = Desk::new();
    generate(&desk, "--leaves 4 --hosts-per-leaf 4 --spines 2 --speed 100G");
    desk.write(
        "w.yaml",
        "jobs: [{name: a, hosts: 'gpu[009-010]', collective: all-reduce, size: 4MB}]",
    );
    let _lab = Process::start(&mut desk.command("lab --dir lab --topology fabric.yaml --workload w.yaml --fault crc-errors=leaf02:Ethernet8")).0;
    let recording =
        desk.run("collect --config lab/weir.yaml --json --count 8 --interval 1s").exits(0).out;
    desk.write("all.jsonl", &recording);
    let ask = |hosts: &str, exit| {
        desk.run(&format!("job --hosts {hosts} --replay all.jsonl --json")).exits(exit).json()
    };
    let hit = ask("gpu[005-008]", 1);
    assert_eq!(
        [&hit["verdict"], &hit["findings"][0]["check"], &hit["worst_ports"][0]["device"]],
        ["fabric", "crc-errors", "leaf02"]
    );
    assert_eq!(ask("gpu[009-016]", 0)["verdict"], "no-fabric-cause");
    assert_eq!(ask("gpu009,elsewhere", 3)["verdict"], "cannot-tell");
    desk.run("job --hosts gpu[009-010] --replay all.jsonl --since 2026-01-01T00:00:00Z")
        .exits(3)
        .says("readings for only 0%");

    desk.write("lab/jobs.yaml", JOBS);
    desk.write("lab/weir.yaml", &(desk.read("lab/weir.yaml") + "jobs: {file: jobs.yaml}\n"));
    let run = |command: &str| desk.run(&format!("{command} --config lab/weir.yaml"));
    run("jobs").exits(0).says("gpu[009-010]");
    desk.write("w.yaml", &run("jobs --workload 1MB").exits(0).out);
    run("balance --workload w.yaml --twin off").exits(0);
    let chosen = run("hosts 7 --json").exits(0).json();
    assert_eq!(
        chosen["hosts"],
        json!(["gpu005", "gpu007", "gpu008", "gpu013", "gpu014", "gpu015", "gpu016"]),
        "{chosen}"
    );
    run("job 3").exits(2).says("no run of job 3");
    // No server has watched.
    run("job 1").exits(3).says("cannot tell");
    desk.write("lab/jobs.yaml", &JOBS.replace("009-010", "005-006"));
    run("inspect").exits(1).says("Jobs on its links: 2");
    desk.write("lab/jobs.yaml", "jobs: [{id: 1}]");
    run("jobs").exits(3).says("cannot be read").says("jobs.yaml:1");
}

#[test]
fn full_links_that_pause_nobody_are_not_the_fabrics_fault() {
    let desk = Desk::new();
    generate(&desk, "--leaves 2 --hosts-per-leaf 4 --spines 2 --speed 100G");
    desk.write("w.yaml", "jobs: [{name: a, hosts: 'gpu[001,005,002,006,003,007,004,008]', collective: all-reduce, size: 64MB}]");
    desk.write("p.yaml", "ecn: [{kmin: 100KB, kmax: 400KB, pmax: 20%}]\nmlx5: {rpg_time_reset: 55, rpg_ai_rate: 50, rpg_hai_rate: 500}");
    let lab = "lab --dir lab --topology fabric.yaml --workload w.yaml --params p.yaml";
    let _lab = Process::start(&mut desk.command(lab)).0;
    let collect = "collect --config lab/weir.yaml --json --count 12 --interval 1s";
    desk.write("all.jsonl", &desk.run(collect).exits(0).out);
    let answer = desk.run("job --hosts gpu[001-008] --replay all.jsonl --json").json();
    assert_eq!(answer["verdict"], "no-fabric-cause", "{answer}");
    assert!(answer["minor_findings"].to_string().contains("hash-collision"), "{answer}");
}

#[test]
fn hosts_are_chosen_under_the_fewest_leaves_or_refused() {
    let desk = Desk::new();
    generate(&desk, "--leaves 3 --hosts-per-leaf 4 --spines 2");
    desk.run("hosts 2 --topology fabric.yaml --among gpu[001,005-008,011-012]")
        .exits(0)
        .says("gpu[011-012]");
    desk.run("hosts 13 --topology fabric.yaml").exits(1).says("only 12");
    desk.run("hosts 1 --topology fabric.yaml --among gpu099").exits(2).says("gpu099");
}

#[test]
fn each_form_of_an_error_line_is_explained() {
    let desk = Desk::new();
    let start =
        "[2026-03-01 10:00:00] gpu001:7:9 [0] NCCL INFO comm 0xa rank 0 nranks 2 - Init COMPLETE\n";
    for (time, words, status, advice) in [
        (
            "10:00:20",
            "from peer 10.0.0.2<41234> with error 12, opcode 32611, len 32611, vendor err 129",
            12,
            "addressing and routing",
        ),
        (
            "16:10:00",
            "from peer 10.0.0.2<41234> with status=12 opcode=4 len=4 vendor err 129 (Recv)",
            12,
            "a link went down",
        ),
        (
            "16:10:00",
            "from peer 10.0.0.2<41234> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) reqSize=0 vendor_err=129 hca mlx5_3",
            12,
            "the peer died",
        ),
        (
            "10:00:20",
            "from peer 10.0.0.2<41234> with error 4, opcode 12, len 12, vendor err 81",
            4,
            "PCIe",
        ),
    ] {
        let line = |words| {
            format!(
                "[2026-03-01 {time}] gpu001:7:9 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion {words}\n"
            )
        };
        desk.write(
            "nccl.log",
            &format!(
                "{start}{}{}",
                line("from peer 10.0.0.9<1> with error 5, opcode 0"),
                line(words)
            ),
        );
        let error = &desk.json("job --nccl-log nccl.log")["nccl_error"];
        assert_eq!(
            json!([error["line"], error["status"], error["host"], error["peer"]]),
            json!([3, status, "gpu001", "10.0.0.2"])
        );
        desk.run("job --nccl-log nccl.log").exits(0).says(advice);
    }
    for log in sample("nics/nccl").iter().flat_map(|folder| folder.read_dir().unwrap()) {
        desk.run(&format!("job --nccl-log {}", log.as_ref().unwrap().path().display()))
            .exits(0)
            .says("no transport error");
    }
}

/// A ring's bus bandwidth is its links' speed, less the headers.
#[test]
fn a_pod_is_accepted_at_its_links_speed_and_not_at_half() {
    let desk = Desk::new();
    generate(&desk, "--leaves 1 --hosts-per-leaf 4 --spines 1 --speed 100G");
    for (bus, exit, word) in [(11.8, 0, "Pass"), (6.0, 1, "Fail")] {
        let ranks: String = (0..4)
            .map(|rank| {
                format!(
                    "#  Rank  {rank} Group  0 Pid 7 on gpu00{} device  0 [0x18] H100\n",
                    rank + 1
                )
            })
            .collect();
        let figures = format!("9000.1 {:.2} {bus} 0", bus / 1.5);
        desk.write("out.txt", &format!("{ranks}# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n134217728 33554432 float sum -1 {figures} {figures}\n# Out of bounds values : 0 OK\n"));
        desk.run("job --nccl-tests out.txt --topology fabric.yaml").exits(exit).says(word);
        let expected =
            desk.run("job --nccl-tests out.txt --topology fabric.yaml --json").json()["bandwidth"]
                ["expected_bytes_per_second"]
                .as_f64()
                .unwrap();
        assert!((11.5e9..12.5e9).contains(&expected), "{expected}");
    }
}
