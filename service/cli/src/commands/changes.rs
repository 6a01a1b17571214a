//! `weir changes`.

use clap::Args;
use serde_json::{Value, json};
use weir_rollout::{Entry, Journal, State, Status, Step, look_into_doubts};
use weir_server::Access;

use crate::{
    context::Context,
    diff,
    failure::{Exit, Failure},
    output::table,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Show each change of this plan. Unfinished plans are always shown so
    id: Option<String>,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let config = context.required_config()?;
    let journal = Journal::open(&config.state_dir)?;
    let ids = match &arguments.id {
        Some(id) => vec![id.clone()],
        None => journal.statuses()?.into_iter().map(|(id, _)| id).collect(),
    };
    let mut entries = ids.iter().map(|id| journal.entry(id)).collect::<Result<Vec<_>, _>>()?;
    let is_abandoned = |entry: &Entry| matches!(entry.status, Status::Interrupted | Status::Stuck);
    for entry in entries.iter_mut().filter(|entry| is_abandoned(entry)) {
        let drivers = config.drivers_for(&entry.plan, Access::Read)?;
        look_into_doubts(entry, &drivers).await;
    }
    let text = || {
        let rows = entries.iter().map(|entry| {
            let made = format!("{} of {}", entry.count(State::Applied), entry.steps.len());
            [
                entry.id.clone(),
                entry.status.to_string(),
                made,
                format!("{:.0}", entry.time),
                entry.actor.clone(),
            ]
        });
        let detailed =
            entries.iter().filter(|entry| arguments.id.is_some() || entry.status.is_unfinished());
        let details = detailed.map(|entry| {
            let advice =
                format!("To undo it: weir rollback {0}\nTo finish it: weir apply {0}", entry.id);
            let changes =
                diff::render(entry.changes().map(|(change, step)| (change, remark(step))));
            format!(
                "\n\nPlan {}, {}:\n\n{changes}\n{}",
                entry.id,
                entry.status,
                if is_abandoned(entry) { &advice } else { "" }
            )
        });
        let plans = table(["PLAN", "STATUS", ">IN FORCE", "SINCE", "BY"], rows)
            + &details.collect::<String>();
        if entries.is_empty() {
            "There are no plans yet.".to_owned()
        } else {
            plans.trim_end().to_owned()
        }
    };
    context.print(|| json!({"plans": entries.iter().map(to_json).collect::<Vec<_>>()}), text);
    Ok(Exit::complete_if(
        entries.iter().all(|entry| !is_abandoned(entry) || entry.count(State::InDoubt) == 0),
    ))
}

pub(super) fn to_json(entry: &Entry) -> Value {
    let changes = entry.changes().map(|(change, step)| {
        let mut json = json!(change);
        if let (Value::Object(fields), Value::Object(more)) = (&mut json, json!(step)) {
            fields.extend(more);
        }
        json
    });
    json!({"id": entry.id, "status": entry.status, "time": entry.time, "actor": entry.actor, "changes": changes.collect::<Vec<_>>()})
}

fn remark(step: &Step) -> String {
    step.note
        .as_ref()
        .map_or(format!("[{}]", step.state), |note| format!("[{}: {note}]", step.state))
}
