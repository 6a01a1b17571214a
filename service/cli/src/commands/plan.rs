//! `weir plan`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use weir_model::{fleet::Fleet, input::Source, params::Params, plan::Plan};
use weir_rollout::{Journal, Proposal, Request, propose};
use weir_server::Endpoint;

use crate::{
    context::{Context, Devices, actor, coverage, warn_of_silence},
    diff,
    failure::{Exit, Failure},
    output::{count, note},
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The values wanted. What it leaves out stays as it is
    #[arg(long, value_name = "FILE")]
    params: PathBuf,
    /// Allow `ecn: []`, which switches marking off
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    devices: Devices,
}

pub(crate) async fn run(mut arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let (params, lines) = Params::parse(&Source::read(&arguments.params)?)?;
    let config = context.config()?;
    // A plan knows such a device only by its target, which must lead there from any folder.
    let here = std::env::current_dir().unwrap_or_default();
    for target in &mut arguments.devices.targets {
        let named = if *target == Endpoint::ThisHost {
            Endpoint::Sysfs(Path::new("/sys").into())
        } else {
            target.clone()
        };
        *target = named.anchored(&here);
    }
    let snapshot = arguments.devices.drivers(config.as_ref())?.poll().await;
    warn_of_silence(&snapshot);
    let topology = config.as_ref().and_then(|config| config.topology.as_ref());
    let request = Request {
        params: &params,
        lines: &lines,
        snapshot: &snapshot,
        topology,
        force: arguments.force,
    };
    let Proposal { plan, warnings } = propose(&request)?;
    warnings.iter().for_each(|warning| note("warning", warning));

    let saved = config.as_ref().filter(|_| !plan.is_empty());
    let id = saved
        .map(|config| Journal::open(&config.state_dir)?.propose(&plan, &actor()))
        .transpose()?;
    let json = || {
        let waves = plan.waves().iter().zip(1..).flat_map(|(wave, number): (_, u32)| {
            wave.iter().map(move |change| {
                let mut json = json!(change);
                json["wave"] = number.into();
                json
            })
        });
        json!({"id": id, "changes": waves.collect::<Vec<_>>(), "warnings": warnings, "coverage": coverage(&snapshot)})
    };
    context.print(json, || {
        let read =
            format!("{} of {} devices were read", snapshot.readings.len(), snapshot.expected());
        match &id {
            _ if plan.is_empty() => format!("Nothing to change; {read}."),
            Some(id) => format!(
                "{}; {read}.\nNothing is changed until you run: weir apply {id}",
                describe(&plan)
            ),
            None => format!(
                "{}; {read}.\nIt is not saved: to apply it, plan with --config.",
                describe(&plan)
            ),
        }
    });
    Ok(Exit::complete_if(snapshot.silent.is_empty()))
}

pub(super) fn describe(plan: &Plan) -> String {
    let devices = diff::gather(plan.changes().map(|change| (&change.target.device, ())));
    format!(
        "{}\nPlan {}: {} to {}, in {}",
        diff::render(plan.changes().map(|change| (change, String::new()))),
        plan.id(),
        count(plan.changes().count(), "change"),
        count(devices.len(), "device"),
        count(plan.waves().len(), "wave"),
    )
}
