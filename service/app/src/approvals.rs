//! Approving, freezing and the audit trail.

use weir_api::{
    Failure,
    plans::{ApprovalRequest, Approved, AuditTrail, DEFAULT_APPROVAL, Freeze, FreezeRequest},
};
use weir_config::Config;
use weir_model::units::{Nanos, Timestamp};
use weir_rollout::{Action, AuditEntry, Journal, Window};

use crate::fleet;

const MAX_APPROVAL: Nanos = Nanos::seconds(31 * 86_400);
const MAX_REASON_BYTES: usize = 1000;

pub(crate) fn approve(
    config: &Config,
    id: &str,
    request: &ApprovalRequest,
    actor: &str,
) -> Result<Approved, Failure> {
    let (now, lasts) = (Timestamp::now(), request.lasts.unwrap_or(DEFAULT_APPROVAL));
    if !(Nanos(1)..=MAX_APPROVAL).contains(&lasts) {
        return Err(Failure::usage("an approval lasts more than no time, and at most 31 days"));
    }
    let from = request.from.unwrap_or(now);
    let until = from.checked_add(std::time::Duration::from(lasts)).map_err(Failure::usage)?;
    if until <= now {
        return Err(Failure::usage(format!("that approval would have ended at {until:.0}")));
    }
    let (policy, journal) = (fleet::write_policy(config)?, Journal::open(&config.state_dir)?);
    let origin = journal.origin(id)?;
    Ok(Approved { approval: policy.approve(&journal, id, actor, Window { from, until })?, origin })
}

/// It needs no `write`, so that a freeze can be in place before that is granted.
pub(crate) async fn freeze(
    config: &Config,
    request: FreezeRequest,
    actor: &str,
) -> Result<Freeze, Failure> {
    let action = if request.end { Action::Thawed } else { Action::Frozen };
    let order = AuditEntry { reason: request.reason, ..AuditEntry::now(actor, action, None) };
    let frozen = record_freeze(config, &order)?;
    Ok(Freeze { frozen, unreached: fleet::peers(config).pass_on(&order).await })
}

/// Records a freeze or a thaw, from this site or another. It gives the freeze that is then in force.
pub(crate) fn record_freeze(
    config: &Config,
    order: &AuditEntry,
) -> Result<Option<AuditEntry>, Failure> {
    if order.reason.iter().chain([&order.actor]).any(|text| text.len() > MAX_REASON_BYTES) {
        return Err(Failure::usage(format!(
            "a reason or a name has at most {MAX_REASON_BYTES} bytes"
        )));
    }
    let journal = Journal::open(&config.state_dir)?;
    let is_news = match (order.action, order.plan.is_none() && order.window.is_none()) {
        (Action::Frozen, true) => journal.frozen()?.as_ref() != Some(order),
        (Action::Thawed, true) => journal.frozen()?.is_some(),
        _ => return Err(Failure::usage("this is neither a freeze nor a thaw")),
    };
    if is_news {
        journal.freeze_or_thaw(order)?;
    }
    Ok(journal.frozen()?)
}

/// Records a freeze that this site missed, unless it has had a later order. Nothing but a person thaws a site.
pub fn catch_up(config: &Config, freeze: &AuditEntry) -> Result<bool, Failure> {
    let last = Journal::open(&config.state_dir)?.last_frozen_or_thawed()?;
    let is_missed = freeze.action == Action::Frozen && last < Some(freeze.time);
    Ok(is_missed && record_freeze(config, freeze)?.is_some())
}

/// Puts in the audit trail something that is done and changes no device. A damaged journal must not make that fail.
pub fn record(config: &Config, actor: &str, action: Action, detail: String) {
    let entry = AuditEntry { reason: Some(detail), ..AuditEntry::now(actor, action, None) };
    if let Err(error) = Journal::open(&config.state_dir).and_then(|journal| journal.note(&entry)) {
        tracing::warn!("this is not in the audit trail: {error}");
    }
}

pub(crate) fn audit_trail(config: &Config) -> Result<AuditTrail, Failure> {
    let entries =
        Journal::open_if_there(&config.state_dir)?.map(|journal| journal.trail()).transpose()?;
    Ok(AuditTrail { entries: entries.unwrap_or_default() })
}
