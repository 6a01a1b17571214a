//! `weir history`.

use clap::Args;
use weir_api::{Exit, Failure};
use weir_app::history::{HistoryReader, parse_range};
use weir_model::{
    counters::Counter, history::Query, hostlist::Hostlist, rates::Tracker, reading::Snapshot,
    topology::PortName, units::Timestamp,
};

use super::top::{FIGURES, cells, figures};
use crate::{
    context::Context,
    output::{note, print, print_csv, print_json, table},
};

const MAX_TABLE_ROWS: usize = 100_000;

#[derive(Args)]
#[command(
    after_help = "It prints a table of rates; with --json, a recording of the raw counters; with --csv, those as rows."
)]
pub(crate) struct Arguments {
    /// Single ports, as leaf01:Ethernet0 [default: all]
    #[arg(value_name = "DEVICE:PORT")]
    ports: Vec<PortName>,
    /// Every port of these devices
    #[arg(long, value_name = "HOSTLIST")]
    devices: Option<Hostlist>,
    /// RFC 3339, or such as `2h ago`
    #[arg(long, default_value = "1h ago", value_name = "TIME")]
    since: String,
    #[arg(long, default_value = "now", value_name = "TIME")]
    until: String,
    /// Print a row for each counter of each port at each time
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Only these counters
    #[arg(long, value_delimiter = ',', requires = "csv")]
    counters: Vec<Counter>,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let (since, until) = parse_range(&arguments.since, &arguments.until)?;
    let devices =
        arguments.devices.iter().flat_map(|Hostlist(names)| names.iter().cloned()).collect();
    let query = Query { since, until, devices, ports: arguments.ports.iter().cloned().collect() };
    let mut history = HistoryReader::new(&context.service, query)?;
    let (mut tracker, mut rows, mut found) = (Tracker::default(), Vec::new(), 0);
    if arguments.csv {
        print_csv([["time", "device", "port", "counter", "index", "value", "per_second"]
            .map(str::to_owned)]);
    }
    while let Some(snapshots) = history.next_part().await? {
        for snapshot in snapshots {
            found += snapshot.silent.len()
                + snapshot
                    .readings
                    .iter()
                    .filter(|reading| !reading.device.ports.is_empty())
                    .count();
            if context.json {
                print_json(&snapshot);
            } else if arguments.csv {
                print_csv(counter_rows(&snapshot, &mut tracker, &arguments.counters));
            } else {
                rows.extend(rate_rows(&snapshot, &mut tracker));
            }
        }
        if rows.len() > MAX_TABLE_ROWS {
            return Err(Failure::usage(format!(
                "that is over {MAX_TABLE_ROWS} rows: name some ports, or use --csv or --json"
            )));
        }
    }
    if let Some(oldest) = history.oldest().await?.filter(|&oldest| since < oldest) {
        note("note", &format!("history reaches back to {oldest:.0}"));
    }
    history.damage().iter().for_each(|damage| note("warning", damage));
    if found == 0 {
        return Err(Failure::incomplete(format!(
            "history has nothing of those ports from {since:.0} to {until:.0}"
        )));
    }
    if !rows.is_empty() {
        print(table(cells(["TIME", "DEVICE", "PORT"].into_iter().chain(FIGURES)), rows));
    }
    Ok(Exit::complete_if(history.damage().is_none()))
}

fn rate_rows(snapshot: &Snapshot, tracker: &mut Tracker) -> Vec<[String; 12]> {
    let row = |time: Timestamp, names: [&str; 2], figures: &[String]| {
        cells(
            [format!("{time:.0}")]
                .into_iter()
                .chain(names.map(str::to_owned))
                .chain(figures.iter().cloned()),
        )
    };
    let mut rows: Vec<_> = snapshot
        .silent
        .iter()
        .map(|device| row(snapshot.time, [&device.name, "(not read)"], &[]))
        .collect();
    for reading in &snapshot.readings {
        rows.extend(
            tracker
                .update(reading)
                .loads()
                .map(|port| row(reading.time, [&port.device, &port.port], &figures(&port))),
        );
    }
    rows
}

fn counter_rows(
    snapshot: &Snapshot,
    tracker: &mut Tracker,
    wanted: &[Counter],
) -> Vec<[String; 7]> {
    let mut rows = Vec::new();
    for reading in &snapshot.readings {
        let (rates, time) = (tracker.update(reading).per_second, reading.time.to_string());
        for (row, port) in reading.device.ports.iter().enumerate() {
            for (key, value) in reading
                .counters
                .of_port(row)
                .filter(|(key, _)| wanted.is_empty() || wanted.contains(&key.counter))
            {
                let (index, rate) = (
                    key.index.map(|index| index.to_string()),
                    rates.get(key, row).map(|rate| rate.to_string()),
                );
                rows.push([
                    time.clone(),
                    reading.device.name.clone(),
                    port.name.clone(),
                    key.counter.to_string(),
                    index.unwrap_or_default(),
                    value.to_string(),
                    rate.unwrap_or_default(),
                ]);
            }
        }
    }
    rows
}
