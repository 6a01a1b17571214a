//! The time that `weir job` takes on a large, long job.

use std::{
    fs,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_app::chronicle::Chronicle;
use weir_formats::ToYaml;
use weir_inspection::{Expected, Inspector, jobs::Chronicler};
use weir_model::{
    topology::generate::Blueprint,
    units::{BitRate, Timestamp},
};

use crate::{
    inspecting::{describe, snapshot},
    process::ours,
};

/// Each host has eight NICs. Every minute's page is that of a storm which has stopped the fabric, and so as long as a page gets.
pub fn time_a_long_job(hosts: usize, hours: u64) -> Result<Duration> {
    let blueprint =
        Blueprint { rails: 8, ..Blueprint::leaf_spine(hosts / 32, 32, 32, BitRate::gbps(400)) };
    let (topology, folder) = (Arc::new(blueprint.build()?), tempfile::tempdir()?);
    let mut inspector =
        Inspector::new(Expected { topology: Some(topology.clone()), ..Expected::default() });
    let (devices, mut chronicler) = (describe(&topology), Chronicler::default());
    for (second, stormy_seconds) in [(0, 0), (5, 0), (10, 5), (15, 10)] {
        let snapshot = snapshot(&topology, &devices, second, stormy_seconds);
        let inspection = inspector.inspect(&snapshot);
        chronicler.add(&inspector, &snapshot, &inspection);
    }
    let (mut page, chronicle) = (
        json!(chronicler.finish().context("no page")?),
        Chronicle::new(&folder.path().join("state")),
    );
    let at = |minute: u64| Timestamp::UNIX_EPOCH + Duration::from_mins(minute);
    for minute in 0..60 * hours {
        let shift = |part: &mut Value| {
            (part["since"], part["until"]) = (json!(at(minute)), json!(at(minute + 1)))
        };
        shift(&mut page);
        page["findings"].as_array_mut().into_iter().flatten().for_each(shift);
        chronicle.append(&serde_json::from_value(page.clone())?, Duration::from_hours(hours))?;
    }
    fs::write(folder.path().join("fabric.yaml"), topology.to_yaml())?;
    fs::write(
        folder.path().join("weir.yaml"),
        "topology: fabric.yaml\nstate_dir: state\ngroups: [{driver: agent}]\n",
    )?;
    let names: Vec<&str> = topology
        .devices()
        .map(|(_, device)| &*device.name)
        .filter(|name| name.starts_with("gpu"))
        .collect();
    let arguments = format!(
        "job --config weir.yaml --json --hosts {} --since {} --until {}",
        names.join(","),
        at(0),
        at(60 * hours)
    );
    let began = Instant::now();
    let output = Command::new(ours("weir")?)
        .args(arguments.split(' '))
        .current_dir(folder.path())
        .output()?;
    let (took, answer) =
        (began.elapsed(), serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default());
    ensure!(
        names.len() == hosts && answer["verdict"] == "fabric" && answer["watched"] == 1.0,
        "{}{}",
        answer["paragraph"],
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(took)
}
