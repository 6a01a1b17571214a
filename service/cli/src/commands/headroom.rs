//! `weir headroom`.

use clap::Args;
use serde_json::json;
use weir_api::{Exit, Failure};
use weir_model::{
    sizing::{Asic, Assumptions, Sizing},
    units::{BitRate, Bytes, Millimetres, Probability},
};

use super::simulate::{positive, roce_mtu};
use crate::{context::Context, output::table};

const MAX_SPEED: BitRate = BitRate::gbps(12_800);
const MAX_LENGTH: Millimetres = Millimetres(40_000_000_000);

#[derive(Args)]
pub(crate) struct Arguments {
    /// Such as 400G
    #[arg(long)]
    speed: BitRate,
    /// Of the fibre, such as 80km
    #[arg(long)]
    length: Millimetres,
    /// What the switch can give this one port and priority. If that cannot be lossless, the exit status is 1
    #[arg(long)]
    buffer: Option<Bytes>,
    /// generic, or spectrum-1 to spectrum-6. It sets the defaults below
    #[arg(long, default_value_t)]
    asic: Asic,
    /// The size of a buffer cell, such as 256B
    #[arg(long, value_parser = positive)]
    cell: Option<Bytes>,
    /// The largest frame that the port takes, such as 9100B
    #[arg(long, value_parser = positive)]
    port_mtu: Option<Bytes>,
    /// The RoCE MTU, in bytes
    #[arg(long, value_parser = roce_mtu)]
    mtu: Option<Bytes>,
    /// The share of packets, by number, that waste most of a cell
    #[arg(long, value_name = "PERCENT")]
    small_packets: Option<Probability>,
}

pub(crate) fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let (Arguments { speed, length, buffer, .. }, assumed) = (&arguments, arguments.assumptions()?);
    let sizing = assumed.size(*speed, *length);
    let longest = buffer.and_then(|buffer| assumed.longest_lossless(*speed, buffer, MAX_LENGTH));
    let json = || {
        let mut json = json!(sizing);
        json["assumptions"] = json!(assumed);
        json["assumptions"]["asic"] = assumed.asic.to_string().into();
        if let Some(buffer) = *buffer {
            json["lossless"] = (buffer >= sizing.lossless).into();
            json["full_rate"] = (buffer >= sizing.full_rate).into();
            json["longest_lossless_mm"] = json!(longest);
        }
        json
    };
    context.print(json, || {
        let rows = [
            ("in flight, the physical minimum", sizing.minimum),
            ("headroom, recommended", sizing.headroom),
            ("buffer, to lose nothing", sizing.lossless),
            ("buffer, to keep the link full too", sizing.full_rate),
            ("buffer, for both with pulsed PFC", sizing.pulsed),
        ];
        let rows =
            rows.map(|(name, size)| [name.to_owned(), format!("{size:#}"), size.0.to_string()]);
        let verdict =
            buffer.map_or(String::new(), |buffer| verdict(buffer, &sizing, longest) + "\n\n");
        format!(
            "{verdict}{}\n\n{}",
            table([&format!("{speed} OVER {length}, FOR ONE PRIORITY"), ">SIZE", ">BYTES"], rows),
            describe(&assumed)
        )
    });
    Ok(if buffer.is_some_and(|buffer| buffer < sizing.lossless) {
        Exit::Refused
    } else {
        Exit::Done
    })
}

impl Arguments {
    fn assumptions(&self) -> Result<Assumptions, Failure> {
        let default = self.asic.assumptions();
        let assumed = Assumptions {
            cell: self.cell.unwrap_or(default.cell),
            port_mtu: self.port_mtu.unwrap_or(default.port_mtu),
            roce_mtu: self.mtu.unwrap_or(default.roce_mtu),
            small_packets: self.small_packets.unwrap_or(default.small_packets),
            ..default
        };
        let faults = [
            (
                self.speed.0 == 0 || self.speed > MAX_SPEED,
                "--speed must be above zero, and at most 12800G",
            ),
            (self.length > MAX_LENGTH, "--length is at most 40000km"),
            (!(32..=4096).contains(&assumed.cell.0), "--cell must be from 32B to 4096B"),
            (
                !(assumed.roce_mtu.0..=65_535).contains(&assumed.port_mtu.0),
                "--port-mtu must be from the RoCE MTU to 65535B",
            ),
            (assumed.small_packets > Probability::CERTAIN, "--small-packets is at most 100%"),
        ];
        faults
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(assumed), |(_, why)| Err(Failure::usage(why)))
    }
}

fn verdict(buffer: Bytes, sizing: &Sizing, longest: Option<Millimetres>) -> String {
    if buffer >= sizing.full_rate {
        format!("With {buffer}, this link is lossless, and stays full.")
    } else if buffer >= sizing.lossless {
        format!(
            "With {buffer}, this link is lossless, and idles after each pause: keeping it full takes {:#}.",
            sizing.full_rate
        )
    } else {
        let reach = longest.map_or("no length at all".to_owned(), |longest| {
            format!("at most {:.3} km", longest.0 as f64 / 1e6)
        });
        format!(
            "With {buffer}, this link cannot be lossless: it needs {:#}. That buffer is enough for {reach}.",
            sizing.lossless
        )
    }
}

fn describe(
    assumed @ Assumptions { asic, cell, port_mtu, roce_mtu, small_packets }: &Assumptions,
) -> String {
    format!(
        "Assumed: a {asic} ASIC with cells of {} bytes; a port MTU of {} and a RoCE MTU of {}; {small_packets} small packets,\n\
         so that a byte takes {:.2} in the buffer; 1.98e8 m/s in fibre; no gearbox, and no delay in optical equipment.",
        cell.0,
        port_mtu.0,
        roce_mtu.0,
        assumed.occupancy()
    )
}
