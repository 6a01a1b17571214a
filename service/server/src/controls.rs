//! Approving, freezing and the audit trail. The command line and the API both come here.

use serde::{Deserialize, Serialize};
use weir_model::{reading::Timestamp, units::Nanos};
use weir_rollout::{Deed, Journal, Window};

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

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FreezeRequest {
    pub end: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Freeze {
    pub frozen: Option<Deed>,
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
) -> Result<Deed, Failure> {
    let (now, lasts) = (Timestamp::now(), request.lasts.unwrap_or(USUAL_APPROVAL));
    if !(Nanos(1)..=LONGEST_APPROVAL).contains(&lasts) {
        return Err(Failure::usage("an approval lasts more than no time, and at most 31 days"));
    }
    let from = request.from.unwrap_or(now);
    let until = from.checked_add(std::time::Duration::from(lasts)).map_err(Failure::usage)?;
    if until <= now {
        return Err(Failure::usage(format!("that approval would have ended at {until:.0}")));
    }
    Ok(config.write_policy()?.approve(
        &Journal::open(&config.state_dir)?,
        id,
        actor,
        Window { from, until },
    )?)
}

/// It needs no `write`, so that a freeze can be in place before that is granted.
pub fn freeze(config: &Config, request: FreezeRequest, actor: &str) -> Result<Freeze, Failure> {
    let FreezeRequest { end, reason } = request;
    if reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
        return Err(Failure::usage(format!("a reason has at most {MAX_REASON_BYTES} bytes")));
    }
    let journal = Journal::open(&config.state_dir)?;
    if !end {
        journal.freeze(actor, reason)?;
    } else if journal.frozen()?.is_some() {
        journal.thaw(actor, reason)?;
    }
    Ok(Freeze { frozen: journal.frozen()? })
}

pub fn trail(config: &Config) -> Result<Trail, Failure> {
    let deeds =
        Journal::open_if_there(&config.state_dir)?.map(|journal| journal.trail()).transpose()?;
    Ok(Trail { deeds: deeds.unwrap_or_default() })
}
