//! How soon each page of the console is usable, and how much a refresh fetches.
//!
//! A real server reads the fabric of `scale`, in which 500 NICs are down. Chromium, on the same cores, opens each
//! page afresh three times. It needs Node.js, Chromium and `npm ci`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    load::{INTERVAL, Load, Size},
    process::Process,
    scrape::Scraper,
};

const ALARMS: usize = 500;
const MAX_WAIT: Duration = Duration::from_secs(180);

/// Gives a table.
pub async fn measure(size: Size) -> Result<String> {
    let (folder, scraper) = (tempfile::tempdir()?, Scraper::new()?);
    let size = Size { hosts_with_a_nic_down: ALARMS.min(size.hosts), ..size };
    let job = json!({"id": "1", "hosts": format!("gpu[0000-{:04}]", size.hosts - 1), "start": "2026-01-01T00:00:00Z"});
    std::fs::write(folder.path().join("jobs.yaml"), json!({"jobs": [job]}).to_string())?;
    let mut load = Load::start(size, INTERVAL, folder.path(), "jobs: {file: jobs.yaml}\n").await?;
    let (server, began) = (Process::weir_serve(&load.config).await?, Instant::now());
    load.connect_agents(server.address);
    let open = loop {
        let alarms = scraper.get(server.address, "/api/v1/lists/alarms?limit=1").await?.text;
        let open = serde_json::from_str::<Value>(&alarms)?["total"].as_u64().unwrap_or(0) as usize;
        if open >= size.hosts_with_a_nic_down {
            break open;
        }
        ensure!(began.elapsed() < MAX_WAIT, "only {open} alarms opened:\n{}", server.last_words());
        sleep(INTERVAL).await;
    };
    let mut node = std::process::Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/console.js"))
        .arg(format!("http://{}", server.address));
    let output = spawn_blocking(move || node.output()).await??;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    load.check()?;
    Ok(format!("{size}, with {open} open alarms\n{}", String::from_utf8(output.stdout)?))
}
