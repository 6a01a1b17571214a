//! The server: its metrics, its API, reloading and history.

use std::{
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
    process::Command,
};

use serde_json::Value;
use weir_kit::damaged_bytes;

use crate::{
    server::{Server, lint_metrics},
    support::{Desk, Run, find, items, python, wait_for},
};

const FAST: &str = "serve: {interval: 200ms}\n";
/// A switch with a port whose name would be a formula, a tag and a label's end.
const WALK: &str = r#".1.3.6.1.2.1.31.1.1.1.1.1 = STRING: "=1+1\"}<b>"
.1.3.6.1.2.1.31.1.1.1.6.1 = Counter64: 9007199254740993"#;

fn with_one_switch() -> Desk {
    let desk = Desk::new();
    desk.write("walk", WALK);
    desk.write("weir.yaml", &format!("{FAST}targets:\n- {{name: a, target: 'snmpwalk:walk'}}\n"));
    desk
}

#[test]
fn the_lab_is_served_as_clean_metrics_and_as_the_openapi_document_says() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    desk.write("weir.yaml", &(desk.read("weir.yaml") + "serve: {interval: 1s}"));
    let server = Server::start(&desk, 0);
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    server.wait_for("weir_priority_tx_pause_frames_total", 1.0);
    server.wait_for("weir_device_polls_total{site=\"a\",device=\"gpu032\"}", 3.0);
    lint_metrics(&desk, &server.get("/metrics"));

    let document: Value = serde_json::from_str(&server.get("/api/v1/openapi.json")).unwrap();
    for (route, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let (status, body) =
                server.ask(&route.replace(['{', '}'], ""), &["-X", &method.to_uppercase()]);
            // The router's own refusals have no body.
            let is_served = ![404, 405].contains(&status) || !body.trim().is_empty();
            assert!(is_served, "{method} {route} is described, and not served");
        }
    }
    Run::of(python("api_client.py").args([&server.url, "leaf01", "Ethernet0"])).exits(0);

    for source in [format!(" --server {}", server.url), String::new()] {
        let top = desk.json(&format!("top --order load --limit 5{source}"));
        let loads: Vec<f64> =
            items(&top["ports"]).map(|port| port["load"].as_f64().unwrap()).collect();
        assert!(
            loads.len() == 5
                && loads.is_sorted_by(|a, b| a >= b)
                && loads[0] > 0.0
                && loads[0] <= 1.0,
            "{top}"
        );
    }
}

#[test]
fn each_series_is_in_one_part_of_the_metrics() {
    let desk = with_one_switch();
    for number in 0..12 {
        desk.append("weir.yaml", &format!("- {{name: s{number}, target: 'snmpwalk:walk'}}\n"));
    }
    let server = Server::start(&desk, 0);
    server.wait_for("weir_device_up", 13.0);
    let series = |route: &str, start: &str| -> Vec<String> {
        let page = server.get(route);
        let lines = page.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
    };
    let in_parts = |start| [1, 2, 3].map(|part| series(&format!("/metrics?part={part}/3"), start));
    let (ports, mut whole) = (in_parts("weir_port_"), series("/metrics", "weir_port_"));
    assert!(ports.iter().all(|part| !part.is_empty()), "{ports:?}");
    let mut joined = ports.concat();
    joined.sort();
    whole.sort();
    assert_eq!(joined, whole);
    assert_eq!(in_parts("weir_device_up").map(|part| part.len()), [13, 0, 0]);
    for part in ["0/3", "4/3", "1/0", "1/1025", "2", "a/b"] {
        let (status, why) = server.ask(&format!("/metrics?part={part}"), &[]);
        assert!(status == 400 && why.contains("2/8"), "{part}: {status} {why}");
    }
}

