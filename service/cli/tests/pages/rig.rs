//! A small lab of two sites, the server that watches it, and the scripts that look at them.

use std::process::Command;

use serde_json::Value;

use crate::support::{Desk, Process, Run, in_repository};

const SHAPE: &str = "leaf-spine --sites 2 --leaves 2 --spines 2 --hosts-per-leaf 2 --speed 100G";
const WORKLOAD: &str =
    r#"jobs: [{name: moe, hosts: "gpu[001-008]", collective: all-to-all, size: 8MB}]"#;

pub(crate) fn two_sites(desk: &Desk) -> String {
    desk.run(&format!("topology generate {SHAPE} --distance 1km")).exits(0).out
}

pub(crate) fn start_lab(desk: &Desk, topology: &str) -> Process {
    desk.write("sites.yaml", topology);
    desk.write("jobs.yaml", WORKLOAD);
    Process::start(&mut desk.command("lab --dir . --topology sites.yaml --workload jobs.yaml")).0
}

/// `settings` go in the section `serve`. Gives the server's URL too. A reader's token is left in
/// `prometheus.token`.
pub(crate) fn start_server(desk: &Desk, settings: &str) -> (Process, String) {
    let serve = format!("serve: {{interval: 1s, tokens: tokens.yaml, {settings}}}\n");
    desk.write("weir.yaml", &(desk.read("weir.yaml") + &serve));
    desk.run("tokens issue prometheus --role reader --out .").exits(0);
    let (server, line) = Process::start(&mut desk.command("serve --json --listen 127.0.0.1:0"));
    let said: Value = serde_json::from_str(&line).unwrap();
    (server, said["url"].as_str().unwrap().to_owned())
}

#[track_caller]
pub(crate) fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} in:\n{text}");
    text.replace(old, new)
}

/// Runs a script from beside this file, in the desk's folder.
pub(crate) fn script(desk: &Desk, name: &str, arguments: &[&str]) -> Run {
    let path = in_repository(&format!("service/cli/tests/pages/{name}"));
    Run::of(Command::new("node").arg(path).args(arguments).current_dir(desk.path("")))
}
