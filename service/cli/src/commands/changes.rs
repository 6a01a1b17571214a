//! `weir changes`.

use clap::Args;
use weir_api::{
    Exit, Failure, Id, NoParams,
    routes::{GetPlan, ListPlans},
};
use weir_rollout::{State, Step};

use super::controls::describe_freeze;
use crate::{context::Context, diff, evidence, output::table};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Show each change of this plan, and what was measured. Unfinished plans are always shown so
    id: Option<String>,
}

pub(crate) async fn run(Arguments { id }: Arguments, context: &Context) -> Result<Exit, Failure> {
    let all = match id.clone() {
        Some(id) => context.service.call::<GetPlan>(Id { id }, ()).await?,
        None => context.service.call::<ListPlans>(NoParams {}, ()).await?,
    };
    let text = || {
        let rows = all.plans.iter().map(|plan| {
            let made = format!("{} of {}", plan.count(State::Applied), plan.changes.len());
            [
                plan.id.clone(),
                plan.status.to_string(),
                made,
                format!("{:.0}", plan.time),
                plan.actor.clone(),
            ]
        });
        let details = all
            .plans
            .iter()
            .filter(|plan| id.is_some() || plan.status.is_unfinished())
            .map(|plan| {
                let advice =
                    format!("To undo it: weir rollback {0}\nTo finish it: weir apply {0}", plan.id);
                let changes = diff::render(
                    plan.changes.iter().map(|made| (&made.change, remark(&made.step))),
                );
                let origin = plan
                    .origin
                    .as_ref()
                    .map_or(String::new(), |origin| evidence::origin(origin) + "\n");
                let measured: String = (plan.measurements.iter())
                    .map(|measured| evidence::measurement(measured, plan.origin.as_ref()) + "\n\n")
                    .collect();
                format!(
                    "\n\nPlan {}, {}:\n\n{changes}\n{origin}{measured}{}",
                    plan.id,
                    plan.status,
                    if plan.status.is_abandoned() { &advice } else { "" }
                )
            });
        let plans = table(["PLAN", "STATUS", ">IN FORCE", "SINCE", "BY"], rows)
            + &details.collect::<String>();
        let plans = if all.plans.is_empty() { "There are no plans yet." } else { plans.trim_end() };
        all.frozen
            .as_ref()
            .map_or(plans.to_owned(), |freeze| format!("{plans}\n\n{}", describe_freeze(freeze)))
    };
    context.print(|| &all, text);
    Ok(Exit::complete_if(
        all.plans.iter().all(|plan| !plan.status.is_abandoned() || plan.count(State::InDoubt) == 0),
    ))
}

fn remark(step: &Step) -> String {
    step.note
        .as_ref()
        .map_or(format!("[{}]", step.state), |note| format!("[{}: {note}]", step.state))
}