#[test]
fn scrapes_cause_no_polls_and_a_slow_device_is_never_polled_twice_at_once() {
    let desk = with_one_switch();
    let hourly = desk.read("weir.yaml").replace("200ms", "1h");
    let mute = UdpSocket::bind("127.0.0.1:0").unwrap();
    desk.write("community", "public");
    let slow = format!(
        "- {{name: b, target: 'snmp://{}', credentials: {{community: {{file: community}}}}}}",
        mute.local_addr().unwrap()
    );
    desk.write("weir.yaml", &(desk.read("weir.yaml") + &slow));
    let server = Server::start(&desk, 0);
    server.wait_for("weir_device_skipped_polls_total{device=\"b\"}", 10.0);
    assert_eq!(server.metric("weir_device_up{device=\"b\"}"), Some(0.0));
    assert_eq!(server.metric("weir_device_last_sample_timestamp_seconds{device=\"b\"}"), Some(0.0));
    let failures = server.metric("weir_device_failed_polls_total");
    drop(server);
    mute.set_nonblocking(true).unwrap();
    let requests = std::iter::from_fn(|| mute.recv(&mut [0; 512]).ok()).count();
    assert!(
        Some(requests as f64) <= failures.map(|polls| 2.0 * (polls + 2.0)),
        "one retry for each poll"
    );
    assert_eq!(desk.read("server.log").matches("b was not read").count(), 1);

    desk.write("weir.yaml", &hourly);
    let server = Server::start(&desk, 0);
    server.wait_for("weir_device_polls_total", 1.0);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                (0..5).for_each(|_| assert_eq!(server.metric("weir_device_polls_total"), Some(1.0)))
            });
        }
    });
}

#[test]
fn a_reload_keeps_what_is_known_and_a_bad_one_changes_nothing() {
    let desk = with_one_switch();
    let (server, polls) = (Server::start(&desk, 0), "weir_device_polls_total{device=\"a\"}");
    server.wait_for(polls, 10.0);
    let config = desk.read("weir.yaml") + "- {name: b, target: 'snmpwalk:walk'}\n";
    desk.write("weir.yaml", &config.replace("targets", "targest"));
    assert!(server.reload().contains("did you mean `targets`"));
    assert_eq!(server.metric("weir_config_reload_failed"), Some(1.0));

    desk.write("weir.yaml", &config);
    assert!(!server.reload().contains("error"));
    assert!(
        server.metric(polls) >= Some(10.0)
            && server.metric("weir_config_reload_failed") == Some(0.0)
    );
    server.wait_for("weir_device_up", 2.0);
    desk.write("weir.yaml", &config.replace("name: a", "name: c"));
    server.reload();
    assert_eq!(server.metric(polls), None);
}

