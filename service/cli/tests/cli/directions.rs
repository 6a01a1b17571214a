//! Where to walk and what to type, in every form of a finding.

use serde_json::json;

use crate::{
    pagers::Services,
    server::{Server, lint_metrics},
    support::{Desk, Process, find, wait_for},
};

const ISOLATE: &str = "on leaf02: sudo config interface shutdown Ethernet16";
const UNDO: &str = "on leaf02: sudo config interface startup Ethernet16";

#[test]
fn a_storm_pages_with_its_rack_and_commands_and_with_no_scheduler_its_port_is_shut() {
    let desk = Desk::new();
    let (_lab, services) = (desk.start_lab(), Services::start(&desk, 1));
    let config = desk.read("weir.yaml").replace("[ecn, dcqcn]", "[ports]");
    let config = format!(
        "{config}serve: {{interval: 1s, tokens: tokens.yaml}}\ntuning: {{mode: off}}\nalarms:\n{}",
        services.receivers(&["slack"])
    );
    desk.write("weir.yaml", &config);
    desk.write(
        "fabric.yaml",
        &desk
            .read("fabric.yaml")
            .replace("rack: A02,", r#"rack: A02, labels: {"power feed": "b\"1"},"#),
    );
    desk.issue_token("tester", "reader");
    let server = Server::start(&desk, 0);
    desk.write("faults", "pause-storm=gpu011:eth0");
    let texts = || services.accepted("slack").into_iter().filter_map(|one| one.text);
    let page = wait_for(|| texts().find(|text| text.contains("pause-storm at gpu011")));
    for words in [
        "(site a, rack A02)",
        "rack A02, cable C011",
        ISOLATE,
        UNDO,
        "watchdog of leaf02:Ethernet16 is set only to alert",
    ] {
        assert!(page.contains(words), "{words} in {page}");
    }
    let table = server.run("inspect --html report.html").exits(1).out;
    for form in [table, server.run("inspect --csv").out, desk.read("report.html")] {
        assert!(["A02", "C011", ISOLATE, UNDO].iter().all(|words| form.contains(words)), "{form}");
    }
    server.run("alarms list").says("A02");
    let metrics = server.get("/metrics");
    lint_metrics(&desk, &metrics);
    let labels = r#"site="a",device="leaf02",port="Ethernet16",role="leaf",rack="A02",rail="0",cable="C011",neighbor_device="gpu011",neighbor_port="eth0",label_power_feed="b\"1""#;
    assert!(metrics.contains(&format!("weir_port_info{{{labels}}} 1")));

    wait_for(|| server.run("repairs").out.contains("shut leaf02").then_some(()));
    desk.write("weir.yaml", &format!("{config}repair: {{storm: auto}}\n"));
    server.reload();
    wait_for(|| server.run("repairs").out.contains("has ended").then_some(()));
    let leaf = desk.json("collect --devices leaf02");
    assert_eq!(find(&leaf["devices"][0]["ports"], "name", "Ethernet16")["enabled"], false);
}

#[test]
fn a_target_is_called_by_its_name_and_a_soak_gives_each_links_cable() {
    let desk = Desk::new();
    let _lab =
        Process::start(&mut desk.command("lab --dir lab --fault crc-errors=leaf01:Ethernet64")).0;
    let topology = desk.json("topology show lab/fabric.yaml");
    let address = find(&topology["devices"], "name", "leaf01")["address"].as_str().unwrap();
    let run = desk
        .run(&format!(
            "inspect gnmi://{address}?plaintext --topology lab/cables.csv --for 4s --json"
        ))
        .exits(1);
    assert!(!run.out.contains("gnmi://"), "{}", run.out);
    let report = run.json();
    let walk = |it: &serde_json::Value| json!([it["rack"], it["cable"], it["far_rack"]]);
    assert_eq!(
        walk(find(&report["findings"], "key", "crc-errors/leaf01/Ethernet64")),
        json!(["A01", "C033", "N01"])
    );
    assert_eq!(
        walk(find(&report["soak"]["links"], "verdict", "fail")),
        json!(["A01", "C033", "N01"])
    );
}
