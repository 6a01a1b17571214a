//! `weir intent`.

use std::sync::Arc;

use clap::Subcommand;
use serde_json::json;
use weir_inspection::{Expected, Inspector};
use weir_server::{Exit, Failure, Pace};

use crate::context::{Context, Devices, warn_of_silence};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the settings of these devices, as a rule for each role and speed
    Generate(Devices),
}

pub(crate) async fn run(
    Command::Generate(devices): Command,
    context: &Context,
) -> Result<Exit, Failure> {
    let snapshot = context.readings(&devices, Pace::ONCE)?.poll().await?;
    warn_of_silence(&snapshot.silent);
    if snapshot.readings.is_empty() {
        return Err(Failure::incomplete("no device was read"));
    }
    // A server need not have one.
    let topology = context.topology().await.ok().flatten().map(Arc::new);
    let intent =
        Inspector::new(Expected { topology, ..Expected::default() }).describe_intent(&snapshot);
    context.print(|| json!({"yaml": intent}), || intent.trim_end().to_owned());
    Ok(Exit::complete_if(snapshot.silent.is_empty()))
}
