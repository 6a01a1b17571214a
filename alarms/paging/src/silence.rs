//! Silences and maintenance windows: times in which some alarms page nobody.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Check, Finding},
    hostlist::compress,
    topology::PortName,
    units::Timestamp,
};

use crate::{Acknowledgement, Alarm, Recurrence, text::after};

/// All that is given must fit, and nothing given fits everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Matcher {
    pub keys: BTreeSet<String>,
    pub checks: BTreeSet<Check>,
    pub sites: BTreeSet<String>,
    pub devices: BTreeSet<String>,
    pub ports: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    pub id: u32,
    #[serde(flatten)]
    pub matcher: Matcher,
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    pub by: String,
    pub reason: Option<String>,
}

/// A silence that comes round again and again.
#[derive(Clone, Debug)]
pub struct Window {
    pub name: String,
    pub matcher: Matcher,
    pub starts: Recurrence,
    pub lasts: Duration,
}

/// What operators have said of the alarms.
#[derive(Clone, Debug, Default)]
pub struct Orders {
    pub silences: Vec<Silence>,
    /// By key.
    pub acknowledgements: HashMap<String, Acknowledgement>,
}

impl Matcher {
    /// A fault of a link fits by either end, if `far_end` is given.
    pub(crate) fn fits(&self, finding: &Finding, far_end: Option<&PortName>) -> bool {
        let allows = |wanted: &BTreeSet<String>, given: Option<&String>| {
            wanted.is_empty() || given.is_some_and(|given| wanted.contains(given))
        };
        let is_at = |device, port| allows(&self.devices, Some(device)) && allows(&self.ports, port);
        allows(&self.keys, Some(&finding.key))
            && (self.checks.is_empty() || self.checks.contains(&finding.check))
            && allows(&self.sites, finding.site.as_ref())
            && (is_at(&finding.device, finding.port.as_ref())
                || far_end.is_some_and(|far| is_at(&far.device, Some(&far.port))))
    }
}

impl Orders {
    /// One that was given for an earlier opening, or a milder state, does not count.
    pub fn acknowledgement_of(&self, alarm: &Alarm) -> Option<&Acknowledgement> {
        let given = self.acknowledgements.get(&alarm.finding.key)?;
        (given.time >= alarm.opened && given.severity >= alarm.finding.severity).then_some(given)
    }
}

impl Window {
    /// Returns `None` unless it is open.
    pub(crate) fn closes(&self, now: Timestamp) -> Option<Timestamp> {
        Some(after(self.starts.latest(now)?, self.lasts)).filter(|&end| now < end)
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |words: &BTreeSet<String>| Vec::from_iter(words.iter().cloned()).join(",");
        let parts = [
            ("key", list(&self.keys)),
            ("check", Vec::from_iter(self.checks.iter().map(|check| check.name())).join(",")),
            ("site", list(&self.sites)),
            ("devices", compress(&Vec::from_iter(&self.devices))),
            ("port", list(&self.ports)),
        ];
        let given = parts.iter().filter(|(_, values)| !values.is_empty());
        let given: Vec<String> = given.map(|(name, values)| format!("{name} {values}")).collect();
        f.pad(&if given.is_empty() { "everything".to_owned() } else { given.join(", ") })
    }
}
