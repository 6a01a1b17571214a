//! `weir probe`.

use std::{io::ErrorKind, net::Ipv4Addr};

use clap::{Args, value_parser};
use serde_json::json;
use weir_api::{Exit, Failure};
use weir_orchestrator::probes::{COLUMNS, HEADING};
use weir_remote::probe::Prober;
use weir_twin::SOURCE_PORTS;

use crate::{
    context::Context,
    output::{note, print, print_csv, print_json},
};

#[derive(Args)]
#[command(
    after_help = "It prints a table for `weir balance --probes`. It needs CAP_NET_RAW, and switches that answer as they do for traceroute."
)]
pub(crate) struct Arguments {
    /// The IPv4 addresses of other NICs
    #[arg(required = true, value_name = "ADDRESS")]
    to: Vec<Ipv4Addr>,
    /// The address of the NIC to send from [default: the one that the kernel chooses]
    #[arg(long, value_name = "ADDRESS")]
    from: Option<Ipv4Addr>,
    /// How many source ports to try, from 49152 up. Eight for each path nearly always finds all
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=16_384))]
    ports: u16,
}

pub(crate) fn run(
    Arguments { to, from, ports }: Arguments,
    context: &Context,
) -> Result<Exit, Failure> {
    let (mut rows, mut is_complete) = (Vec::new(), true);
    for to in to {
        let traced = Prober::new(from, to).and_then(|prober| {
            for port in SOURCE_PORTS.take(ports.into()) {
                match prober.trace(port) {
                    Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                    hops => rows.push((prober.from, to, port, hops?)),
                }
            }
            Ok(())
        });
        if let Err(error) = traced {
            note("warning", &format!("the way to {to} was not wholly probed: {error}"));
            is_complete = false;
        }
    }
    if context.json {
        let row = |(from, to, port, hops)| json!({"source": from, "destination": to, "source_port": port, "path": hops});
        print_json(&json!({"probes": rows.into_iter().map(row).collect::<Vec<_>>()}));
    } else {
        let row = |(from, to, port, hops): (Ipv4Addr, Ipv4Addr, u16, Vec<Ipv4Addr>)| {
            [
                from.to_string(),
                to.to_string(),
                port.to_string(),
                hops.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(" "),
            ]
        };
        print(HEADING);
        print_csv([COLUMNS.map(str::to_owned)].into_iter().chain(rows.into_iter().map(row)));
    }
    Ok(Exit::complete_if(is_complete))
}