#[test]
fn history_survives_a_kill_and_a_devices_text_stays_text() {
    let desk = with_one_switch();
    let server = Server::start(&desk, 0);
    server.wait_for("weir_history_readings_total", 5.0);
    lint_metrics(&desk, &server.get("/metrics"));
    drop(server);
    let export = || desk.run("history --devices a --csv").exits(0).out;
    let before = export();
    let rows: Vec<&str> = before.lines().map(|row| row.split_once(',').unwrap().1).collect();
    assert!(rows.len() > 5);
    assert_eq!(rows[2], r#"a,"'=1+1""}<b>",rx_bytes,,9007199254740993,0"#);

    let server = Server::start(&desk, 0);
    let has_parquet = || {
        let files = desk.path("state/history").read_dir().unwrap();
        files.flatten().any(|file| file.path().extension().is_some_and(|kind| kind == "full"))
    };
    wait_for(|| has_parquet().then_some(()));
    assert!(export().starts_with(&before));
    let recording = desk.run(&format!("history --json --server {}", server.url)).exits(0).out;
    let first: Value = serde_json::from_str(recording.lines().next().unwrap()).unwrap();
    assert_eq!(
        find(&first["devices"], "name", "a")["ports"][0]["counters"]["rx_bytes"],
        9_007_199_254_740_993u64
    );
    desk.run("history a:nowhere").exits(3).says("history has nothing of those ports");
    desk.run("history --since yesterday").exits(2).says("`2h ago`");

    let by_arrow =
        Run::of(python("parquet_reader.py").arg(desk.path("state/history"))).exits(0).json();
    assert_eq!(by_arrow["rx_bytes"], Value::from(vec![9_007_199_254_740_993u64; rows.len() - 1]));
}

#[test]
fn a_full_disk_costs_history_alone() {
    let desk = with_one_switch();
    desk.write("weir.yaml", &(desk.read("weir.yaml") + "history: {min_free: 100000000GiB}"));
    let server = Server::start(&desk, 0);
    server.wait_for("weir_history_dropped_readings_total", 3.0);
    let figures = ["weir_history_failing", "weir_device_up", "weir_history_size_bytes"]
        .map(|name| server.metric(name));
    assert_eq!(figures, [1.0, 1.0, 0.0].map(Some));
}

#[test]
fn damaged_and_oversized_requests_are_refused_and_the_server_goes_on() {
    let desk = with_one_switch();
    desk.run("serve --listen 0.0.0.0:0").exits(2).says("needs both `tls` and `tokens`");
    let server = Server::start(&desk, 0);
    let request = b"GET /api/v1/history?devices=a[1-2]&ports=a:b&since=2h%20ago HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let huge = format!("GET / HTTP/1.1\r\nCookie: {}", "a".repeat(1 << 20)).into_bytes();
    let _idle = TcpStream::connect(&server.url["http://".len()..]).unwrap();
    for request in damaged_bytes(request).take(300).chain([huge]) {
        let (mut stream, mut reply) =
            (TcpStream::connect(&server.url["http://".len()..]).unwrap(), Vec::new());
        let _ = (
            stream.write_all(&request),
            stream.shutdown(std::net::Shutdown::Write),
            stream.read_to_end(&mut reply),
        );
        assert!(!reply.starts_with(b"HTTP/1.1 500"));
    }
    let refusals = [
        ("/api/v1/snapshot?devices=n[1-9999][1-9999]", &[][..], 400, "more than"),
        ("/api/v1/ports?order=best", &[], 400, "worst"),
        ("/api/v1/history?since=99999999999d%20ago", &[], 400, "99999999999d"),
        ("/api/v1/reload", &["-X", "POST"], 403, "operator's token"),
        ("/metrics", &["-H", "Origin: https://elsewhere.example"], 403, "loopback"),
    ];
    for (route, options, status, why) in refusals {
        let answer = server.ask(route, options);
        assert!(answer.0 == status && answer.1.contains(why), "{route}: {answer:?}");
    }
    assert!(!desk.read("server.log").contains("panicked"));
}

#[test]
fn a_task_that_hangs_raises_an_alarm_and_is_restarted_while_polling_goes_on() {
    let desk = crate::agents::with_one_nic(
        "targets: [{name: gpu1, target: 'sysfs:sys'}]
jobs: {file: runs.yaml, interval: 1s}
serve: {interval: 200ms, task_timeout: 3s}",
    );
    desk.write("runs.yaml", "jobs: []");
    let server = Server::start(&desk, 0);
    let replace_with = |name| std::fs::rename(desk.path(name), desk.path("runs.yaml")).unwrap();
    // Opening a pipe that has no writer blocks, as a file on a dead NFS server does.
    Run::of(Command::new("mkfifo").arg(desk.path("pipe"))).exits(0);
    replace_with("pipe");
    wait_for(|| desk.run("alarms list").out.contains("task-failed").then_some(()));
    let polled =
        || desk.json(&format!("collect --server {}", server.url))["devices"][0]["time"].take();
    let before = polled();
    wait_for(|| (polled() != before).then_some(()));

    desk.write("mended.yaml", "jobs: [{id: '4711', hosts: gpu1, start: '2020-01-01T00:00:00Z'}]");
    replace_with("mended.yaml");
    wait_for(|| server.get("/api/v1/jobs").contains("4711").then_some(()));
    assert!(server.metric("weir_task_restarts_total{task=\"jobs\"") >= Some(1.0));
}
