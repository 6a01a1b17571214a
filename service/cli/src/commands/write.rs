//! `weir apply` and `weir rollback`.

use clap::Args;
use weir_model::plan::show;
use weir_rollout::{State, Status, Verdict};
use weir_server::operations::{self, Order, Outcome, WithStep};
use weir_server::{Exit, Failure};

use crate::{
    context::{Context, actor},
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

pub(crate) async fn apply(Apply { id }: Apply, context: &Context) -> Result<Exit, Failure> {
    run(&id, Order::Apply, context).await
}

pub(crate) async fn roll_back(
    Rollback { id, skip_conflicts }: Rollback,
    context: &Context,
) -> Result<Exit, Failure> {
    run(&id, Order::RollBack { skip_conflicts }, context).await
}

async fn run(id: &str, order: Order, context: &Context) -> Result<Exit, Failure> {
    let outcome = match (context.client()?, order) {
        (Some(client), Order::Apply) => client.post(&["plans", id, "apply"], &(), &()).await,
        (Some(client), Order::RollBack { skip_conflicts }) => {
            client
                .post(&["plans", id, "rollback"], &[("skip_conflicts", skip_conflicts)], &())
                .await
        }
        (None, _) => {
            operations::carry_out(
                &context.required_config()?,
                std::convert::identity,
                id,
                order,
                &actor(),
            )
            .await
        }
    };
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

pub(super) fn present(report: &Outcome, order: Order, context: &Context) -> Exit {
    let Outcome { result: verdict, problems, plan, unreached } = report;
    for peer in unreached {
        note("warning", &format!("{peer}; it may have been changing too"));
    }
    let remarks = plan
        .changes
        .iter()
        .filter(|made| made.step.state != State::Conflict && *verdict == Verdict::Done);
    let remarks = remarks.filter_map(|WithStep { change, step, .. }| {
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
    context.print(|| report, || conclusion(report, order));
    match verdict {
        Verdict::Done => Exit::Done,
        Verdict::Refused | Verdict::Undone => Exit::Refused,
        Verdict::Stuck => Exit::LeftChanged,
    }
}

fn conclusion(Outcome { result: verdict, plan: entry, .. }: &Outcome, order: Order) -> String {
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
            let outstanding = entry.changes.iter().filter(|made| made.step.is_outstanding());
            let lines = outstanding.map(|WithStep { change, .. }| {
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
