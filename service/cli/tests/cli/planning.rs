//! What `plan` refuses and what it shows, here and through a server.

use std::{fs, process::Command};

use serde_json::json;
use weir_formats::{params_digest, parse_params};
use weir_model::input::Source;

use crate::{
    agents::{KNOB, with_one_nic},
    server::Server,
    support::{Desk, Run, wait_for, weir_binary},
};

const TARGETS: &str =
    "targets: [{name: gpu1, target: 'sysfs:sys'}]\nserve: {interval: 200ms, tokens: tokens.yaml}\n";

/// Gives `check` a way to run a command in this process, and then one to run it on a server.
pub(crate) fn here_and_on_a_server(desk: &Desk, check: impl Fn(&dyn Fn(&str) -> Run)) {
    check(&|arguments| desk.run(arguments));
    if !desk.path("tokens.yaml").exists() {
        desk.issue_token("tester", "operator");
    }
    let server = Server::start(desk, 0);
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    check(&|arguments| server.run(arguments));
}

#[test]
fn an_untested_value_is_refused_and_not_stored_until_a_bound_or_a_profile_allows_it() {
    let desk = with_one_nic("");
    desk.write("weir.yaml", TARGETS);
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 400}");
    here_and_on_a_server(&desk, |run| {
        run("plan --params params.yaml").exits(1).says("1 to 50").says("`rpg_ai_rate: [1, 400]`");
        assert_eq!(run("changes --json").exits(0).json()["plans"], json!([]));
    });

    desk.append("weir.yaml", "write: {allow: [dcqcn], bounds: {rpg_ai_rate: [1, 400]}}");
    here_and_on_a_server(&desk, |run| {
        run("plan --params params.yaml").exits(0).says("no timed rollback on gpu1");
        let planned = run("plan --params params.yaml --json").exits(0).json();
        assert_eq!(planned["no_timed_rollback"], json!(["gpu1"]));
    });

    let profile = include_str!("../../../../configs/profiles/nics/mlx5.yaml");
    std::fs::create_dir_all(desk.path("own/nics")).unwrap();
    desk.write("own/nics/mlx5.yaml", &profile.replace("range: [1, 50]", "range: [1, 400]"));
    desk.write("weir.yaml", &format!("{TARGETS}profiles: own"));
    desk.run("plan --params params.yaml").exits(0);
}

#[test]
fn plan_and_approve_show_the_origin_and_notice_an_edit() {
    let desk = with_one_nic("");
    desk.write("weir.yaml", &format!("{TARGETS}write: {{allow: [dcqcn], approval: required}}"));
    let values = "mlx5: {rpg_ai_rate: 50}\n";
    let digest = params_digest(&parse_params(&Source::new("", values)).unwrap().0);
    let origin = format!(
        "origin: {{inputs: [jobs.yaml], predicted: {{throughput: +11.2%}}, assumptions: [an 8MiB buffer],
          broken_limits: ['incast: 60 times the pause time'], digest: '{digest}'}}"
    );
    desk.write("tuned.yaml", &format!("{values}{origin}"));
    desk.write("edited.yaml", &format!("mlx5: {{rpg_ai_rate: 40}}\n{origin}"));
    here_and_on_a_server(&desk, |run| {
        for (file, is_edited) in [("tuned.yaml", false), ("edited.yaml", true)] {
            let plan = format!("plan --params {file}");
            let id = run(&format!("{plan} --json")).exits(0).json()["id"].take();
            for command in [plan, format!("approve {}", id.as_str().unwrap())] {
                let shown = run(&command).exits(0).says("jobs.yaml").says("an 8MiB buffer");
                let shown = shown.says("60 times the pause time").out;
                assert_eq!(shown.contains("throughput +11.2%"), !is_edited, "{shown}");
                assert_eq!(shown.contains("EDITED"), is_edited, "{shown}");
                let origin = run(&format!("{command} --json")).exits(0).json()["origin"].take();
                assert_eq!(
                    (&origin["edited"], &origin["inputs"]),
                    (&json!(is_edited), &json!(["jobs.yaml"]))
                );
            }
        }
    });
}

#[test]
fn a_server_plans_from_what_the_devices_hold_now() {
    let desk = with_one_nic("");
    let config = format!("{TARGETS}write: {{allow: [dcqcn], bounds: {{rpg_ai_rate: [1, 99]}}}}");
    desk.write("weir.yaml", &config.replace("200ms", "1m"));
    desk.issue_token("tester", "operator");
    let server = Server::start(&desk, 0);
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    for value in [77, 5] {
        desk.write("params.yaml", &format!("mlx5: {{rpg_ai_rate: {value}}}"));
        let id = server.run("plan --params params.yaml --json").exits(0).json()["id"].take();
        server.run(&format!("apply {} --no-watch", id.as_str().unwrap())).exits(0);
        assert_eq!(desk.read(KNOB), format!("{value}\n"));
    }
}

#[test]
fn seven_hundred_hosts_are_planned_for_with_few_threads_and_files() {
    let desk = with_one_nic("");
    let targets = (0..700).map(|host| format!("  - {{name: gpu{host}, target: 'sysfs:sys'}}\n"));
    desk.write("weir.yaml", &format!("targets:\n{}", String::from_iter(targets)));
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
    // The allocator reserves 1 GiB of the address space, and each thread's stack takes 2 MiB.
    let script = "ulimit -v 2000000 -n 512 && exec \"$0\" plan --params params.yaml --json";
    let mut shell = Command::new("bash");
    shell.args(["-c", script]).arg(weir_binary()).current_dir(desk.path(""));
    shell.env("WEIR_CONFIG", "weir.yaml").env("MALLOC_ARENA_MAX", "1");
    let plan = Run::of(&mut shell).exits(0).out;
    assert!((0..700).all(|host| plan.contains(&format!("\"gpu{host}\""))));
}

#[test]
fn a_knob_that_cannot_be_read_is_not_taken_for_one_that_is_absent() {
    let desk = with_one_nic("");
    desk.write("weir.yaml", TARGETS);
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
    fs::remove_file(desk.path(KNOB)).unwrap();
    fs::create_dir(desk.path(KNOB)).unwrap();
    desk.run("plan --params params.yaml").exits(3).says("gpu1");
}
