//! A state folder that is damaged, or a disk that is short.

use std::fs;

use serde_json::Value;

use crate::{
    agents::{COUNTER, KNOB, with_one_nic},
    alarm_delivery::settle,
    pagers::{QUICK, Services, hosts, set_answering},
    server::{Server, start_agent},
    support::{Desk, items, wait_for},
};

const JOURNAL: &str = "state/journal.sqlite";
const ONE_NIC: &str = "targets: [{name: gpu1, target: 'sysfs:sys'}]\n";

#[test]
fn a_journal_that_is_empty_or_gone_stops_writes_until_it_is_recovered() {
    for is_gone in [false, true] {
        let desk = with_one_nic(&format!("{ONE_NIC}write: {{allow: [dcqcn]}}"));
        let id = desk.plan("mlx5: {rpg_ai_rate: 50}");
        desk.run(&format!("apply {id} --no-watch")).exits(0);
        desk.run("freeze").exits(0);
        desk.run("backup copy").exits(0);
        if is_gone {
            fs::remove_file(desk.path(JOURNAL))
        } else {
            fs::write(desk.path(JOURNAL), "")
        }
        .unwrap();

        desk.write("params.yaml", "mlx5: {rpg_ai_rate: 40}");
        for command in ["plan --params params.yaml", "changes", "freeze --end", "check"] {
            assert_ne!(desk.run(command).says("weir recover").exit, 0, "{command}");
        }
        desk.run("recover --from copy").exits(0).says("changes are frozen");
        desk.run("recover").exits(1).says("the journal is sound");
        desk.run(&format!("rollback {id} --no-watch")).exits(0);
        assert_eq!(desk.read(KNOB), "5\n");
        desk.run(&format!("apply {id} --no-watch")).exits(1).says("the journal was damaged");
    }
}

#[test]
fn damaged_files_are_alarms_and_the_server_polls_and_pages_without_them() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let (fabric, receivers) = (hosts(&desk, 16), services.receivers(&["webhook"]));
    desk.write("weir.yaml", &format!("{fabric}alarms:\n{QUICK}{receivers}"));
    fs::create_dir(desk.path("state")).unwrap();
    let rubbish = "not what was saved ".repeat(500);
    for file in ["jobs.json", "journal.sqlite", "alarms.sqlite"] {
        desk.write(&format!("state/{file}"), &rubbish);
    }
    set_answering(&desk, 0, false);
    let server = Server::start(&desk, 0);
    let news = services.news("webhook", 4).join("\n");
    for key in ["unreachable/s0", "damaged/jobs.json", "damaged/journal", "damaged/alarms"] {
        assert!(news.contains(key), "{news}");
    }

    desk.run("recover").exits(0).says("knows no plan");
    let files = fs::read_dir(desk.path("state")).unwrap().map(|entry| entry.unwrap().path());
    let aside = Vec::from_iter(files.filter(|path| path.to_str().unwrap().ends_with(".damaged")));
    assert_eq!(aside.len(), 3);
    for file in aside {
        assert_eq!(fs::read_to_string(&file).unwrap(), rubbish);
        fs::remove_file(file).unwrap();
    }
    wait_for(|| {
        settle(&server, 1);
        (items(&desk.json("alarms list")["alarms"]).count() == 1).then_some(())
    });
}

#[test]
fn a_bad_segment_of_history_is_named_and_the_rest_is_still_shown() {
    let desk = with_one_nic(&format!("{ONE_NIC}serve: {{interval: 100ms}}"));
    let segments = || {
        let paths = fs::read_dir(desk.path("state/history")).unwrap();
        let paths = paths.map(|entry| entry.unwrap().path());
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "full")))
    };
    let serve = |count: &str| {
        desk.write(COUNTER, count);
        let server = Server::start(&desk, 0);
        server.wait_for("weir_history_readings_total", 3.0);
        server
    };
    drop(serve("111"));
    let server = serve("222");
    let segment = wait_for(|| segments().pop());
    for file in fs::read_dir(&segment).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|ending| ending == "parquet") {
            fs::write(file, "rubbish").unwrap();
        }
    }
    let name = segment.file_stem().unwrap().to_str().unwrap();
    let history = |flags: &str| desk.run(&format!("history gpu1:eth0 {flags}"));
    let remote = format!("--server {}", server.url);
    for run in [history("--csv"), history(&format!("--csv {remote}"))] {
        run.exits(3).says("cnp_sent,,222,").says(name);
    }
    wait_for(|| desk.run("alarms list").out.contains("A part of history").then_some(()));
    assert!(server.metric("weir_history_oldest_timestamp_seconds") > Some(1e9));
    history(&remote).says("history reaches back to");
}

#[test]
fn an_agent_keeps_its_readings_while_the_servers_disk_is_short() {
    let desk = with_one_nic("history: {min_free: 9000000GB}");
    let server = Server::start(&desk, 0);
    let arguments = format!("--sysfs sys --name gpu1 --interval 100ms --server {}", server.url);
    let _agent = start_agent(&desk, &arguments);
    for count in [111, 222] {
        desk.write(COUNTER, &count.to_string());
        server.wait_for("weir_port_cnp_sent_total", count.into());
    }
    let status: Value = serde_json::from_str(&server.get("/api/v1/status")).unwrap();
    assert_eq!(status["history"]["kept"], 0);

    desk.write("weir.yaml", "version: 1");
    server.reload();
    let has = |count| desk.run("history gpu1:eth0 --csv").out.contains(&format!("sent,,{count},"));
    wait_for(|| has(222).then_some(()));
    desk.write(COUNTER, "333");
    wait_for(|| has(333).then_some(()));
    wait_for(|| has(111).then_some(()));
}
