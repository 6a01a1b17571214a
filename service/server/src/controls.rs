//! Approving, freezing and the audit trail. The command line and the API both come here.

use serde::{Deserialize, Serialize};
use weir_model::{fleet::Unreached, reading::Timestamp, units::Nanos};
use weir_rollout::{Action, Deed, Journal, PlanOrigin, Window};

use crate::{Config, Failure};

pub const USUAL_APPROVAL: Nanos = Nanos::seconds(4 * 3600);
const LONGEST_APPROVAL: Nanos = Nanos::seconds(31 * 86_400);
const MAX_REASON_BYTES: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRequest {
    pub from: Option<Timestamp>,
    #[serde(rename = "for_ns")]
    pub lasts: Option<Nanos>,
}

#[derive(Serialize, Deserialize)]
pub struct Approved {
    #[serde(flatten)]
    pub approval: Deed,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FreezeRequest {
    pub end: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Freeze {
    pub frozen: Option<Deed>,
    /// The servers of other sites that were not told.
    #[serde(default)]
    pub unreached: Vec<Unreached>,
}

#[derive(Serialize, Deserialize)]
pub struct Trail {
    /// Oldest first.
    pub deeds: Vec<Deed>,
}

pub fn approve(
    config: &Config,
    id: &str,
    request: &ApprovalRequest,
    actor: &str,
) -> Result<Approved, Failure> {
    let (now, lasts) = (Timestamp::now(), request.lasts.unwrap_or(USUAL_APPROVAL));
    if !(Nanos(1)..=LONGEST_APPROVAL).contains(&lasts) {
        return Err(Failure::usage("an approval lasts more than no time, and at most 31 days"));
    }
    let from = request.from.unwrap_or(now);
    let until = from.checked_add(std::time::Duration::from(lasts)).map_err(Failure::usage)?;
    if until <= now {
        return Err(Failure::usage(format!("that approval would have ended at {until:.0}")));
    }
    let (policy, journal) = (config.write_policy()?, Journal::open(&config.state_dir)?);
    let origin = journal.origin(id)?;
    Ok(Approved { approval: policy.approve(&journal, id, actor, Window { from, until })?, origin })
}

/// It needs no `write`, so that a freeze can be in place before that is granted.
pub async fn freeze(
    config: &Config,
    request: FreezeRequest,
    actor: &str,
) -> Result<Freeze, Failure> {
    let action = if request.end { Action::Thawed } else { Action::Frozen };
    let order = Deed { reason: request.reason, ..Deed::now(actor, action, None) };
    let frozen = obey(config, &order)?;
    Ok(Freeze { frozen, unreached: config.peers().pass_on(&order).await })
}

/// A freeze or a thaw, from this site or another. It gives the freeze that is then in force.
pub(crate) fn obey(config: &Config, order: &Deed) -> Result<Option<Deed>, Failure> {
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

/// A freeze that this site missed, unless it has had a later order. Nothing but a person thaws a site.
pub(crate) fn catch_up(config: &Config, freeze: &Deed) -> Result<bool, Failure> {
    let last = Journal::open(&config.state_dir)?.last_frozen_or_thawed()?;
    let is_missed = freeze.action == Action::Frozen && last < Some(freeze.time);
    Ok(is_missed && obey(config, freeze)?.is_some())
}

pub fn trail(config: &Config) -> Result<Trail, Failure> {
    let deeds =
        Journal::open_if_there(&config.state_dir)?.map(|journal| journal.trail()).transpose()?;
    Ok(Trail { deeds: deeds.unwrap_or_default() })
}
