//! What the operator has decided: when an alarm opens and closes, and who hears of it.

use std::time::Duration;

use weir_model::finding::{Finding, Severity};

use crate::{Matcher, Window};

#[derive(Clone, Debug)]
pub struct Policy {
    /// This server, as receivers know it.
    pub name: String,
    pub timing: Timing,
    /// Every route that fits an alarm is followed.
    pub routes: Vec<Route>,
    pub windows: Vec<Window>,
    pub heartbeat: Option<Heartbeat>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a finding must have been seen for, unless it is critical.
    pub hold_down: Duration,
    /// How long it must have been looked for in vain.
    pub clear_after: Duration,
    /// How long the checks get, after a restart, to find again what was open before it.
    pub restart_grace: Duration,
}

#[derive(Clone, Debug)]
pub struct Route {
    /// This or worse.
    pub severity: Severity,
    pub matcher: Matcher,
    pub to: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub to: Vec<String>,
    pub every: Duration,
}

impl Policy {
    pub(crate) fn receivers_for<'a>(
        &'a self,
        finding: &'a Finding,
    ) -> impl Iterator<Item = &'a String> {
        let fits = |route: &&Route| {
            finding.severity >= route.severity && route.matcher.fits(finding, None)
        };
        self.routes.iter().filter(fits).flat_map(|route| &route.to)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            name: "weir".to_owned(),
            timing: Timing {
                hold_down: Duration::from_secs(30),
                clear_after: Duration::from_secs(30),
                restart_grace: Duration::from_secs(120),
            },
            routes: Vec::new(),
            windows: Vec::new(),
            heartbeat: None,
        }
    }
}
