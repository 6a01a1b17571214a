//! What an operator demands before granting write access.

use std::{fs, process::Command};

use crate::{
    agents::{KNOB, with_one_nic},
    pagers::{QUICK, Services},
    server::Server,
    support::{Desk, Run, TUNED, items, login_name, python, wait_for},
};

/// One NIC, which the configuration reaches itself.
fn desk(write: &str, more: &str) -> Desk {
    let desk = with_one_nic("");
    let targets = "targets: [{name: gpu1, target: 'sysfs:sys'}]";
    desk.write("weir.yaml", &format!("{targets}\nwrite:\n  allow: [dcqcn]\n{write}\n{more}"));
    desk
}

#[test]
fn two_tokens_plan_approve_freeze_and_apply_and_the_trail_names_them() {
    let desk = desk("  approval: second-person", "serve: {interval: 200ms, tokens: tokens.yaml}");
    for (name, role) in [("author", "operator"), ("reviewer", "operator"), ("auditor", "reader")] {
        desk.run(&format!("tokens issue {name} --role {role} --out .")).exits(0);
    }
    let server = Server::start(&desk, 0);
    let run = |name: &str, arguments: &str| {
        let mut command = desk.command(arguments);
        Run::of(
            command.env("WEIR_SERVER", &server.url).env("WEIR_TOKEN_FILE", format!("{name}.token")),
        )
    };
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
    run("author", "plan --params params.yaml")
        .exits(0)
        .says("On gpu1 it is lost at a reboot")
        .says("weir approve");
    let plan = run("author", "plan --params params.yaml --json").exits(0).json();
    let id = plan["id"].as_str().unwrap();
    let (approve, apply) = (format!("approve {id}"), format!("apply {id}"));
    run("author", &apply).exits(1).says("is not approved");
    run("author", &approve).exits(1).says("second person");
    run("auditor", &approve).exits(1).says("needs the role operator");
    run("auditor", "freeze").exits(1).says("needs the role operator");
    run("reviewer", &format!("{approve} --for 1h --from 2020-01-01T00:00:00Z"))
        .exits(2)
        .says("would have ended");
    run("reviewer", &approve).exits(0);
    run("reviewer", "freeze --reason launch").exits(0);
    run("auditor", "changes").exits(0).says("frozen, by reviewer");
    run("author", &apply).exits(1).says("(launch)");
    assert_eq!(desk.read(KNOB), "5");
    run("reviewer", "freeze --end").exits(0);
    run("author", &apply).exits(0);
    assert_eq!(desk.read(KNOB), "50\n");

    let trail = run("auditor", "audit --json").exits(0);
    assert!(!trail.out.contains(desk.read("author.token").trim()));
    let trail = trail.json();
    let entries = items(&trail["deeds"])
        .map(|entry| format!("{} {}", entry["actor"], entry["action"]).replace('"', ""));
    assert_eq!(
        entries.collect::<Vec<_>>().join(", "),
        "author planned, author refused, author refused, reviewer approved, reviewer frozen, \
         author refused, reviewer thawed, author applying, author applied"
    );
}

#[test]
fn whoever_plans_it_again_is_an_author_too_and_each_apply_needs_its_own_approval() {
    let desk = desk("  approval: second-person", "serve: {interval: 200ms, tokens: tokens.yaml}");
    for name in ["ada", "bob", "eve"] {
        desk.issue_token(name, "operator");
    }
    let server = Server::start(&desk, 0);
    let run = |name: &str, arguments: &str| {
        Run::of(server.command(arguments).env("WEIR_TOKEN_FILE", format!("{name}.token")))
    };
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
    let plan = |name| run(name, "plan --params params.yaml --json").exits(0).json()["id"].take();
    let id = plan("ada");
    let [approve, apply, rollback] =
        ["approve", "apply", "rollback"].map(|verb| format!("{verb} {}", id.as_str().unwrap()));
    run("bob", &approve).exits(0);
    run("ada", &apply).exits(0);
    desk.write(KNOB, "5");
    run("ada", &apply).exits(1).says("is not approved");
    run("ada", &rollback).exits(0);

    assert_eq!(plan("bob"), id);
    run("bob", &approve).exits(1).says("second person");
    run("bob", &apply).exits(1).says("other than ada and bob");
    run("eve", &approve).exits(0);
    run("bob", &apply).exits(0);
    let trail = desk.json("audit");
    let planned = items(&trail["deeds"]).filter(|entry| entry["action"] == "planned");
    assert_eq!(Vec::from_iter(planned.map(|entry| &entry["actor"])), ["ada", "bob"]);
}

#[test]
fn nobody_chooses_their_name_through_the_environment() {
    let desk = desk("  approval: second-person", "");
    let mut approve = desk.command(&format!("approve {}", desk.plan("mlx5: {rpg_ai_rate: 50}")));
    approve.envs(["USER", "SUDO_USER", "LOGNAME"].map(|variable| (variable, "carol")));
    Run::of(&mut approve).exits(1).says("second person");
    assert!(items(&desk.json("audit")["deeds"]).all(|entry| entry["actor"] == login_name()));
}

