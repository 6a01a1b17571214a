//! `weir approve`, `weir freeze` and `weir audit`.

use clap::Args;
use weir_api::{
    Exit, Failure, Id, NoParams,
    plans::{ApprovalRequest, DEFAULT_APPROVAL, FreezeRequest},
    routes::{ApprovePlan, GetAudit, SetFreeze},
};
use weir_model::units::{Nanos, Timestamp};
use weir_rollout::AuditEntry;

use crate::{
    context::Context,
    evidence,
    output::{note, printable, table},
};

#[derive(Args)]
pub(crate) struct Approve {
    /// As `weir plan` gives it. `weir changes ID` shows what you are approving
    id: String,
    /// For how long it may be applied
    #[arg(long = "for", value_name = "DURATION", default_value_t = DEFAULT_APPROVAL)]
    lasts: Nanos,
    /// From when, such as 2026-12-26T02:00:00+01:00 [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
}

#[derive(Args)]
pub(crate) struct Freezing {
    /// Lift the freeze
    #[arg(long)]
    end: bool,
    /// For whoever is refused, and the audit trail
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) async fn approve(
    Approve { id, lasts, from }: Approve,
    context: &Context,
) -> Result<Exit, Failure> {
    let request = ApprovalRequest { from, lasts: Some(lasts) };
    let approved = context.service.call::<ApprovePlan>(Id { id: id.clone() }, request).await?;
    context.print(
        || &approved,
        || {
            format!(
                "{}Plan {id} is approved {}.\nTo carry it out: weir apply {id}",
                approved.origin.as_ref().map_or(String::new(), evidence::origin),
                detail(&approved.approval)
            )
        },
    );
    Ok(Exit::Done)
}

pub(crate) async fn freeze(
    Freezing { end, reason }: Freezing,
    context: &Context,
) -> Result<Exit, Failure> {
    let request = FreezeRequest { end, reason };
    let state = context.service.call::<SetFreeze>(NoParams {}, request).await?;
    for peer in &state.unreached {
        note("error", &peer.to_string());
    }
    context.print(
        || &state,
        || {
            let here =
                state.frozen.as_ref().map_or("Changes are not frozen.".to_owned(), describe_freeze);
            let there = if end {
                "may still be frozen: run this again once it answers"
            } else {
                "is NOT frozen, until its server hears of this one again"
            };
            state
                .unreached
                .iter()
                .fold(here, |text, peer| format!("{text}\nSite {} {there}.", peer.site))
        },
    );
    Ok(Exit::complete_if(state.unreached.is_empty()))
}

pub(crate) async fn audit(context: &Context) -> Result<Exit, Failure> {
    let trail = context.service.call::<GetAudit>(NoParams {}, ()).await?;
    let row = |entry: &AuditEntry| {
        let AuditEntry { time, actor, action, plan, .. } = entry;
        [
            format!("{time:.0}"),
            actor.clone(),
            action.to_string(),
            plan.clone().unwrap_or_default(),
            detail(entry),
        ]
    };
    context.print(
        || &trail,
        || table(["TIME", "BY", "ACTION", "PLAN", "DETAIL"], trail.entries.iter().map(row)),
    );
    Ok(Exit::Done)
}

pub(super) fn describe_freeze(AuditEntry { actor, time, reason, .. }: &AuditEntry) -> String {
    let reason = reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    let state = printable(&format!(
        "Changes are frozen, by {actor} at {time:.0}{reason}. Plans can still be rolled back."
    ));
    state + "\nTo lift it: weir freeze --end"
}

fn detail(entry: &AuditEntry) -> String {
    entry.window.map(|window| window.to_string()).or(entry.reason.clone()).unwrap_or_default()
}
