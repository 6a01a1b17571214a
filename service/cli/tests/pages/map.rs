//! The fabric map, in Chromium.

use crate::{
    rig::{replaced, script, start_lab, start_server, two_sites},
    support::Desk,
};

const SWITCH_NAME: &str = "<img src=x onerror=alert(1)>";
const PORT_NAME: &str = "<img src=y onerror=alert(2)>";

#[test]
fn the_map_shows_the_lab() {
    let desk = Desk::new();
    let topology = replaced(&two_sites(&desk), "gpu001:eth0", &format!("gpu001:{PORT_NAME}"));
    let topology = replaced(&topology, ", nics: {eth0: {rail: 0}}", "");
    let topology = replaced(&topology, "\"leaf[01-02]\"", &format!("\"{SWITCH_NAME},leaf02\""));
    let _lab = start_lab(&desk, &replaced(&topology, "leaf01:", &format!("{SWITCH_NAME}:")));
    desk.write("jobs.yaml", "jobs: []");
    desk.write("weir.yaml", &(desk.read("weir.yaml") + "jobs: {file: jobs.yaml, interval: 1s}\n"));
    let (_server, url) = start_server(&desk, "");
    script(&desk, "map_of_lab.js", &[&url, SWITCH_NAME, PORT_NAME]).exits(0);
}

#[test]
fn one_hot_link_can_be_seen_and_clicked_among_512_switches() {
    let desk = Desk::new();
    let shape = "three-tier --pods 8 --leaves 32 --spines 16 --cores 128 --rails 8";
    let topology = desk.run(&format!("topology generate {shape} --hosts-per-leaf 64")).exits(0);
    desk.write("fabric.yaml", &topology.out);
    // Agents dial in, so the server reaches for none of these devices.
    desk.write("weir.yaml", "topology: fabric.yaml\nstate_dir: state\ngroups: [{driver: agent}]\n");
    let (_server, url) = start_server(&desk, "");
    script(&desk, "map_at_scale.js", &[&url]).exits(0);
}
