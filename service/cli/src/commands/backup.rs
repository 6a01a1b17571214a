//! `weir backup`, `weir restore` and `weir recover`.

use std::path::PathBuf;

use clap::Args;
use weir_api::{Exit, Failure};
use weir_app::{backup, damage};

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

#[derive(Args)]
pub(crate) struct Recover {
    /// Take the journal of this backup [default: begin an empty one]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

pub(crate) fn back_up(
    Backup { to, without_history }: Backup,
    context: &Context,
) -> Result<Exit, Failure> {
    let manifest =
        backup::back_up(&context.service.required_config()?.state_dir, &to, !without_history)?;
    context.print(
        || &manifest,
        || format!("Copied {} to {}.", count(manifest.files.len(), "file"), to.display()),
    );
    Ok(Exit::Done)
}

pub(crate) fn restore(Restore { from }: Restore, context: &Context) -> Result<Exit, Failure> {
    let manifest = backup::restore(&from, &context.service.required_config()?.state_dir)?;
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

pub(crate) fn recover(Recover { from }: Recover, context: &Context) -> Result<Exit, Failure> {
    let recovered = damage::recover(
        context.service.required_config()?,
        from.as_deref(),
        &context.service.options.actor,
    )?;
    let words = || {
        let aside = recovered
            .set_aside
            .as_ref()
            .map(|file| format!("The damaged journal is now {}.\n", file.display()));
        let known = recovered
            .as_of
            .map_or("no plan".to_owned(), |time| format!("the plans up to {time:.0}"));
        format!(
            "{}The new journal knows {known}, and changes are frozen.\n\
             Devices may hold what it does not know: check them with `weir inspect`, and then run `weir freeze --end`.",
            aside.unwrap_or_default()
        )
    };
    context.print(|| &recovered, words);
    Ok(Exit::Done)
}
