//! `weir apply` and `weir rollback`.

use clap::Args;
use weir_api::{
    Exit, Failure,
    plans::{ChangeProgress, WriteOutcome, WriteParams},
};
use weir_app::write::WriteOrder;
use weir_model::{plan::show, units::Nanos};
use weir_rollout::{State, Status, Verdict};

use crate::{
    context::Context,
    evidence,
    output::{count, note, printable},
    signals::Stop,
};

#[derive(Args)]
pub(crate) struct Apply {
    /// As `weir plan` or `weir changes` gives it
    id: String,
    /// Try it on a canary first, beside a control group, and soak each later stage
    #[arg(long, conflicts_with = "no_watch")]
    trial: bool,
    /// Go on although a critical finding touches the plan's devices
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    watching: Watching,
}

#[derive(Args)]
pub(crate) struct Rollback {
    /// As `weir changes` gives it
    id: String,
    /// Leave alone the values that someone else has changed since, and restore the rest
    #[arg(long)]
    skip_conflicts: bool,
    #[command(flatten)]
    watching: Watching,
}

#[derive(Args)]
struct Watching {
    /// The shortest measurement, which should hold several training steps [default: 10s; with `apply --trial`, tuning.block]
    #[arg(long, value_name = "DURATION")]
    watch: Option<Nanos>,
    /// Only write and read back: check no health, and measure nothing
    #[arg(long, conflicts_with = "watch")]
    no_watch: bool,
}

pub(crate) async fn apply(
    Apply { id, trial, force, watching }: Apply,
    context: &Context,
) -> Result<Exit, Failure> {
    let order = if trial { WriteOrder::Trial } else { WriteOrder::Apply };
    run(order, WriteParams { id, force, ..watching.into() }, context).await
}

pub(crate) async fn roll_back(
    Rollback { id, skip_conflicts, watching }: Rollback,
    context: &Context,
) -> Result<Exit, Failure> {
    run(WriteOrder::RollBack, WriteParams { id, skip_conflicts, ..watching.into() }, context).await
}

impl From<Watching> for WriteParams {
    fn from(Watching { watch, no_watch }: Watching) -> Self {
        Self { watch, no_watch, ..Self::default() }
    }
}

pub(super) fn show_progress(text: &str) {
    note("progress", text);
}

async fn run(order: WriteOrder, params: WriteParams, context: &Context) -> Result<Exit, Failure> {
    let outcome = context.service.write(order, params, Stop::flag, &show_progress).await;
    // The server carries on whether or not we are listening.
    let lost = |failure: Failure| match failure.exit {
        Exit::Incomplete => Failure::incomplete(format!(
            "{}; `weir changes` will say what was done",
            failure.message
        )),
        _ => failure,
    };
    Ok(present(&outcome.map_err(lost)?, order, context))
}

pub(super) fn present(report: &WriteOutcome, order: WriteOrder, context: &Context) -> Exit {
    let WriteOutcome { result: verdict, problems, plan, unreached, undone_because, measurement } =
        report;
    for peer in unreached {
        note("warning", &format!("{peer}; it may have been changing too"));
    }
    let remarks = plan
        .changes
        .iter()
        .filter(|made| made.step.state != State::Conflict && *verdict == Verdict::Done);
    let remarks = remarks.filter_map(|ChangeProgress { change, step, .. }| {
        Some((step.note.as_ref()?, &change.target.device))
    });
    for (remark, devices) in weir_model::gather(remarks) {
        note("warning", &format!("{}: {remark}", weir_model::hostlist::compress(&devices)));
    }
    for problem in problems {
        let label = if *verdict == Verdict::Done { "warning" } else { "error" };
        note(
            label,
            &format!("{} {}: {}", problem.change.target, problem.change.setting, problem.problem),
        );
    }
    undone_because.iter().for_each(|why| note("error", why));
    let measured = |measured| evidence::measurement(measured, plan.origin.as_ref()) + "\n\n";
    context.print(
        || report,
        || measurement.as_ref().map_or(String::new(), measured) + &conclusion(report, order),
    );
    match verdict {
        Verdict::Done => Exit::Done,
        Verdict::Refused | Verdict::Undone => Exit::Refused,
        Verdict::Stuck => Exit::LeftChanged,
    }
}

fn conclusion(
    WriteOutcome { result: verdict, plan: entry, .. }: &WriteOutcome,
    order: WriteOrder,
) -> String {
    let (id, tally) = (&entry.id, |state| count(entry.count(state), "change"));
    let theirs = match entry.count(State::Conflict) {
        0 => String::new(),
        number => format!(", but for {} that someone else has changed", count(number, "value")),
    };
    match (verdict, order) {
        (Verdict::Done, WriteOrder::Apply | WriteOrder::Trial) => {
            format!(
                "Plan {id} is applied: {} made and read back.\nTo undo it: weir rollback {id}",
                tally(State::Applied)
            )
        }
        (Verdict::Done, _) if entry.status == Status::Planned => {
            format!("Plan {id} was never applied, so there is nothing to undo.")
        }
        (Verdict::Done, _) => format!(
            "Plan {id} is rolled back{theirs}: {} undone and read back.",
            tally(State::Restored)
        ),
        (Verdict::Refused, WriteOrder::Apply | WriteOrder::Trial) => format!(
            "Plan {id} is refused, and nothing was written. Plan again from the present values."
        ),
        (Verdict::Refused, _) => {
            format!(
                "The rollback is refused, and nothing was written. To restore the rest: weir rollback {id} --skip-conflicts"
            )
        }
        (Verdict::Undone, _) => {
            format!("Plan {id} failed and is undone: every device is as it was{theirs}.")
        }
        (Verdict::Stuck, _) => {
            let outstanding = entry.changes.iter().filter(|made| made.step.is_outstanding());
            let lines = outstanding.map(|ChangeProgress { change, .. }| {
                printable(&format!(
                    "  {} {}: restore {}",
                    change.target,
                    change.setting,
                    show(change.old)
                )) + "\n"
            });
            format!(
                "Plan {id} is NOT undone. These are changed or unknown:\n{}To try again: weir rollback {id}",
                lines.collect::<String>()
            )
        }
    }
}
