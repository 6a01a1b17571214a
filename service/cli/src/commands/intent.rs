//! `weir intent`.

use std::sync::Arc;

use clap::Subcommand;
use serde_json::json;
use weir_api::{Exit, Failure};
use weir_app::warn_of_silence;
use weir_drivers::Intervals;
use weir_inspection::{Expected, Inspector};

use crate::context::{Context, TargetFlags};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the settings of these devices, as a rule for each role and speed
    Generate(TargetFlags),
}

pub(crate) async fn run(
    Command::Generate(devices): Command,
    context: &Context,
) -> Result<Exit, Failure> {
    let snapshot = context.service.readings(&devices.targets(), Intervals::ONCE)?.poll().await?;
    warn_of_silence(&snapshot.silent);
    if snapshot.readings.is_empty() {
        return Err(Failure::incomplete("no device was read"));
    }
    let topology = context.service.topology().await?.map(Arc::new);
    let intent =
        Inspector::new(Expected { topology, ..Expected::default() }).describe_intent(&snapshot);
    context.print(|| json!({"yaml": intent}), || intent.trim_end().to_owned());
    Ok(Exit::complete_if(snapshot.silent.is_empty()))
}
