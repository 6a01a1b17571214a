//! The same search in one process, and on one and two workers of one thread each.

use std::{fs, process::Command, time::Instant};

use anyhow::{Result, ensure};
use weir_formats::ToYaml;
use weir_model::{topology::generate::Blueprint, units::BitRate};

use crate::process::{Process, ours};

const JOBS: &str =
    "jobs: [{name: experts, hosts: 'gpu[001-016]', collective: all-to-all, size: 32MB, steps: 2}]";
const SEARCH: &str = "tune --topology fabric.yaml --workload jobs.yaml --json --out tuned";

/// Each time is that of the whole command, with its stress tests and its report. Those have as many threads as there are workers.
pub async fn report() -> Result<String> {
    let folder = tempfile::tempdir()?;
    let nats = Process::nats(folder.path()).await?;
    let address = nats.address;
    let topology = Blueprint::leaf_spine(4, 4, 2, BitRate::gbps(100)).build()?;
    fs::write(folder.path().join("fabric.yaml"), topology.to_yaml())?;
    fs::write(folder.path().join("jobs.yaml"), JOBS)?;
    let weir = |arguments: String| -> Result<Command> {
        let mut command = Command::new(ours("weir")?);
        command.args(arguments.split(' ')).current_dir(folder.path());
        Ok(command)
    };
    let search = |flags: String| -> Result<(f64, Vec<u8>)> {
        let began = Instant::now();
        let output = weir(format!("{SEARCH} {flags}"))?.output()?;
        let notes = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() && !notes.contains("warning"), "the search says: {notes}");
        Ok((began.elapsed().as_secs_f64(), output.stdout))
    };
    let ((alone, result), mut workers, mut seconds) =
        (search("--threads 1".to_owned())?, Vec::new(), [0.0; 2]);
    for (place, took) in seconds.iter_mut().enumerate() {
        workers.push(Process::spawn(&mut weir(format!(
            "worker --threads 1 --nats nats://{address}"
        ))?)?);
        let same;
        (*took, same) = search(format!("--threads {} --nats nats://{address}", place + 1))?;
        ensure!(same == result, "the result differs");
    }
    let [one, two] = seconds;
    Ok(format!(
        "A simulated search: {alone:.1} s on one thread, {one:.1} s on one worker, and {two:.1} s on two, which is {:.2} times as fast",
        one / two
    ))
}
