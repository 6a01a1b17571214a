//! The dashboards' files.

use std::{fs, process::Command};

use crate::{
    rig::{replaced, script},
    support::{Desk, Run, in_repository},
};

const FOLDER: &str = "configs/grafana/dashboards";

#[test]
fn the_json_is_what_its_source_gives() {
    let desk = Desk::new();
    let writer = in_repository("configs/grafana/source/write.js");
    Run::of(Command::new("node").arg(writer).arg(desk.path(""))).exits(0);
    let diff = Run::of(Command::new("diff").arg(desk.path("")).arg(in_repository(FOLDER)));
    assert_eq!(diff.exit, 0, "run `npm run dashboards`:\n{}{}", diff.out, diff.err);
}

#[test]
fn each_needs_no_editing_and_links_only_to_the_others() {
    script(&Desk::new(), "dashboard_rules.js", &[]).exits(0);
}

#[test]
fn each_fits_grafanas_schema() {
    script(&Desk::new(), "dashboard_schema.js", &[&in_repository(FOLDER)]).exits(0);
}

#[test]
fn the_schema_refuses_broken_ones() {
    let desk = Desk::new();
    let sound = fs::read_to_string(in_repository(&format!("{FOLDER}/weir-fabric.json"))).unwrap();
    let faults = [
        ("misspelt_key", "\"gridPos\"", "\"gridPosition\""),
        ("missing_key", "\"schemaVersion\": 39,", ""),
        ("wrong_type", "\"w\":4", "\"w\":\"4\""),
        ("unknown_variable_type", "\"type\":\"datasource\"", "\"type\":\"source\""),
        ("unknown_threshold_mode", "\"absolute\"", "\"relative\""),
        ("unknown_panel_option", "\"placement\":\"bottom\"", "\"placement\":\"under\""),
    ];
    for (name, old, new) in faults {
        desk.write(&format!("{name}.json"), &replaced(&sound, old, new));
    }
    let run = script(&desk, "dashboard_schema.js", &["."]).exits(1);
    faults.iter().fold(run, |run, (name, ..)| run.says(&format!("{name}.mts(")));
}
