//! `weir tuning`, `weir balancing`, `weir brake` and `weir repairs`.

use weir_api::{Exit, Failure, NoParams, Route};
use weir_control::LoopStatus;

use super::tune::agreement;
use crate::{context::Context, output::table};

pub(crate) async fn run<R: Route<Params = NoParams, Body = (), Response = LoopStatus>>(
    name: &str,
    context: &Context,
) -> Result<Exit, Failure> {
    let client = context.service.client()?.ok_or_else(|| {
        Failure::usage("the loop runs in the server: give --server, or set WEIR_SERVER")
    })?;
    let status = client.call::<R>(NoParams {}, &()).await?;
    context.print(|| &status, || summary(name, &status));
    Ok(Exit::Done)
}

fn summary(
    name: &str,
    LoopStatus { mode, state, detail, plan, learnt, left_alone, events, .. }: &LoopStatus,
) -> String {
    let mut rows = vec![["mode".to_owned(), mode.to_string()], [state.to_string(), detail.clone()]];
    rows.extend(
        plan.iter().map(|id| ["plan".to_owned(), format!("{id}; `weir changes {id}` shows it")]),
    );
    rows.extend(left_alone.iter().map(|why| ["left alone".to_owned(), why.clone()]));
    let mut parts = vec![table([&name.to_uppercase(), ""], rows)];
    parts.extend(learnt.as_ref().map(agreement));
    if !events.is_empty() {
        let rows = events.iter().map(|event| {
            [
                format!("{:.0}", event.time),
                event.outcome.to_string(),
                event.plan.clone().unwrap_or("-".to_owned()),
                event.detail.clone(),
            ]
        });
        parts.push(table(["TIME", "OUTCOME", "PLAN", "WHY"], rows));
    }
    parts.join("\n\n")
}
