//! `weir init`, from an empty folder.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::Value;

use crate::support::{Desk, Process, Run, find, free_port, items, python, weir_binary};

fn lab(desk: &Desk, more: &str) -> Process {
    Process::start(&mut desk.command(&format!("lab --dir lab{more}"))).0
}

fn address_of(desk: &Desk, switch: &str) -> String {
    let topology = desk.json("topology show lab/cables.csv");
    find(&topology["devices"], "name", switch)["address"].as_str().unwrap().to_owned()
}

fn read_by(result: &Value, driver: &str) -> usize {
    items(&find(&result["drivers"], "driver", driver)["devices"]).count()
}

#[test]
fn a_sheet_and_one_more_command_name_a_fault_and_its_rack() {
    let desk = Desk::new();
    let _lab = lab(&desk, " --fault pause-storm=gpu011:eth0");
    desk.run("init lab/cables.csv")
        .exits(0)
        .says("sonic-gnmi")
        .says("0 of 42 checks failed")
        .says("weir inspect");
    let report = Run::of(desk.command("inspect --json").env_remove("WEIR_CONFIG")).exits(1).json();
    let storm = find(&report["findings"], "key", "pause-storm/gpu011/eth0");
    assert_eq!([&storm["rack"], &storm["cable"]], ["A02", "C011"]);

    let written = desk.read("weir.yaml");
    desk.run(&format!("apply {}", desk.plan("ecn: [{kmin: 200KB}]"))).says("write");
    desk.run("init lab/cables.csv").exits(2).says("is there already");
    assert_eq!(desk.read("weir.yaml"), written);
}

#[test]
fn one_switch_leads_to_all_the_others_by_gnmi_and_by_snmp() {
    let desk = Desk::new();
    let _lab = lab(&desk, "");
    let leaf = address_of(&desk, "leaf03");
    assert_eq!(read_by(&desk.json(&format!("init gnmi://{leaf} --dir a")), "sonic-gnmi"), 6);
    desk.run("topology show a/fabric.yaml").says("6 switches, 32 hosts with 32 NICs, 40 links");

    // Only the first is held to SNMP.
    let found = Run::of(
        desk.command(&format!("init snmp://{leaf} --dir b --json"))
            .env("WEIR_SNMP_COMMUNITY", "public"),
    );
    let found = found.exits(0).json();
    assert_eq!([read_by(&found, "snmp"), read_by(&found, "sonic-gnmi")], [1, 5]);
    assert!(
        desk.read("b/weir.yaml").contains("{env: WEIR_SNMP_COMMUNITY}")
            && !desk.read("b/weir.yaml").contains("public")
    );
}

#[test]
fn what_does_not_answer_is_named_and_kept_and_no_password_goes_in_the_clear() {
    let desk = Desk::new();
    let _lab = lab(&desk, "");
    let closed = format!("127.0.0.1:{}", free_port());
    desk.write(
        "pod.csv",
        &desk.read("lab/cables.csv").replace(&address_of(&desk, "spine02"), &closed),
    );
    let mut init = desk.command("init pod.csv --dir a");
    Run::of(init.envs([("WEIR_GNMI_USERNAME", "monitor"), ("WEIR_GNMI_PASSWORD", "hunter2")]))
        .exits(3)
        .says("FAILED spine02");
    assert!(!desk.read("a/weir.yaml").contains("credentials"));

    desk.write("bare.csv", "a_device,a_port,b_device,b_port\nleaf01,Ethernet0,gpu001,eth0");
    desk.run("init bare.csv --dir b").exits(2).says("--address");
    desk.run(&format!("init gnmi://{closed} --dir b")).exits(3).says("nothing listens");
    desk.run("init --dir b").exits(2).says("name a cabling sheet");
    assert!(!desk.path("b").exists());
}

#[test]
fn a_terminal_is_asked_and_a_typed_secret_is_neither_shown_nor_left_readable() {
    let desk = Desk::new();
    let _lab = lab(&desk, " --fault unreachable=leaf01:Ethernet0");
    let (host, port) = address_of(&desk, "leaf01")
        .rsplit_once(':')
        .map(|(host, port)| (host.to_owned(), port.to_owned()))
        .unwrap();
    let (stem, name) = host.rsplit_once('.').unwrap();
    desk.write(
        "pod.csv",
        &format!("a_device,a_port,b_device,b_port\n{name},Ethernet0,gpu001,eth0"),
    );
    desk.write("kinds.csv", &format!("name,kind\n{name},switch"));
    let mut terminal: Command = python("terminal.py");
    terminal.current_dir(desk.path("")).arg(weir_binary()).args([
        "init",
        "--port",
        &port,
        "--device-table",
        "kinds.csv",
        "--",
    ]);
    let pattern = format!("{stem}.{{name}}");
    terminal.args([
        "leaf01:",
        "pod.csv",
        "example.net:",
        &pattern,
        "gNMI user:",
        "",
        "community:",
        "public",
    ]);
    let shown = Run::of(&mut terminal).exits(0).says("snmp").out;
    assert!(!shown.contains("public"), "{shown}");
    assert_eq!(fs::metadata(desk.path("snmp.secret")).unwrap().permissions().mode() & 0o777, 0o600);
    desk.run("collect").exits(0).says("Ethernet0");
}

#[test]
fn a_new_pod_is_one_more_line() {
    let desk = Desk::new();
    let _lab = lab(&desk, "");
    let sheet = desk.read("lab/cables.csv");
    let (headings, rows) = sheet.split_once('\n').unwrap();
    let (new, old): (Vec<_>, Vec<_>) = rows.lines().partition(|row| row.contains("leaf04"));
    desk.write("old.csv", &format!("{headings}\n{}", old.join("\n")));
    desk.write("new.csv", &format!("{headings}\n{}", new.join("\n")));
    desk.run("init old.csv").exits(0);
    desk.write(
        "weir.yaml",
        &desk.read("weir.yaml").replace("  - old.csv\n", "  - old.csv\n  - new.csv\n"),
    );
    assert_eq!(items(&desk.json("collect")["devices"]).count(), 38);
}
