//! `weir top`.

use std::time::Duration;

use clap::Args;
use console::Term;
use tokio::time::{MissedTickBehavior, interval};
use weir_api::{
    Exit, Failure,
    fabric::{PortsParams, WorstPorts},
};
use weir_app::Readings;
use weir_drivers::Intervals;
use weir_model::{
    load::{Order, PortLoad},
    rates::Tracker,
    units::{BitRate, Nanos},
};

use crate::{
    context::{Context, TargetFlags},
    output::{or_unknown, print, print_json, printable, table},
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// worst (errors and drops, then pauses, marks and load), load, pauses, marks or errors
    #[arg(long, default_value = "worst")]
    order: Order,
    /// Ports to show [default: as many as fit]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The time from one table to the next
    #[arg(long, default_value = "2s", value_name = "DURATION")]
    interval: Nanos,
    /// How many tables [default: until stopped on a terminal, and otherwise 1]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    devices: TargetFlags,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let Arguments { order, limit, count, devices, .. } = &arguments;
    let every = Duration::from(arguments.interval.max(Nanos::millis(100)));
    let readings = context.service.readings(&devices.targets(), Intervals::continuous(every))?;
    let (screen, mut clock, mut tracker) = (Term::stdout(), interval(every), Tracker::default());
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let is_live = screen.is_term() && !context.json;
    let mut look = async |limit: usize| -> Result<WorstPorts, Failure> {
        clock.tick().await;
        let params =
            PortsParams { devices: devices.targets().filter, order: *order, limit: Some(limit) };
        readings.worst_ports(params, &mut tracker).await
    };
    // Rates take two polls.
    if matches!(readings, Readings::Devices(_)) {
        look(0).await?;
    }
    let mut is_complete = true;
    for _ in 0..count.unwrap_or(if is_live { u64::MAX } else { 1 }) {
        let (height, width) = screen.size();
        let worst =
            look(limit.unwrap_or(if is_live { usize::from(height).saturating_sub(5) } else { 20 }))
                .await?;
        is_complete &= worst.coverage.silent.is_empty();
        if context.json {
            print_json(&worst);
        } else if is_live {
            let _ = screen.clear_screen();
            print(
                render(&worst)
                    .lines()
                    .map(|line| console::truncate_str(line, width.into(), ""))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        } else {
            print(render(&worst));
        }
    }
    Ok(Exit::complete_if(is_complete))
}

fn render(WorstPorts { time, coverage, ports }: &WorstPorts) -> String {
    let silent: Vec<&str> = coverage.silent.iter().map(|device| device.name.as_str()).collect();
    let missing = if silent.is_empty() {
        String::new()
    } else {
        format!("; not {}", printable(&weir_model::hostlist::compress(&silent)))
    };
    let rows = ports.iter().map(|port| {
        let [rx, tx, load, paused, pfc_rx, pfc_tx, marks, drops, errors] = figures(port);
        [
            port.device.clone(),
            port.port.clone(),
            rx,
            tx,
            load,
            paused,
            pfc_rx,
            pfc_tx,
            marks,
            drops,
            errors,
            or_unknown(port.neighbor.as_ref()),
        ]
    });
    let headings: [&str; 12] =
        cells(["DEVICE", "PORT"].into_iter().chain(FIGURES).chain(["NEIGHBOUR"]));
    format!(
        "{time:.0}: {} of {} devices read{missing}\n\n{}",
        coverage.checked,
        coverage.expected,
        table(headings, rows)
    )
}

/// The first so many, with empty ones for any that are lacking.
pub(super) fn cells<T: Default, const N: usize>(mut given: impl Iterator<Item = T>) -> [T; N] {
    std::array::from_fn(|_| given.next().unwrap_or_default())
}

pub(super) const FIGURES: [&str; 9] = [
    ">RX",
    ">TX",
    ">LOAD",
    ">PAUSED",
    ">PFC RX/s",
    ">PFC TX/s",
    ">MARKS/s",
    ">DROPS/s",
    ">ERRORS/s",
];

/// A port's figures, under the headings of `FIGURES`.
pub(super) fn figures(port: &PortLoad) -> [String; 9] {
    let bits = |rate: Option<BitRate>| or_unknown(rate.map(|rate| format!("{rate:#}")));
    let share =
        |share: Option<f64>| or_unknown(share.map(|share| format!("{:.1}%", 100.0 * share)));
    // Rounded up, so that a rare error does not read as none.
    let events = |rate: Option<f64>| or_unknown(rate.map(f64::ceil));
    let load = if port.up == Some(false) { "down".to_owned() } else { share(port.load) };
    [
        bits(port.rx_bps),
        bits(port.tx_bps),
        load,
        share(port.paused),
        events(port.rx_pause_frames),
        events(port.tx_pause_frames),
        events(port.marks),
        events(port.drops),
        events(port.errors),
    ]
}
