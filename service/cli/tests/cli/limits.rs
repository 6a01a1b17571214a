//! Input beyond a limit of `docs/limits.md` is refused in words, by a process whose memory is capped.

use std::process::Command;

use crate::{
    server::Server,
    support::{Desk, Run, weir_binary},
};

const CAP: &str = "--data=2000000000";
const FABRIC: &str = "devices: [{name: s, kind: switch}, {name: 'h[1-2]', kind: host}]
links: [{a: 's:1', b: 'h1:e', speed: 100G}, {a: 's:2', b: 'h2:e', speed: 100G}]";
const JOB: &str = "name: j, hosts: 'h[1-2]', collective: all-reduce, size: 1MB";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("fabric", FABRIC);
    desk.write("jobs", &format!("jobs: [{{{JOB}}}]"));
    desk.write("recording", r#"{"version": 1, "time": "2026-01-01T00:00:00Z", "devices": []}"#);
    desk
}

/// Gives each case that was not refused with its words. One that runs out of memory, or of a minute of CPU, is killed.
fn not_refused(desk: &Desk, arguments: &str, words: &str) -> Option<String> {
    let mut capped = Command::new("prlimit");
    capped.args([CAP, "--cpu=60"]).arg(weir_binary()).args(arguments.split(' '));
    let began = std::time::Instant::now();
    let Run { exit, out, err } =
        Run::of(capped.env_remove("WEIR_CONFIG").current_dir(desk.path("")));
    println!("{:.2?}: {arguments}", began.elapsed());
    let is_refused =
        (1..=3).contains(&exit) && err.len() < 2000 && (out.contains(words) || err.contains(words));
    (!is_refused).then(|| format!("{arguments}: {exit}, {out:.300}{err:.300}"))
}

#[test]
fn a_file_without_end_is_refused_wherever_one_is_taken() {
    let desk = desk();
    let commands = [
        "changes --config FILE",
        "topology show FILE",
        "topology export fabric --device-table FILE",
        "simulate --topology fabric --workload FILE",
        "simulate --topology fabric --workload jobs --params FILE",
        "balance --topology fabric --workload jobs --previous FILE",
        "balance --topology fabric --workload jobs --by source-port --probes FILE",
        "collect snmpwalk:FILE",
        "collect pcap:FILE",
        "inspect --replay FILE",
        "inspect --replay recording --intent FILE",
        "inspect --replay recording --waivers FILE",
        "inspect --replay recording --last-run FILE",
        "workload import FILE",
        "job --topology fabric --nccl-tests FILE",
        "worker --nats nats://127.0.0.1:1 --nats-secret FILE",
    ];
    let failures = commands.iter().filter_map(|command| {
        not_refused(&desk, &command.replace("FILE", "/dev/zero"), "/dev/zero")
    });
    assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_small_file_that_asks_for_too_much_is_refused() {
    let desk = desk();
    let aliases: String =
        (1..30).map(|n| format!("  - &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let million = "'h[1-999999]'";
    let many_millions =
        (0..200).map(|n| format!("{{name: 'h{n}-[1-999999]', kind: host}},")).collect::<String>();
    let (topology, workload) = ("topology show big", "simulate --topology fabric --workload big");
    let cases = [
        (topology, format!("devices:\n  - &a0 {{name: h, kind: host}}\n{aliases}"), "big:"),
        (topology, format!("devices: {}", "[".repeat(1_000_000)), "big:"),
        (topology, "{\"devices\":".repeat(1_000_000), "big"),
        (topology, format!("graph {}", "{".repeat(1_000_000)), "big"),
        (topology, "devices: [{name: 'h[1-99999][1-99999]', kind: host}]".to_owned(), "more than"),
        (topology, format!("devices: [{many_millions}]"), "names in all"),
        (topology, format!("devices: [{{name: {}, kind: host}}]", "h".repeat(1_000_000)), "253"),
        (topology, "4000000000 1 4000000000\n0\n".to_owned(), "big:"),
        (topology, "SwitchName=s Nodes=h[1-99999][1-99999]".to_owned(), "more than"),
        (topology, format!("device,port{}\n", ",x".repeat(1_000_000)), "big"),
        (workload, format!("jobs: [{{{JOB}, steps: 4000000000}}]"), "steps"),
        (workload, format!("jobs: [{{{JOB}, queue_pairs: 60000}}]"), "queue"),
        (workload, format!("jobs: [{{{}}}]", JOB.replace("1MB", "9000000GB")), "big:"),
        (
            workload,
            format!("jobs: [{}]", format!("{{{}}},", JOB.replace("'h[1-2]'", million)).repeat(200)),
            "big:",
        ),
        (
            "changes --config big",
            format!(
                "topology: fabric\ngroups: [{}]",
                format!("{{match: {{devices: {million}}}, driver: agent}},").repeat(200)
            ),
            "big:",
        ),
        (
            "inspect --replay recording --waivers big",
            format!(
                "waivers: [{}]",
                format!(
                    "{{devices: {million}, check: link-down, expires: 2030-01-01, reason: r}},"
                )
                .repeat(200)
            ),
            "names in all",
        ),
        (
            "inspect --replay big",
            format!("{{\"devices\": [], \"more\": {}", "[".repeat(1_000_000)),
            "big:",
        ),
        ("topology generate three-tier --pods 99999999", String::new(), "limit"),
        ("tokens issue h[1-99999][1-99999] --role agent --out big", String::new(), "more than"),
        (
            "tune --topology fabric --workload jobs --out out --width 4000000000",
            String::new(),
            "--width",
        ),
        (
            "tune --topology fabric --workload jobs --out out --threads 60000",
            String::new(),
            "--threads",
        ),
    ];
    let failures = cases.iter().filter_map(|(command, text, words)| {
        desk.write("big", text);
        not_refused(&desk, command, words).map(|failure| format!("{text:.60}: {failure}"))
    });
    assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_request_beyond_a_limit_is_refused_and_the_server_goes_on() {
    let desk = desk();
    desk.write("weir.yaml", "topology: fabric\ngroups: [{match: {kind: host}, driver: agent}]\nserve: {tokens: tokens.yaml}");
    let (token, server) = (desk.issue_token("tester", "operator"), Server::start(&desk, 0));
    Run::of(Command::new("prlimit").args([CAP, "--pid", &server.process.0.id().to_string()]))
        .exits(0);
    std::fs::File::create(desk.path("huge")).unwrap().set_len(4 << 30).unwrap();
    for route in ["plans", "routes", "freeze", "silences", "alarms/acknowledge", "jobs", "steps"] {
        let options = [
            "--oauth2-bearer",
            &token,
            "-X",
            "POST",
            "-T",
            "huge",
            "-H",
            "Content-Type: application/json",
        ];
        // The server may close the connection before curl has read why.
        let (status, why) = server.ask(&format!("/api/v1/{route}"), &options);
        assert!(status <= 100 || why.contains("limit"), "{route}: {status} {why}");
    }
    server.run(&format!("freeze --reason {}", "r".repeat(1001))).exits(2).says("at most 1000");
    server.run("alarms silence --devices h[1-999999] --for 1h").exits(2);
    server.run("changes").exits(0);
}
