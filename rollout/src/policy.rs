//! What the operator lets Weir write, and on whose word. None of it holds back an undo, but for `is_read_only`.

use std::{collections::BTreeSet, num::NonZeroUsize};

use serde::Deserialize;
use weir_model::{
    plan::{Change, ChangeKind, Plan},
    units::Timestamp,
};

use crate::{Action, AuditEntry, Bounds, Journal, JournalError, Window, WriterError};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The configuration has no `write`.
    pub is_read_only: bool,
    pub allow: Vec<ChangeKind>,
    pub bounds: Bounds,
    pub approval: Approval,
    /// The most devices in one wave.
    pub max_wave: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Approval {
    /// Whoever may apply a plan needs nobody's word.
    #[default]
    None,
    Required,
    /// By somebody other than those who made the plan.
    SecondPerson,
}

impl Policy {
    /// Why this plan could never be applied, if it could not.
    pub fn objection(&self, plan: &Plan) -> Option<String> {
        let too_wide = || {
            let devices = |wave: &Vec<Change>| {
                BTreeSet::from_iter(wave.iter().map(|change| &change.target.device)).len()
            };
            let (widest, most) = (plan.waves().iter().map(devices).max()?, self.max_wave?.get());
            (widest > most).then(|| {
                format!(
                    "a wave touches {widest} devices, and `write.max_wave` is {most}: plan again"
                )
            })
        };
        self.forbidden_kind(plan)
            .or_else(|| plan.changes().find_map(|change| self.bounds.objection(change)))
            .or_else(too_wide)
    }

    /// The approval is of this id, and so of exactly these changes from exactly these old values.
    pub fn approve(
        &self,
        journal: &Journal,
        id: &str,
        actor: &str,
        window: Window,
    ) -> Result<AuditEntry, WriterError> {
        let plan = journal.entry(id)?.plan;
        let is_own =
            self.approval == Approval::SecondPerson && journal.authors(id)?.contains(actor);
        let own = is_own.then(|| {
            format!("{actor} made plan {id}, and `write.approval` asks for a second person")
        });
        if let Some(why) = self.objection(&plan).or(own) {
            return Err(refuse(journal, id, actor, why));
        }
        let approval = AuditEntry {
            window: Some(window),
            ..AuditEntry::now(actor, Action::Approved, Some(id))
        };
        journal.note(&approval)?;
        Ok(approval)
    }

    fn forbidden_kind(&self, plan: &Plan) -> Option<String> {
        let kind = plan
            .changes()
            .map(|change| change.setting.kind())
            .find(|kind| !self.allow.contains(kind))?;
        Some(format!("the plan changes `{kind}`, which `write.allow` does not list"))
    }

    /// Why the plan is not approved for this moment, if it needs to be.
    pub fn lack_of_approval(
        &self,
        journal: &Journal,
        id: &str,
        now: Timestamp,
    ) -> Result<Option<String>, JournalError> {
        if self.approval == Approval::None {
            return Ok(None);
        }
        // The policy may have been tightened since an approval was given.
        let authors = match self.approval {
            Approval::SecondPerson => journal.authors(id)?,
            _ => BTreeSet::new(),
        };
        let approvals =
            journal.approvals(id)?.into_iter().filter(|entry| !authors.contains(&entry.actor));
        let windows: Vec<Window> = approvals.filter_map(|entry| entry.window).collect();
        if windows.iter().any(|window| (window.from..window.until).contains(&now)) {
            return Ok(None);
        }
        let who = match Vec::from_iter(authors).join(" and ") {
            none if none.is_empty() => none,
            names => format!(", by somebody other than {names}"),
        };
        Ok(Some(match windows.last() {
            Some(window) => format!(
                "plan {id} is approved only {window}: wait, or run `weir approve {id}` again"
            ),
            None => format!("plan {id} is not approved: it needs `weir approve {id}`{who}"),
        }))
    }
}

pub(crate) fn freeze_in_force(journal: &Journal) -> Result<Option<String>, JournalError> {
    Ok(journal.frozen()?.map(|AuditEntry { actor, time, reason, .. }| {
        let reason = reason.map_or(String::new(), |reason| format!(" ({reason})"));
        format!("{actor} froze all changes at {time:.0}{reason}: `weir freeze --end` lifts that")
    }))
}

/// A refusal stands whether or not it can be put on record.
pub(crate) fn refuse(journal: &Journal, id: &str, actor: &str, why: String) -> WriterError {
    let _ = journal.note(&AuditEntry {
        reason: Some(why.clone()),
        ..AuditEntry::now(actor, Action::Refused, Some(id))
    });
    WriterError::Refused(why)
}
