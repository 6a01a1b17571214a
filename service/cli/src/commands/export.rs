//! `weir export`.

use std::{fs, path::PathBuf};

use clap::{Args, value_parser};
use weir_api::{Exit, Failure, Id, plans::Plans, routes::GetPlan};
use weir_model::{gather, units::Bytes};
use weir_rollout::export::{File, Format, Options, export};

use crate::{
    context::Context,
    output::{count, note, printable, save},
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// As `weir plan` or `weir changes` gives it
    id: String,
    /// sonic, eos, nx-os, cumulus, junos, huawei or h3c for switches; systemd for NICs; ansible for both
    #[arg(long)]
    format: Format,
    /// Restore the old values, in reverse
    #[arg(long)]
    undo: bool,
    /// Write a file for each device into this folder, and print nothing else
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The lossless queue, for vendors whose commands name it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(0..8))]
    queue: u8,
    /// For junos: the queue's buffer, which its thresholds are percentages of
    #[arg(long, value_name = "SIZE")]
    queue_buffer: Option<Bytes>,
    /// For h3c: the size of its ASIC's cells
    #[arg(long, value_name = "SIZE")]
    cell: Option<Bytes>,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let Arguments { id, format, undo, out, queue, queue_buffer, cell } = arguments;
    let Plans { plans, .. } = context.service.call::<GetPlan>(Id { id: id.clone() }, ()).await?;
    let plan = plans.first().map(|progress| progress.plan()).filter(|plan| plan.id() == id);
    let plan =
        plan.ok_or_else(|| Failure::incomplete(format!("what the server gave is not plan {id}")))?;
    let options = Options {
        format,
        undo,
        queue,
        queue_buffer,
        cell,
        knob_files: context.service.profiles()?.local.knob_files(),
    };
    let export = export(&plan, &options).map_err(Failure::usage)?;
    export.warnings.iter().for_each(|warning| note("warning", warning));
    let Some(folder) = out else {
        context.print(|| &export, || together(&export.files));
        return Ok(Exit::Done);
    };
    fs::create_dir_all(&folder).map_err(Failure::unwritable(&folder))?;
    for File { device, text, .. } in &export.files {
        save(&folder.join(format!("{}.{}", file_name(device), format.extension())), text)?;
    }
    context.print(
        || &export,
        || format!("Wrote {} to {}.", count(export.files.len(), "file"), folder.display()),
    );
    Ok(Exit::Done)
}

/// Devices of one wave that take the same text share it.
fn together(files: &[File]) -> String {
    let alike = gather(files.iter().map(|file| ((file.wave, &file.text), file.device.clone())));
    let block = |((wave, text), devices): (_, Vec<String>)| {
        format!("# Wave {wave}: {}\n{text}", printable(&weir_model::hostlist::compress(&devices)))
    };
    alike.into_iter().map(block).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

/// A device may be named by its target, such as a path.
fn file_name(device: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    device.bytes().map(escape).collect()
}
