//! `weir tune` itself, with its defaults, on the example of 16,384 NICs.

use std::{
    fmt, fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{ours, run_for_peak_megabytes};

/// Its first line is the command that makes its fabric.
const WORKLOAD: &str = include_str!("../../../configs/workloads/16k.yaml");

pub struct LargeTuning {
    time: Duration,
    megabytes: f64,
    result: Value,
}

impl LargeTuning {
    /// On two threads, from reading the files to writing the report.
    pub fn measure() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let command = WORKLOAD.lines().next().and_then(|line| line.strip_prefix("# weir "));
        let words = command.context("the example does not say how to make its fabric")?.split(' ');
        let fabric = Command::new(ours("weir")?).args(words).output()?;
        ensure!(fabric.status.success(), "{}", String::from_utf8_lossy(&fabric.stderr));
        fs::write(folder.path().join("fabric.yaml"), fabric.stdout)?;
        fs::write(folder.path().join("jobs.yaml"), WORKLOAD)?;

        let (mut tune, answer) = (Command::new(ours("weir")?), folder.path().join("answer.json"));
        tune.current_dir(&folder).env_clear().stdout(fs::File::create(&answer)?);
        tune.args(
            "tune --topology fabric.yaml --workload jobs.yaml --out tuned --threads 2 --json"
                .split(' '),
        );
        let began = Instant::now();
        let megabytes = run_for_peak_megabytes(&mut tune)?;
        Ok(Self {
            time: began.elapsed(),
            megabytes,
            result: serde_json::from_slice(&fs::read(answer)?)?,
        })
    }
}

impl fmt::Display for LargeTuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, megabytes, result } = self;
        writeln!(
            f,
            "16,384 NICs: {} evaluations in {time:.0?} and {megabytes:.0} MB",
            result["evaluations"]
        )?;
        writeln!(f, "{}", result["verdict"].as_str().unwrap_or_default())
    }
}
