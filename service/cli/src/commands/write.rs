//! `weir apply` and `weir rollback`.

use clap::Args;
use serde_json::json;
use weir_model::plan::show;
use weir_rollout::{Journal, Report, State, Status, Verdict, Writer};
use weir_server::{Access, Config};

use super::changes;
use crate::{
    context::{Context, actor},
    diff,
    failure::{Exit, Failure},
    output::{count, note, printable},
};

#[derive(Args)]
pub(crate) struct Apply {
    /// As `weir plan` or `weir changes` gives it
    id: String,
}

#[derive(Args)]
pub(crate) struct Rollback {
    /// As `weir changes` gives it
    id: String,
    /// Leave alone the values that someone else has changed since, and restore the rest
    #[arg(long)]
    skip_conflicts: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Order {
    Apply,
    RollBack { skip_conflicts: bool },
}

pub(crate) async fn apply(Apply { id }: Apply, context: &Context) -> Result<Exit, Failure> {
    Ok(present(
        &carry_out(&context.required_config()?, &id, Order::Apply).await?,
        Order::Apply,
        context,
    ))
}

pub(crate) async fn roll_back(
    Rollback { id, skip_conflicts }: Rollback,
    context: &Context,
) -> Result<Exit, Failure> {
    let order = Order::RollBack { skip_conflicts };
    Ok(present(&carry_out(&context.required_config()?, &id, order).await?, order, context))
}

pub(super) async fn carry_out(config: &Config, id: &str, order: Order) -> Result<Report, Failure> {
    let read_only = format!(
        "{} has no `write`, so Weir only reads: add `write: {{allow: [ecn, dcqcn]}}`",
        config.file()
    );
    let allowed = config.allowed().ok_or_else(|| Failure::new(Exit::Refused, read_only))?;
    let mut journal = Journal::open(&config.state_dir)?;
    let drivers = config.drivers_for(&journal.entry(id)?.plan, Access::Write)?;
    let actor = actor();
    let writer = Writer::new(&mut journal, &drivers, id, allowed, &actor)?;
    Ok(match order {
        Order::Apply => writer.apply().await?,
        Order::RollBack { skip_conflicts } => writer.roll_back(skip_conflicts).await?,
    })
}

pub(super) fn present(report: &Report, order: Order, context: &Context) -> Exit {
    let Report { verdict, problems, entry } = report;
    let remarks = entry
        .changes()
        .filter(|(_, step)| step.state != State::Conflict && *verdict == Verdict::Done);
    let remarks =
        remarks.filter_map(|(change, step)| Some((step.note.as_ref()?, &change.target.device)));
    for (remark, devices) in diff::gather(remarks) {
        note("warning", &format!("{}: {remark}", weir_model::hostlist::compress(&devices)));
    }
    for problem in problems {
        let label = if *verdict == Verdict::Done { "warning" } else { "error" };
        note(
            label,
            &format!("{} {}: {}", problem.change.target, problem.change.setting, problem.problem),
        );
    }
    let json = || {
        let mut json = changes::to_json(entry);
        json["result"] = json!(verdict);
        json["problems"] = json!(problems);
        json
    };
    context.print(json, || conclusion(report, order));
    match verdict {
        Verdict::Done => Exit::Done,
        Verdict::Refused | Verdict::Undone => Exit::Refused,
        Verdict::Stuck => Exit::LeftChanged,
    }
}

pub(super) fn conclusion(Report { verdict, entry, .. }: &Report, order: Order) -> String {
    let (id, tally) = (&entry.id, |state| count(entry.count(state), "change"));
    let theirs = match entry.count(State::Conflict) {
        0 => String::new(),
        number => format!(", but for {} that someone else has changed", count(number, "value")),
    };
    match (verdict, order) {
        (Verdict::Done, Order::Apply) => {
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
        (Verdict::Refused, Order::Apply) => format!(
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
            let outstanding = entry.changes().filter(|(_, step)| step.is_outstanding());
            let lines = outstanding.map(|(change, _)| {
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
