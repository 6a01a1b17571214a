//! How soon each page of the console is usable, and how much a refresh fetches.
//!
//! A real server reads the fabric of `scale`, in which 500 NICs are down. One plan changes 12 knobs on every NIC.
//! Chromium, on the same cores, opens each
//! page afresh three times. It needs Node.js, Chromium and `npm ci`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::sleep};
use weir_model::{
    knobs::Knob,
    plan::{self, Change, Part, Plan, Setting, Target},
};
use weir_rollout::Journal;

use crate::{
    load::{INTERVAL, Load, Size},
    process::Process,
    scrape::Scraper,
};

const ALARMS: usize = 500;
const KNOBS: usize = 12;
const SETTINGS: &str =
    "jobs: {file: jobs.yaml}\nschedules: [{name: minutely, cron: '* * * * *'}]\n";
const MAX_WAIT: Duration = Duration::from_secs(180);

/// Gives a table.
pub async fn measure(size: Size) -> Result<String> {
    let (folder, scraper) = (tempfile::tempdir()?, Scraper::new()?);
    let size = Size { hosts_with_a_nic_down: ALARMS.min(size.hosts), ..size };
    let job = json!({"id": "1", "hosts": format!("gpu[0000-{:04}]", size.hosts - 1), "start": "2026-01-01T00:00:00Z"});
    std::fs::write(folder.path().join("jobs.yaml"), json!({"jobs": [job]}).to_string())?;
    let mut load = Load::start(size, INTERVAL, folder.path(), SETTINGS).await?;
    Journal::open(&folder.path().join("state"))?.propose(&plan_for_every_nic(size), "benchmark")?;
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

fn plan_for_every_nic(size: Size) -> Plan {
    let hosts = size.devices().take(size.hosts);
    let nics = hosts.flat_map(|host| (0..host.ports()).map(move |port| host.port_name(port)));
    let changes = nics.flat_map(|nic| {
        Knob::ALL.iter().take(KNOBS).map(move |&knob| {
            let target = Target { device: nic.device.clone(), part: Part::Port(nic.port.clone()) };
            let values = [1, 2].map(|number| Some(plan::Value::Number(number)));
            Change::new(target, Setting::Knob(knob), values, "benchmark".to_owned())
        })
    });
    Plan::new(vec![changes.collect()])
}
