//! `weir plan`.

use std::path::{Path, PathBuf};

use clap::Args;
use weir_api::{
    Exit, Failure,
    plans::{Persistence, PlanRequest, Planned},
};
use weir_app::warn_of_silence;
use weir_formats::{parse_params, read_text};
use weir_model::{hostlist::compress, plan::Plan};

use crate::{
    context::{Context, TargetFlags},
    diff, evidence,
    output::{count, note, printable},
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
    devices: TargetFlags,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let request = request(&arguments.params, arguments.force)?;
    let planned = context.service.plan(arguments.devices.targets(), request).await?;
    warn_of_silence(&planned.coverage.silent);
    planned.warnings.iter().for_each(|warning| note("warning", warning));
    context.print(|| &planned, || summary(&planned));
    Ok(Exit::complete_if(planned.coverage.silent.is_empty()))
}

pub(super) fn summary(planned: &Planned) -> String {
    let (plan, read) = (
        planned.plan(),
        format!("{} of {} devices were read", planned.coverage.checked, planned.coverage.expected),
    );
    let next = match &planned.id {
        _ if plan.is_empty() => return format!("Nothing to change; {read}."),
        Some(id) if planned.needs_approval => {
            format!("Nothing is changed until you run: weir approve {id}, and weir apply {id}")
        }
        Some(id) => format!("Nothing is changed until you run: weir apply {id}"),
        None => "It is not saved: to apply it, plan with --config.".to_owned(),
    };
    let origin = planned.origin.as_ref().map_or(String::new(), evidence::origin);
    let is_doubtful = planned.origin.as_ref().is_some_and(|it| !it.origin.broken_limits.is_empty());
    let advice = if is_doubtful {
        "It failed a stress run, so consider adding --trial when you apply it.\n"
    } else {
        ""
    };
    format!("{}; {read}.\n{origin}{}{advice}{next}", describe(&plan), consequences(planned))
}

/// The file is checked here, before any device is asked anything.
pub(super) fn request(params: &Path, force: bool) -> Result<PlanRequest, Failure> {
    let source = read_text(params)?;
    parse_params(&source)?;
    Ok(PlanRequest { file: source.name().to_owned(), params: source.text().to_owned(), force })
}

fn consequences(Planned { persistence, no_timed_rollback, .. }: &Planned) -> String {
    let line = |Persistence { devices, survives_reboot, saves_configuration }: &Persistence| {
        let lasts = if *survives_reboot { "survives a reboot" } else { "is lost at a reboot" };
        let saves = if *saves_configuration {
            ", and saves the whole configuration, with other people's unsaved changes"
        } else {
            ""
        };
        format!("On {} it {lasts}{saves}.\n", printable(&compress(devices)))
    };
    let untimed = (!no_timed_rollback.is_empty()).then(|| {
        format!(
            "There is no timed rollback on {}: if Weir dies during a trial, they stay changed.\n",
            printable(&compress(no_timed_rollback))
        )
    });
    persistence.iter().map(line).chain(untimed).collect::<String>()
        + "Its undo restores each value on the left, last first.\n"
}

pub(super) fn describe(plan: &Plan) -> String {
    let devices = weir_model::gather(plan.changes().map(|change| (&change.target.device, ())));
    format!(
        "{}\nPlan {}: {} to {}, in {}",
        diff::render(plan.changes().map(|change| (change, String::new()))),
        plan.id(),
        count(plan.changes().count(), "change"),
        count(devices.len(), "device"),
        count(plan.waves().len(), "wave"),
    )
}
