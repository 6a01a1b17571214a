//! The lab's switches, polled by workers through a real NATS.

use std::{fs::File, process::Stdio};

use serde_json::Value;

use crate::{
    alarm_delivery::settle,
    nats::Nats,
    pagers::Services,
    server::{Server, lint_metrics, wait_for_log},
    support::{Desk, Process, items, wait_for},
};

const SWITCHES: f64 = 6.0;
const LINE_RATE: f64 = 100e9;

fn start_worker(desk: &Desk) -> Process {
    Process::start(desk.command("worker --threads 0").stderr(Stdio::null())).0
}

/// The sum of a metric for the worker, whose name ends in its process's id.
fn share_of(server: &Server<'_>, worker: &Process) -> f64 {
    let (page, end) = (server.get("/metrics"), format!("-{}\"}} ", worker.0.id()));
    let mut series = page.lines().filter(|line| line.starts_with("weir_worker_devices"));
    series.find_map(|line| line.split_once(&end)).map_or(0.0, |(_, count)| count.parse().unwrap())
}

/// The most polls that any device has missed.
fn most_skipped(server: &Server<'_>) -> f64 {
    let page = server.get("/metrics");
    let series = page.lines().filter(|line| line.starts_with("weir_device_skipped_polls_total"));
    series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).fold(0.0, f64::max)
}

/// A leaf's uplink is never idle and never over its speed, so a rate that is either is false.
fn assert_true_rates(desk: &Desk, leaf: &str) {
    let recording = desk.run(&format!("history --devices {leaf} --json")).exits(0).out;
    let point = |line: &str| {
        let device = &serde_json::from_str::<Value>(line).unwrap()["devices"][0];
        let time: weir_model::units::Timestamp = device["time"].as_str().unwrap().parse().unwrap();
        (
            time,
            items(&device["ports"])
                .map(|port| port["counters"]["tx_bytes"].as_f64().unwrap())
                .collect::<Vec<_>>(),
        )
    };
    let points: Vec<_> = recording.lines().map(point).collect();
    assert!(points.len() > 10);
    for pair in points.windows(2) {
        let seconds = pair[1].0.duration_since(pair[0].0).as_secs_f64();
        // The switch refreshes its counters each second, so they may be that much older than a poll.
        let most = LINE_RATE / 8.0 * (seconds + 1.5);
        assert!(
            seconds > 0.0
                && pair[0]
                    .1
                    .iter()
                    .zip(&pair[1].1)
                    .all(|(old, new)| (0.0..=most).contains(&(new - old))),
            "{pair:?}"
        );
    }
}

#[test]
fn the_switches_of_a_worker_that_dies_or_hangs_are_taken_over_with_no_false_rate_or_alarm() {
    let desk = Desk::new();
    let (broker, services, _lab) = (Nats::new(&desk), Services::start(&desk, 1), desk.start_lab());
    let receivers = services.receivers(&["webhook"]);
    desk.append(
        "weir.yaml",
        &format!(
            "serve: {{interval: 1s}}\ntuning: {{mode: off}}\n{}alarms:\n{receivers}",
            broker.section()
        ),
    );
    let mut nats = broker.start();
    let mut workers: Vec<Process> = (0..3).map(|_| start_worker(&desk)).collect();
    let server = Server::start(&desk, 0);
    let wait_until_polled_by = |workers: &[Process]| {
        wait_for(|| {
            (workers.iter().map(|worker| share_of(&server, worker)).sum::<f64>() == SWITCHES)
                .then_some(())
        });
        settle(&server, 2);
    };
    wait_until_polled_by(&workers);
    lint_metrics(&desk, &server.get("/metrics"));

    let mut fallen = Vec::new();
    for signal in ["KILL", "STOP"] {
        workers.sort_by_key(|worker| share_of(&server, worker) as u32);
        let (busiest, skipped) = (workers.pop().unwrap(), most_skipped(&server));
        busiest.signal(signal);
        wait_until_polled_by(&workers);
        let missed = most_skipped(&server) - skipped;
        println!("after {signal}, no switch missed more than {missed} polls");
        assert!(missed < 3.0);
        fallen.push(busiest);
    }

    drop(nats);
    wait_for(|| (server.metric("weir_worker_devices").unwrap_or(0.0) == 0.0).then_some(()));
    settle(&server, 3);
    nats = broker.start();
    wait_until_polled_by(&workers);

    assert_eq!(server.metric("weir_device_up"), Some(SWITCHES + 32.0));
    for trouble in ["failed_polls", "resets", "implausible_deltas"] {
        assert_eq!(server.metric(&format!("weir_device_{trouble}_total")), Some(0.0), "{trouble}");
    }
    assert!(services.requests("webhook").is_empty() && server.metric("weir_alarms") == Some(0.0));
    ["leaf01", "leaf02", "leaf03", "leaf04"].iter().for_each(|leaf| assert_true_rates(&desk, leaf));

    desk.write("faults", "pause-storm=gpu001:eth0");
    assert_eq!(services.news("webhook", 1), ["trigger pause-storm/gpu001/eth0"]);
    drop(nats);
}

#[test]
fn a_worker_with_another_configuration_is_passed_over_and_named() {
    let desk = Desk::new();
    let (broker, _lab) = (Nats::new(&desk), desk.start_lab());
    desk.append("weir.yaml", &format!("serve: {{interval: 500ms}}\n{}", broker.section()));
    desk.write("old.yaml", &broker.section());
    let (_nats, log) = (broker.start(), File::create(desk.path("worker.log")).unwrap());
    let _worker =
        Process::start(desk.command("worker --threads 0 --config old.yaml").stderr(log)).0;
    let server = Server::start(&desk, 0);
    wait_for_log(&desk, "server.log", "its configuration is not the server's");
    server.wait_for("weir_device_up", SWITCHES + 32.0);
    assert_eq!(server.metric("weir_device_failed_polls_total"), Some(0.0));
}
