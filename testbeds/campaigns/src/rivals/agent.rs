//! `weir-agent` and node_exporter, on the same sysfs tree.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until};

use super::{Comparison, Effort, Meter, sysfs};
use crate::{
    load::NICS_OF_A_HOST,
    process::{Process, ours},
    scrape::Scraper,
};

/// Each with its collectors, if it is node_exporter. The agent reads `class/net` too, though only
/// every 30 s, so the exporter is measured both with and without it.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("weir-agent", &[]),
    ("node_exporter, infiniband", &["infiniband"]),
    ("node_exporter, infiniband, netclass", &["infiniband", "netclass"]),
];

impl Comparison {
    pub async fn of_agent(effort: Effort) -> Result<Self> {
        let (folder, scraper) = (tempfile::tempdir()?, Scraper::new()?);
        let root = folder.path();
        sysfs::create(root)?;
        let mut programs = Vec::new();
        for (_, collectors) in PROGRAMS {
            let mut copies = Vec::new();
            for _ in 0..effort.devices {
                copies.push(start(root, collectors, effort, &scraper).await?);
            }
            programs.push(copies);
        }
        let meters =
            programs.iter().map(|copies| Meter::start(copies)).collect::<Result<Vec<_>>>()?;
        let (mut due, mut series) = (Instant::now(), [0; PROGRAMS.len()]);
        // The agent serves its last poll, which may be from before the counters last moved.
        let mut bytes = vec![sysfs::count(root, 0)?];
        for poll in 1..=effort.polls {
            bytes.push(sysfs::count(root, poll)?);
            for copy in 0..effort.devices {
                due += effort.interval / effort.devices as u32;
                sleep_until(due).await;
                for (((program, collectors), copies), series) in
                    PROGRAMS.into_iter().zip(&programs).zip(&mut series)
                {
                    let scrape = scraper.metrics(&copies[copy]).await?;
                    let name = if collectors.is_empty() {
                        "weir_port_rdma_rx_bytes_total"
                    } else {
                        "node_infiniband_port_data_received_bytes_total"
                    };
                    let is_recent = |(_, value): &(_, f64)| {
                        bytes.iter().rev().take(3).any(|&bytes| bytes as f64 == *value)
                    };
                    let is_whole = scrape.series(name).filter(is_recent).count() == NICS_OF_A_HOST
                        && scrape.sum("node_scrape_collector_success") == collectors.len() as f64
                        && scrape.sum("weir_agent_unavailable") == 0.0;
                    ensure!(
                        is_whole,
                        "{program} did not read everything:\n{}",
                        copies[copy].last_words()
                    );
                    *series = scrape.all_series();
                }
            }
        }
        let costs = meters.iter().zip(PROGRAMS).zip(series);
        costs
            .map(|((meter, (program, _)), series)| meter.cost(program, effort, series))
            .collect::<Result<_>>()
            .map(Self)
    }
}

/// Returns after its first poll.
async fn start(
    root: &Path,
    collectors: &[&str],
    effort: Effort,
    scraper: &Scraper,
) -> Result<Process> {
    if collectors.is_empty() {
        let mut command = Command::new(ours("weir-agent")?);
        command
            .arg(format!("--interval={}ms", effort.interval.as_millis()))
            .arg("--sysfs")
            .arg(root);
        let agent = Process::listening(&mut command, "--listen").await?;
        return scraper.until(&agent, "weir_agent_up", 1).await.map(|()| agent);
    }
    let mut command = Command::new("prometheus-node-exporter");
    command
        .args(["--collector.disable-defaults", "--web.disable-exporter-metrics", "--path.sysfs"])
        .arg(root);
    command.args(collectors.iter().map(|name| format!("--collector.{name}")));
    let exporter = Process::listening(&mut command, "--web.listen-address").await?;
    scraper.metrics(&exporter).await.map(|_| exporter)
}
