//! The time that one plan for a whole fabric takes, from the command line through a server to the agents.

use std::{fmt, fs, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    load::{INTERVAL, Load, Size},
    process::{Process, ours},
    scrape::Scraper,
};

/// All that a search moves.
const PARAMS: &str = "mlx5: {rpg_ai_rate: 40, rpg_hai_rate: 400, rpg_time_reset: 60, rpg_threshold: 2, rate_reduce_monitor_period: 8,
  dce_tcp_g: 1020, dce_tcp_rtt: 8, rpg_min_rate: 900, clamp_tgt_rate: 1, initial_alpha_value: 900, rpg_min_dec_fac: 60, min_time_between_cnps: 6}
ecn: [{kmin: 300KB, kmax: 900KB, pmax: 20%}]";

pub struct Applying {
    size: Size,
    pub changes: usize,
    /// To plan, apply and roll back.
    seconds: [f64; 3],
    peak_megabytes: f64,
}

impl Applying {
    /// The agents answer from memory, and the server goes on polling and inspecting meanwhile.
    pub async fn measure(hosts: usize, switches: usize) -> Result<Self> {
        let (folder, size) =
            (tempfile::tempdir()?, Size { hosts, sonic: switches, ..Size::default() });
        let settings = "serve: {tokens: tokens.yaml}\nwrite: {allow: [ecn, dcqcn], bounds: {initial_alpha_value: [900, 1023]}}\n";
        let (mut load, here) =
            (Load::start(size, INTERVAL, folder.path(), settings).await?, folder.path());
        let names: Vec<String> = size.devices().map(|device| device.name()).collect();
        for (names, role) in [(names.join(","), "agent"), ("operator".to_owned(), "operator")] {
            run(
                here,
                &["--config", "weir.yaml", "tokens", "issue", &names, "--role", role, "--out", "."],
            )
            .await?;
        }
        fs::write(here.join("params.yaml"), PARAMS)?;
        let server = Process::weir_serve(&load.config).await?;
        load.connect_agents(server.address);
        let scraper = Scraper::with_token(fs::read_to_string(here.join("operator.token"))?.trim())?;
        scraper.until(&server, "weir_device_up", names.len()).await?;

        let url = format!("http://{}", server.address);
        let (planned, planning) =
            run(here, &["--server", &url, "plan", "--params", "params.yaml"]).await?;
        let (id, mut seconds) =
            (planned["id"].as_str().context("nothing was planned")?, [planning; 3]);
        let changes = planned["changes"].as_array().map_or(0, Vec::len);
        for (place, verb, state) in [(1, "apply", "applied"), (2, "rollback", "restored")] {
            let outcome;
            (outcome, seconds[place]) =
                run(here, &["--server", &url, verb, id, "--no-watch"]).await?;
            let done = outcome["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|change| change["state"] == state);
            ensure!(done.count() == changes, "not every change is {state}");
        }
        load.check()?;
        Ok(Self { size, changes, seconds, peak_megabytes: server.peak_megabytes()? })
    }
}

/// Gives its JSON, and the seconds that it took.
async fn run(folder: &Path, arguments: &[&str]) -> Result<(Value, f64)> {
    let (mut command, began) = (std::process::Command::new(ours("weir")?), Instant::now());
    command
        .args(arguments)
        .arg("--json")
        .current_dir(folder)
        .env("WEIR_TOKEN_FILE", "operator.token");
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{:.2000}", String::from_utf8_lossy(&output.stderr));
    Ok((serde_json::from_slice(&output.stdout)?, seconds))
}

impl fmt::Display for Applying {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, changes, seconds: [plan, apply, rollback], peak_megabytes } = self;
        writeln!(f, "{size}, simulated: {changes} changes")?;
        writeln!(
            f,
            "plan {plan:.1} s, apply and read back {apply:.1} s, roll back {rollback:.1} s; the server's peak {peak_megabytes:.0} MB"
        )
    }
}
