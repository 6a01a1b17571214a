//! `weir plan`.

use std::path::{Path, PathBuf};

use clap::Args;
use weir_model::{input::Source, params::Params, plan::Plan};
use weir_server::{
    Endpoint, Exit, Failure, Pace,
    operations::{self, PlanRequest, Planned},
};

use crate::{
    context::{Context, Devices, Readings, actor, warn_of_silence},
    diff,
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
    let request = request(&arguments.params, arguments.force)?;
    // A plan knows such a device only by its target, which must lead there from any folder.
    let here = std::env::current_dir().unwrap_or_default();
    for target in &mut arguments.devices.targets {
        let named = if *target == Endpoint::ThisHost {
            Endpoint::Sysfs("/sys".into())
        } else {
            target.clone()
        };
        *target = named.anchored(&here);
    }
    let planned: Planned = match context.readings(&arguments.devices, Pace::ONCE)? {
        Readings::Server(client, narrowing) => {
            client.post(&["plans"], &narrowing, &request).await?
        }
        devices => operations::plan(
            context.config()?.as_ref(),
            &devices.poll().await?,
            &request,
            &actor(),
        )?,
    };
    warn_of_silence(&planned.coverage.silent);
    planned.warnings.iter().for_each(|warning| note("warning", warning));
    context.print(
        || &planned,
        || {
            let (plan, read) = (
                planned.plan(),
                format!(
                    "{} of {} devices were read",
                    planned.coverage.checked, planned.coverage.expected
                ),
            );
            match &planned.id {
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
        },
    );
    Ok(Exit::complete_if(planned.coverage.silent.is_empty()))
}

/// The file is checked here, before any device is asked anything.
pub(super) fn request(params: &Path, force: bool) -> Result<PlanRequest, Failure> {
    let source = Source::read(params)?;
    Params::parse(&source)?;
    Ok(PlanRequest { file: source.name().to_owned(), params: source.text().to_owned(), force })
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
