//! What earlier releases stored. The files under `tests/stored` are never changed: a new format gets a new folder.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{Desk, Run, in_repository};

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
    let cases: [(&str, Raise, &str); 7] = [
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
