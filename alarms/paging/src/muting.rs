//! Why an open alarm pages nobody.

use weir_model::{finding::Finding, units::Timestamp};

use crate::{Matcher, Orders, Policy, view::View};

pub(crate) struct Muting<'a> {
    view: &'a View<'a>,
    /// The silences and windows that are in force, each with what to call it.
    in_force: Vec<(&'a Matcher, String)>,
}

impl<'a> Muting<'a> {
    pub(crate) fn new(
        view: &'a View<'a>,
        policy: &'a Policy,
        orders: &'a Orders,
        now: Timestamp,
    ) -> Self {
        let silences =
            orders.silences.iter().filter(|given| (given.from..given.until).contains(&now));
        let silences = silences.map(|silence| {
            (&silence.matcher, format!("silence {} until {:.0}", silence.id, silence.until))
        });
        let windows = policy.windows.iter().filter_map(|window| {
            let why = format!("maintenance {} until {:.0}", window.name, window.closes(now)?);
            Some((&window.matcher, why))
        });
        Self { view, in_force: silences.chain(windows).collect() }
    }

    pub(crate) fn reason(&self, finding: &Finding) -> Option<String> {
        let symptom = finding.caused_by.as_ref().map(|root| format!("a symptom of {root}"));
        let left =
            || finding.left_to.as_ref().map(|site| format!("left to the server of site {site}"));
        symptom.or_else(left).or_else(|| self.own_reason(finding)).or_else(|| {
            // A rack that is switched off for maintenance looks like an outage.
            let lost = self.view.parts_of_outage(&finding.key).map(|part| self.own_reason(&part));
            let members = self.view.members_of(finding).map(|member| self.own_reason(member));
            lost.chain(members).collect::<Option<Vec<String>>>()?.into_iter().min()
        })
    }

    /// Whether somebody has silenced this one alarm, as it was then.
    pub(crate) fn is_silenced_by_key(&self, key: &str) -> bool {
        self.in_force.iter().any(|(matcher, _)| matcher.keys.contains(key))
    }

    pub(crate) fn own_reason(&self, finding: &Finding) -> Option<String> {
        let far_end = self.view.far_end(finding);
        self.view.excuse(finding).or_else(|| {
            let fitting =
                self.in_force.iter().find(|(only, _)| only.fits(finding, far_end.as_ref()));
            fitting.map(|(_, why)| why.clone())
        })
    }
}
