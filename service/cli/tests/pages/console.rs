//! The console in Chromium, against the lab and a real server.

use crate::{
    rig::{replaced, script, start_lab, two_sites},
    support::{Desk, Process, weir_binary},
};

const SWITCH_NAME: &str = "<img src=x onerror=alert(1)>";
const PORT_NAME: &str = "<img src=y onerror=alert(2)>";

fn issue_tokens(desk: &Desk) {
    desk.append("weir.yaml", "serve: {interval: 1s, tokens: tokens.yaml}\ntuning: {mode: off}\n");
    for (name, role) in
        [("reader", "reader"), ("alice", "operator"), ("bob", "operator"), ("gpu001", "agent")]
    {
        desk.issue_token(name, role);
    }
}

fn browse(desk: &Desk, name: &str, arguments: &[&str]) {
    script(desk, name, &[&[weir_binary().to_str().unwrap()], arguments].concat()).exits(0);
}

#[test]
fn a_storm_is_worked_from_its_page_through_a_hang_and_a_restart() {
    let desk = Desk::new();
    let topology = replaced(&two_sites(&desk), "gpu001:eth0", &format!("gpu001:{PORT_NAME}"));
    let topology = replaced(&topology, ", nics: {eth0: {rail: 0}}", "");
    let topology = replaced(&topology, "\"leaf[01-02]\"", &format!("\"{SWITCH_NAME},leaf02\""));
    let lab = start_lab(&desk, &replaced(&topology, "leaf01:", &format!("{SWITCH_NAME}:")));
    let start = weir_model::units::Timestamp::now();
    desk.write(
        "runs.yaml",
        &format!(
            "jobs: [{{id: '4711', name: '{SWITCH_NAME}', hosts: 'gpu[001-003]', start: '{start}'}}]"
        ),
    );
    desk.append("weir.yaml", "jobs: {file: runs.yaml, interval: 1s}\n");
    issue_tokens(&desk);
    browse(&desk, "console_watching.js", &[&lab.0.id().to_string(), SWITCH_NAME, PORT_NAME]);
}

/// Three hosts write to a fourth.
fn small_lab(desk: &Desk, params: &str) -> Process {
    let shape = "leaf-spine --leaves 2 --spines 1 --hosts-per-leaf 2 --speed 100G";
    desk.write("small.yaml", &desk.run(&format!("topology generate {shape}")).exits(0).out);
    desk.write("jobs.yaml", "jobs: [{name: save, hosts: 'gpu[002-004]', collective: checkpoint, storage: gpu001, size: 4MB}]");
    desk.write("running.yaml", params);
    let lab = "lab --dir . --topology small.yaml --workload jobs.yaml --params running.yaml";
    Process::start(&mut desk.command(lab)).0
}

#[test]
fn a_plan_is_approved_applied_and_rolled_back() {
    let desk = Desk::new();
    // Nothing is marked, so the throughput is steady.
    let _lab =
        small_lab(&desk, "mlx5: {rpg_hai_rate: 500}\necn: [{kmin: 2MB, kmax: 4MB, pmax: 100%}]");
    desk.append("weir.yaml", "  approval: second-person\n");
    issue_tokens(&desk);
    browse(&desk, "console_changing.js", &[]);
}

#[test]
fn a_tuning_run_and_a_soak_are_started_followed_and_read() {
    let desk = Desk::new();
    // Early marks and a slow recovery leave much to gain.
    let _lab = small_lab(
        &desk,
        "mlx5: {rpg_hai_rate: 10, clamp_tgt_rate: 1, rpg_min_rate: 1000}\necn: [{kmin: 5KB, kmax: 200KB, pmax: 100%}]",
    );
    desk.append("weir.yaml", "schedules: [{name: often, cron: '*/20 * * * * *'}]\n");
    issue_tokens(&desk);
    browse(&desk, "console_reporting.js", &[]);
}

#[test]
fn with_nothing_to_show_each_page_says_so() {
    let desk = Desk::new();
    desk.write("fabric.yaml", "devices: [{name: gpu001, kind: host}]");
    desk.write("weir.yaml", "topology: fabric.yaml\nstate_dir: state\ngroups: [{driver: agent}]\n");
    browse(&desk, "console_empty.js", &[]);
}

#[test]
fn one_hot_link_can_be_seen_and_clicked_among_512_switches() {
    let desk = Desk::new();
    let shape = "three-tier --pods 8 --leaves 32 --spines 16 --cores 128 --rails 8";
    let topology = desk.run(&format!("topology generate {shape} --hosts-per-leaf 64")).exits(0);
    desk.write("fabric.yaml", &topology.out);
    // Agents dial in, so the server reaches for none of these devices.
    let config = "topology: fabric.yaml\nstate_dir: state\nserve: {interval: 20s}\ngroups: [{driver: agent}]\n";
    desk.write("weir.yaml", config);
    browse(&desk, "map_at_scale.js", &[]);
}
