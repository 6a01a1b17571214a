//! What one `weir serve` costs for a whole fabric, with history on and Prometheus scraping it.
//!
//! Every port is busy, and about 31% of the values change at each poll. `/metrics` is scraped every 15 s. A run lasts
//! until the first spool has become Parquet. The published runs used `--history-size 4GiB`, and for 100,000 NICs
//! `--interval 20s --history-size 6GiB`.

use std::{
    collections::HashMap,
    fmt, fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use weir_model::units::Bytes;

use crate::{
    load::{Load, Size},
    process::{Process, ours},
    scrape::{Scrape, Scraper},
    statistics::percentile,
};

/// Every 15 s, at the usual interval.
const INTERVALS_TO_A_SCRAPE: u32 = 3;
const MAX_RUN: Duration = Duration::from_secs(900);

pub struct Scale {
    size: Size,
    seconds: f64,
    pub cores: f64,
    pub peak_megabytes: f64,
    /// The cores and peak megabytes of NATS, and then of each worker.
    helpers: Vec<[f64; 2]>,
    pub on_workers: usize,
    inspection_seconds: f64,
    scrape_seconds: Vec<f64>,
    series: usize,
    scrape_megabytes: f64,
    /// The run's intervals, and the good polls of the device that had fewest. A poll at the very
    /// start or end may fall outside.
    pub intervals: usize,
    pub fewest_polls: usize,
    pub polls: usize,
    /// A stream with nothing new since the last poll gives history nothing to keep.
    pub kept: usize,
    /// The ports whose bytes rose from the first scrape to the last.
    pub moving_ports: usize,
    /// The counts of these that are not zero.
    pub troubles: Vec<(&'static str, f64)>,
    log: String,
}

const TROUBLES: [&str; 7] = [
    "weir_device_failed_polls_total",
    "weir_device_skipped_polls_total",
    "weir_device_unavailable",
    "weir_device_resets_total",
    "weir_device_implausible_deltas_total",
    "weir_history_dropped_readings_total",
    "weir_history_failing",
];

impl Scale {
    /// From when every device has answered until the first spool has become Parquet, which is one
    /// whole round of history's work. A small `history_size` shortens the round.
    pub async fn measure(
        size: Size,
        interval: Duration,
        history_size: Bytes,
        pollers: usize,
    ) -> Result<Self> {
        let (folder, scraper) = (tempfile::tempdir()?, Scraper::new()?);
        let mut settings = format!(
            "serve: {{interval: {}ms}}\nhistory: {{max_size: {}B}}\n",
            interval.as_millis(),
            history_size.0
        );
        // NATS, and then the workers.
        let mut helpers = Vec::new();
        if pollers > 0 {
            helpers.push(Process::nats(folder.path()).await?);
            settings += &format!("workers: {{nats: 'nats://{}'}}\n", helpers[0].address);
        }
        let mut load = Load::start(size, interval, folder.path(), &settings).await?;
        for _ in 0..pollers {
            let mut worker = Command::new(ours("weir")?);
            helpers.push(Process::spawn(
                worker.args(["worker", "--threads", "0", "--config"]).arg(&load.config),
            )?);
        }
        let server = Process::weir_serve(&load.config).await?;
        load.connect_agents(server.address);
        let all_up = scraper.until(&server, "weir_device_up", size.devices().len()).await;
        load.check().and(all_up)?;

        let first = scraper.metrics(&server).await?;
        let (began, cpu_before) = (Instant::now(), server.cpu_seconds()?);
        let helpers_before =
            helpers.iter().map(Process::cpu_seconds).collect::<Result<Vec<_>>>()?;
        let (mut scrape_seconds, mut due) = (Vec::new(), first.began);
        let last = loop {
            due += INTERVALS_TO_A_SCRAPE * interval;
            sleep(due.saturating_duration_since(Instant::now())).await;
            let is_done = has_segment(&folder.path().join("state/history"))?;
            let scrape = scraper.metrics(&server).await?;
            scrape_seconds.push(scrape.took.as_secs_f64());
            load.check()?;
            if is_done {
                break scrape;
            }
            ensure!(began.elapsed() < MAX_RUN, "no spool became Parquet:\n{}", server.last_words());
        };
        let cores = (server.cpu_seconds()? - cpu_before) / began.elapsed().as_secs_f64();

        let cost = |(helper, before): (&Process, f64)| {
            Ok([
                (helper.cpu_seconds()? - before) / began.elapsed().as_secs_f64(),
                helper.peak_megabytes()?,
            ])
        };
        let helpers = helpers.iter().zip(helpers_before).map(cost).collect::<Result<_>>()?;
        let seconds = (last.began - first.began).as_secs_f64();
        let good_polls: Vec<usize> = rises(&first, &last, "weir_device_polls_total")
            .zip(rises(&first, &last, "weir_device_failed_polls_total"))
            .map(|(polls, failed)| (polls - failed) as usize)
            .collect();
        let troubles = TROUBLES.into_iter().map(|name| (name, last.sum(name)));
        Ok(Self {
            size,
            log: server.last_words(),
            seconds,
            cores,
            peak_megabytes: server.peak_megabytes()?,
            helpers,
            inspection_seconds: last.sum("weir_inspection_duration_seconds"),
            on_workers: last.sum("weir_worker_devices") as usize,
            scrape_seconds,
            series: last.all_series(),
            scrape_megabytes: last.text.len() as f64 / 1e6,
            intervals: (seconds / interval.as_secs_f64()).round() as usize,
            fewest_polls: good_polls.iter().copied().min().unwrap_or(0),
            polls: good_polls.iter().sum(),
            kept: rises(&first, &last, "weir_history_readings_total").sum::<f64>() as usize,
            moving_ports: rises(&first, &last, "weir_port_rx_bytes_total")
                .filter(|&rise| rise > 0.0)
                .count(),
            troubles: troubles.filter(|&(_, count)| count > 0.0).collect(),
        })
    }
}

/// Of each series of `last`. One that `first` lacks has not risen.
fn rises<'a>(first: &'a Scrape, last: &'a Scrape, name: &'a str) -> impl Iterator<Item = f64> {
    let before: HashMap<_, _> = first.series(name).collect();
    last.series(name)
        .map(move |(labels, after)| before.get(labels).map_or(0.0, |before| after - before))
}

fn has_segment(history: &Path) -> Result<bool> {
    let is_segment = |path: &Path| path.extension().is_some_and(|ending| ending == "full");
    Ok(fs::read_dir(history)?.flatten().any(|entry| is_segment(&entry.path())))
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, seconds, cores, peak_megabytes, series, scrape_megabytes, .. } = self;
        let Self { intervals, fewest_polls, polls, kept, moving_ports, troubles, .. } = self;
        let [median, slowest] = [50, 100].map(|percent| percentile(&self.scrape_seconds, percent));
        let (ports, devices) = (size.ports(), size.devices().len());
        writeln!(f, "{size}, for {seconds:.0} s")?;
        writeln!(
            f,
            "  CPU       {cores:.3} cores; {:.1} µs a second for each port",
            cores * 1e6 / ports as f64
        )?;
        writeln!(f, "  memory    {peak_megabytes:.0} MB at its peak")?;
        writeln!(
            f,
            "  scrape    median {median:.2} s, slowest {slowest:.2} s; {series} series, {scrape_megabytes:.0} MB"
        )?;
        writeln!(
            f,
            "  polls     {polls} of {}; the fewest of a device {fewest_polls} of {intervals}",
            intervals * devices
        )?;
        for (place, [cores, megabytes]) in self.helpers.iter().enumerate() {
            let name = if place == 0 { "NATS" } else { "a worker" };
            writeln!(f, "  {name:9} {cores:.3} cores, {megabytes:.0} MB")?;
        }
        writeln!(f, "  inspects  in {:.2} s, the last time", self.inspection_seconds)?;
        writeln!(f, "  workers   polled {} switches", self.on_workers)?;
        writeln!(f, "  history   {kept} readings kept")?;
        writeln!(f, "  counters  moved on {moving_ports} of {ports} ports")?;
        troubles.iter().try_for_each(|(name, count)| writeln!(f, "  trouble   {name} {count}"))?;
        if troubles.is_empty() { Ok(()) } else { writeln!(f, "{}", self.log) }
    }
}
