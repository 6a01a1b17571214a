//! `weir backup` and `weir restore`.

use std::path::PathBuf;

use clap::Args;
use weir_server::{Exit, Failure, backup};

use crate::{context::Context, output::count};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    to: PathBuf,
    /// Leave out past readings, which are most of its size
    #[arg(long)]
    without_history: bool,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// What `weir backup` made
    #[arg(value_name = "DIR")]
    from: PathBuf,
}

pub(crate) fn back_up(
    Backup { to, without_history }: Backup,
    context: &Context,
) -> Result<Exit, Failure> {
    let manifest = backup::back_up(&context.required_config()?.state_dir, &to, !without_history)?;
    context.print(
        || &manifest,
        || format!("Copied {} to {}.", count(manifest.files.len(), "file"), to.display()),
    );
    Ok(Exit::Done)
}

pub(crate) fn restore(Restore { from }: Restore, context: &Context) -> Result<Exit, Failure> {
    let manifest = backup::restore(&from, &context.required_config()?.state_dir)?;
    let words = || {
        format!(
            "Restored {}, as of {:.0}. Devices may have changed since: `weir inspect` shows any drift.",
            count(manifest.files.len(), "file"),
            manifest.time
        )
    };
    context.print(|| &manifest, words);
    Ok(Exit::Done)
}
