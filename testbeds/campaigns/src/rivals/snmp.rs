//! `weir serve` and snmp_exporter, on the same switches and columns.

use std::{fmt::Write, fs, process::Command, slice};

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until};

use super::{Comparison, Effort, Meter};
use crate::{
    load::{
        Load, PORTS_OF_A_SWITCH, Size,
        snmp::{COLUMNS, Part},
    },
    process::Process,
    scrape::{Scrape, Scraper},
};

/// As many as Weir asks for at once; the exporter's default is 25.
const ROWS_IN_A_REPLY: usize = 50;
/// Egress bytes by queue, which both must show for every port and priority.
const QUEUE_BYTES: &str = "1.3.6.1.4.1.30065.3.6.1.2.1.5";

impl Comparison {
    /// Weir keeps no history and exports every priority, since that is what the exporter does.
    pub async fn of_snmp(effort: Effort) -> Result<Self> {
        let (folder, scraper) = (tempfile::tempdir()?, Scraper::new()?);
        let settings = format!(
            "serve: {{interval: {}ms, all_priorities: true}}\nhistory: {{enabled: false}}\n",
            effort.interval.as_millis()
        );
        let size = Size { snmp: effort.devices, ..Size::default() };
        let load = Load::start(size, effort.interval, folder.path(), &settings).await?;
        let module = folder.path().join("snmp.yml");
        fs::write(&module, exporter_module()?)?;
        let mut command = Command::new("prometheus-snmp-exporter");
        let exporter =
            Process::listening(command.arg("--config.file").arg(module), "--web.listen-address")
                .await?;
        let weir = Process::weir_serve(&load.config).await?;
        scraper.until(&weir, "weir_device_up", effort.devices).await?;

        let rows = PORTS_OF_A_SWITCH
            * COLUMNS.iter().map(|column| column.priorities().len()).sum::<usize>();
        let queues = PORTS_OF_A_SWITCH * 8;
        let first = scraper.metrics(&weir).await?;
        let (ours, theirs) =
            (Meter::start(slice::from_ref(&weir))?, Meter::start(slice::from_ref(&exporter))?);
        let (mut due, mut last, mut their_series) = (Instant::now(), None, 0);
        for _ in 0..effort.polls {
            for switch in &load.snmp_addresses {
                let scrape = scraper
                    .get(exporter.address, &format!("/snmp?module=fabric&target={switch}"))
                    .await?;
                let found: usize =
                    COLUMNS.iter().map(|column| scrape.count(&metric(column.oid))).sum();
                ensure!(
                    found == rows && scrape.sum(&metric(QUEUE_BYTES)) > 0.0,
                    "the exporter gave {found} of {rows} rows"
                );
                their_series = scrape.all_series();
                due += effort.interval / effort.devices as u32;
                sleep_until(due).await;
            }
            let scrape = last.insert(scraper.metrics(&weir).await?);
            let is_whole = scrape.count("weir_priority_tx_bytes_total") == queues * effort.devices
                && scrape.sum("weir_device_unavailable") == 0.0;
            ensure!(is_whole, "Weir did not read everything:\n{}", weir.last_words());
        }
        let last = last.as_ref().unwrap_or(&first);
        let costs = vec![
            ours.cost("weir serve", effort, last.all_series() / effort.devices)?,
            theirs.cost("snmp_exporter", effort, their_series)?,
        ];
        // Weir polls by its own clock, so either end of the run may cut off one poll of a switch.
        let good_polls = |scrape: &Scrape| {
            scrape.sum("weir_device_polls_total") - scrape.sum("weir_device_failed_polls_total")
        };
        let polls = (good_polls(last) - good_polls(&first)) / effort.devices as f64;
        ensure!(
            polls >= f64::from(effort.polls) - 1.0,
            "Weir polled {polls} times of {}",
            effort.polls
        );
        ensure!(
            last.sum("weir_priority_tx_bytes_total") > first.sum("weir_priority_tx_bytes_total"),
            "Weir's counters stood still"
        );
        Ok(Self(costs))
    }
}

/// With no look-ups of names: the exporter walks only what Weir walks at every poll.
fn exporter_module() -> Result<String> {
    let (mut walks, mut metrics) = (String::new(), String::new());
    for column in &COLUMNS {
        let indexes = column.index.iter().map(|part| match part {
            Part::Port => "{labelname: port, type: gauge}",
            Part::Priority => "{labelname: priority, type: gauge}",
            Part::Unicast => "{labelname: kind, type: gauge}",
        });
        let (oid, name, indexes) =
            (column.oid, metric(column.oid), indexes.collect::<Vec<_>>().join(", "));
        writeln!(walks, "    - {oid}")?;
        writeln!(
            metrics,
            "    - {{name: {name}, oid: {oid}, type: counter, help: A column, indexes: [{indexes}]}}"
        )?;
    }
    let community = weir_lab::snmp::COMMUNITY;
    Ok(format!(
        "fabric:\n  version: 2\n  auth: {{community: {community}}}\n  max_repetitions: {ROWS_IN_A_REPLY}\n  \
         walk:\n{walks}  metrics:\n{metrics}"
    ))
}

fn metric(oid: &str) -> String {
    format!("oid{}", oid.trim_start_matches("1.3.6.1").replace('.', "_"))
}