#[test]
fn what_is_no_longer_allowed_can_still_be_undone_unless_write_is_gone() {
    let desk = desk("", "");
    let id = desk.plan("mlx5: {rpg_ai_rate: 50}");
    let [apply, rollback] = ["apply", "rollback"].map(|verb| format!("{verb} {id} --no-watch"));
    desk.run(&apply).exits(0);
    let config = desk.read("weir.yaml");
    desk.write("weir.yaml", config.lines().next().unwrap());
    assert_ne!(desk.run(&rollback).says("write").exit, 0);
    desk.write("weir.yaml", &config.replace("dcqcn", "ecn"));
    desk.run(&rollback).exits(0);
    desk.run(&apply).exits(1).says("`dcqcn`");
    assert_eq!(desk.read(KNOB), "5\n");
}

#[test]
fn changes_does_not_list_what_a_device_has_restored_by_itself() {
    let desk = desk("", "");
    let id = desk.plan("mlx5: {rpg_ai_rate: 50}");
    desk.run(&format!("apply {id} --no-watch")).exits(0);
    desk.write(KNOB, "unreadable");
    desk.run(&format!("rollback {id} --no-watch")).exits(4);
    desk.write(KNOB, "5");
    let plan = desk.run(&format!("changes {id} --json")).json()["plans"][0].to_string();
    assert!(plan.contains("\"restored\"") || plan.contains("\"untouched\""), "{plan}");
}

#[test]
fn bounds_are_checked_where_they_are_written_and_hold_a_plan_back() {
    for (bounds, why) in [
        ("rpg_ai_rat: [1, 2]", "rpg_ai_rate"),
        ("rpg_ai_rate: [9, 2]", "[LOWEST, HIGHEST]"),
        ("rpg_ai_rate: [9]", "[LOWEST, HIGHEST]"),
        ("kmin: [100, 200KB]", "kmin: 100"),
    ] {
        desk(&format!("  bounds:\n    {bounds}"), "")
            .run("changes")
            .exits(2)
            .says("weir.yaml:5")
            .says(why);
    }
    let desk = desk("  bounds: {rpg_ai_rate: [5, 40], pmax: [1%, 20%]}", "");
    let id = desk.plan("mlx5: {rpg_ai_rate: 40}");
    desk.write("weir.yaml", &desk.read("weir.yaml").replace("[5, 40]", "[5, 30]"));
    desk.run(&format!("apply {id}")).exits(1).says("allows 5 to 30");
    assert_eq!(desk.read(KNOB), "5");
}

#[test]
fn a_failed_undo_pages_with_the_values_to_restore_until_it_is_mended() {
    let desk = desk("", "serve: {interval: 200ms}");
    let services = Services::start(&desk, 1);
    let config = format!(
        "{}\nalarms:\n{QUICK}{}",
        desk.read("weir.yaml"),
        services.receivers(&["pagerduty"])
    );
    desk.write("weir.yaml", &config);
    let id = desk.plan("mlx5: {rpg_ai_rate: 50}");
    desk.run(&format!("apply {id}")).exits(0);
    desk.write(KNOB, "unreadable");
    desk.run(&format!("rollback {id}")).exits(4);

    let server = Server::start(&desk, 0);
    assert_eq!(services.news("pagerduty", 1), [format!("trigger weir/plan-unfinished/{id}")]);
    assert!(desk.json("alarms list").to_string().contains("restore gpu1 eth0 rpg_ai_rate to 5"));
    server.wait_for(
        &format!("weir_plan_moved_timestamp_seconds{{plan=\"{id}\",status=\"stuck\"}}"),
        1.0,
    );
    desk.write(KNOB, "50");
    desk.run(&format!("rollback {id}")).exits(0);
    assert_eq!(services.news("pagerduty", 2)[1], format!("resolve weir/plan-unfinished/{id}"));
    desk.run("freeze").exits(0);
    server.wait_for("weir_changes_frozen", 1.0);
}

#[test]
fn a_plan_for_the_lab_exports_and_its_units_set_the_knobs_by_either_driver() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    let id = desk.plan(TUNED);
    desk.run("plan --params params.yaml")
        .exits(0)
        .says("survives a reboot, and saves the whole configuration");
    desk.run(&format!("export {id} --format sonic"))
        .exits(0)
        .says("# Wave 1: leaf01\nconfig ecn -profile");
    desk.run(&format!("export {id} --format junos")).exits(2).says("needs --queue-buffer");
    desk.run(&format!("export {id} --format ansible --out vars")).exits(0);
    Run::of(python("ansible_reader.py").arg(desk.path("vars")))
        .exits(0)
        .says("gpu001 eth0 rpg_ai_rate 5 ");

    // The first has NVIDIA's driver, and the second the kernel's.
    desk.run(&format!("export {id} --format systemd --out units")).exits(0);
    for host in ["gpu001", "gpu002"] {
        let unit = desk.path(&format!("units/{host}.service"));
        Run::of(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit)).exits(0);
        let root = desk.path(&format!("hosts/{host}/sys/"));
        for line in fs::read_to_string(unit).unwrap().lines() {
            let Some(script) = line.strip_prefix("ExecStart=/bin/sh -c '") else { continue };
            let script = script
                .trim_end_matches('\'')
                .replace("$$", "$")
                .replace("/sys/", root.to_str().unwrap());
            Run::of(Command::new("sh").args(["-c", &script])).exits(0);
        }
    }
    desk.run("plan --params params.yaml --devices gpu[001-002]").exits(0).says("Nothing to change");
}
