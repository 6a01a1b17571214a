//! What earlier releases stored. The files under `tests/stored` are never changed: a new format gets a new folder.

use std::{fs, process::Command};

use serde_json::json;

use crate::{
    namespaces::is_inside,
    server::{Server, agent_binary, wait_for_log},
    support::{Desk, Run, in_repository, wait_for},
};

const DAY: &str = "--since 2026-12-26T00:00:00Z --until 2026-12-27T00:00:00Z";

/// The state of a server that was killed, on a lab of two hosts with one corrupting link.
fn first_release() -> Desk {
    let desk = Desk::new();
    Run::of(
        Command::new("cp")
            .arg("-r")
            .arg(in_repository("service/cli/tests/stored/1/."))
            .arg(desk.path("")),
    )
    .exits(0);
    desk
}

#[test]
fn what_the_first_release_stored_opens_whole() {
    let desk = first_release();
    let plan = &desk.json("changes 216e5c447959de66")["plans"][0];
    assert_eq!(
        json!([plan["status"], plan["actor"], plan["changes"].as_array().unwrap().len()]),
        json!(["applied", "operator", 5])
    );
    assert_eq!(desk.json("audit")["deeds"].as_array().unwrap().len(), 3);
    assert_eq!(
        desk.run("alarms list --json").json()["alarms"][0]["key"],
        "crc-errors/leaf01/Ethernet0"
    );
    // Fifteen are in Parquet, and the rest in a spool.
    assert_eq!(
        desk.run(&format!("history leaf01:Ethernet0 {DAY} --json")).exits(0).out.lines().count(),
        21
    );
    desk.run("job 7").exits(1).says("job 7 (llm) on gpu[001-002]").says("234 damaged frames");
    let report = desk
        .run("inspect --replay recording.jsonl --last-run state/last-inspection.json --json")
        .exits(1)
        .json();
    assert_eq!(
        [&report["findings"][0]["check"], &report["findings"][0]["change"]],
        ["crc-errors", "standing"]
    );
    assert_eq!(
        desk.run(
            "balance --workload workload.yaml --by flow --twin off --previous balance.json --json"
        )
        .json()["moved"],
        0
    );
}

#[test]
fn what_a_later_release_stored_is_refused_untouched() {
    let as_json = |bytes: Vec<u8>| {
        String::from_utf8(bytes)
            .unwrap()
            .replace("\"version\": 1", "\"version\":1")
            .replace("\"version\":1", "\"version\":99")
            .into_bytes()
    };
    // SQLite's header has the application's version in its bytes 60 to 63.
    let as_database = |mut bytes: Vec<u8>| {
        bytes[63] = 99;
        bytes
    };
    type Raise = fn(Vec<u8>) -> Vec<u8>;
    let cases: [(&str, Raise, &str); 11] = [
        ("backup/backup.json", as_json, "restore backup"),
        ("state/journal.sqlite", as_database, "serve --listen 127.0.0.1:0"),
        ("state/alarms.sqlite", as_database, "serve --listen 127.0.0.1:0"),
        ("state/jobs.json", as_json, "serve --listen 127.0.0.1:0"),
        ("state/journal.sqlite", as_database, "changes"),
        ("state/alarms.sqlite", as_database, "alarms list"),
        ("state/history/version", |_| b"99\n".to_vec(), "history leaf01:Ethernet0"),
        ("state/jobs.json", as_json, "jobs"),
        ("recording.jsonl", as_json, "inspect --replay recording.jsonl"),
        (
            "state/last-inspection.json",
            as_json,
            "inspect --replay recording.jsonl --last-run state/last-inspection.json",
        ),
        (
            "balance.json",
            as_json,
            "balance --workload workload.yaml --by flow --twin off --previous balance.json",
        ),
    ];
    for (file, raise, command) in cases {
        let desk = first_release();
        fs::remove_file(desk.path("state/alarms.sqlite-wal")).unwrap();
        let later = raise(fs::read(desk.path(file)).unwrap());
        fs::write(desk.path(file), &later).unwrap();
        let Run { exit, err, .. } = desk.run(command);
        assert!(exit > 1 && err.contains("99"), "{command}: {exit} {err}");
        assert!(fs::read(desk.path(file)).unwrap() == later, "{file}");
    }
    let desk = first_release();
    desk.write("state/chronicle/00499523.v99.jsonl", "");
    desk.run("job 7").exits(3).says("later version");
}

#[test]
fn its_backup_restores() {
    let desk = first_release();
    fs::remove_dir_all(desk.path("state")).unwrap();
    desk.run("restore backup").exits(0);
    desk.run("changes").exits(0).says("216e5c447959de66");
    desk.run("alarms list").says("crc-errors");
}

#[test]
fn its_tokens_and_its_schedule_hold_and_a_later_schedule_is_left_alone() {
    let (desk, diary) = (first_release(), "state/reports/yearly/schedule.json");
    desk.append(
        "weir.yaml",
        "serve: {tokens: tokens.yaml}\nschedules: [{name: yearly, cron: '0 0 1 1 *'}]",
    );
    desk.write("tester.token", "a-token-of-the-first-release");
    let later = desk.read(diary).replace("\"version\":1", "\"version\":99");
    let server = Server::start(&desk, 0);
    wait_for(|| {
        server.ask_as_operator("/api/v1/inspection").1.contains("inspection-missed").then_some(())
    });
    drop(server);

    desk.write(diary, &later);
    let server = Server::start(&desk, 0);
    wait_for_log(&desk, "server.log", "schedule.json has version 99");
    wait_for(|| (server.ask_as_operator("/api/v1/inspection").0 == 200).then_some(()));
    assert_eq!(desk.read(diary), later);
}

#[test]
fn its_agents_routes_are_taken_up_and_later_ones_refused() {
    if !is_inside("stored::its_agents_routes_are_taken_up_and_later_ones_refused") {
        return;
    }
    let desk = first_release();
    let boot =
        serde_json::to_string(&fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap())
            .unwrap();
    let read_with = |routes: &str| {
        desk.write("routes.json", routes);
        let mut agent = Command::new(agent_binary());
        let run = Run::of(
            agent.args(["--tc", "--once", "--allow", "routes", "--state-dir"]).arg(desk.path("")),
        );
        assert_eq!(desk.read("routes.json"), routes);
        run
    };
    let routes = desk.read("routes.json").replace("\"another boot\"", &boot);
    let routing = read_with(&routes).exits(0).json()["devices"][0]["routing"].take();
    assert_eq!(
        routing["host_routes"],
        json!({"10.4.1.2": {"via": "10.2.1.1", "gateway": "10.1.1.2"}})
    );
    read_with(&routes.replace("\"version\":1", "\"version\":99")).exits(2).says("version 99");
}
