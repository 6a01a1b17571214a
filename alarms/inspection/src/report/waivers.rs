//! Findings that someone has accepted, for a reason and until a date.

use std::{collections::BTreeSet, str::FromStr};

use jiff::{civil::Date, tz::Offset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_formats::yaml::{self, Located, Text, Version};
use weir_model::{
    finding::{Check, Finding},
    hostlist::Hostlist,
    input::{InputError, Invalid, Source},
    invalid,
    units::Timestamp,
};

use super::{Report, fold_names};

const MAX_WAIVERS: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waivers(Vec<(Subject, Waiver)>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiver {
    /// A key, or such as `firmware-drift on gpu[001-008]`.
    pub covers: String,
    pub reason: String,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaiverUse {
    #[serde(flatten)]
    pub waiver: Waiver,
    pub expired: bool,
    /// How many of the report's findings it fits, expired or not.
    pub findings: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Key(String),
    /// On these devices, or on all.
    Check(Check, Option<BTreeSet<String>>),
}

/// A waived finding is shown, and neither it nor its symptoms page or count towards the exit status. An expired waiver
/// stays in the report, marked so.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    #[schemars(skip)]
    _version: Version,
    /// At most 10,000.
    waivers: Vec<Located<Written>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Written {
    /// One finding, such as `crc-errors/leaf01/Ethernet0`.
    key: Option<String>,
    /// In place of `key`: every finding of this check.
    check: Option<Text<Check>>,
    /// With `check`: a hostlist. Default: every device.
    #[serde(default, deserialize_with = "given")]
    #[schemars(with = "String")]
    devices: Option<Text<Hostlist>>,
    /// Required.
    reason: String,
    /// Required: a date, to the end of that day in UTC, or RFC 3339. It is judged at the end of the time inspected, so
    /// a recording gives the same result on any day.
    expires: Text<Expiry>,
}

struct Expiry(Timestamp);

impl Waivers {
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let file: File = yaml::parse(source, "a list under `waivers:`")?;
        if let Some(extra) = file.waivers.get(MAX_WAIVERS) {
            let why = format!("that is over {MAX_WAIVERS} waivers: use `check` and `devices`");
            return Err(source.error(extra.line, why));
        }
        let waivers = file
            .waivers
            .into_iter()
            .map(|Located { line, value }| value.settle().map_err(|why| source.error(line, why)));
        waivers.collect::<Result<_, _>>().map(Self)
    }

    /// The waiver that covers each finding at that time. A group is covered if all its members are.
    pub fn covering<'a>(
        &self,
        findings: impl Iterator<Item = &'a Finding> + Clone,
        time: Timestamp,
    ) -> Vec<Option<&Waiver>> {
        let own = |finding: &Finding| {
            let mut in_force = self.0.iter().filter(|(_, waiver)| time < waiver.expires);
            in_force.find(|(subject, _)| subject.fits(finding)).map(|(_, waiver)| waiver)
        };
        let by_members = |group: &Finding| {
            let members =
                findings.clone().filter(|member| member.caused_by.as_ref() == Some(&group.key));
            members.map(own).collect::<Option<Vec<_>>>()?.pop()
        };
        findings
            .clone()
            .map(|finding| {
                own(finding).or_else(|| finding.is_group.then(|| by_members(finding))?)
            })
            .collect()
    }
}

impl Report {
    /// Applies the waivers that stand at the end of the period. A cause's waiver covers its symptoms.
    pub fn waive(&mut self, waivers: &Waivers) {
        let own = waivers.covering(self.findings.iter().map(|entry| &entry.finding), self.until);
        for (place, root) in self.roots().into_iter().enumerate() {
            self.findings[place].waiver = own[place].or(own[root]).cloned();
        }
        let uses = waivers.0.iter().map(|(subject, waiver)| WaiverUse {
            waiver: waiver.clone(),
            expired: waiver.expires <= self.until,
            findings: self.findings.iter().filter(|entry| subject.fits(&entry.finding)).count(),
        });
        self.waivers = uses.collect();
    }
}

impl Subject {
    fn fits(&self, finding: &Finding) -> bool {
        match self {
            Self::Key(key) => *key == finding.key,
            Self::Check(check, devices) => {
                *check == finding.check
                    && devices.as_ref().is_none_or(|devices| devices.contains(&finding.device))
            }
        }
    }
}

impl Written {
    fn settle(self) -> Result<(Subject, Waiver), String> {
        if self.reason.trim().is_empty() {
            return Err("the `reason` is empty: say why this is accepted".to_owned());
        }
        let (subject, covers) = match (self.key, self.check, self.devices) {
            (Some(key), None, None) => {
                let check = key.split('/').next().unwrap_or_default();
                check
                    .parse::<Check>()
                    .map_err(|why| format!("a key begins with a check: {why}"))?;
                (Subject::Key(key.clone()), key)
            }
            (None, Some(Text(check)), None) => {
                (Subject::Check(check, None), format!("{check} on every device"))
            }
            (None, Some(Text(check)), Some(Text(Hostlist(names)))) => {
                let covers = format!("{check} on {}", fold_names(&names));
                (Subject::Check(check, Some(names.into_iter().collect())), covers)
            }
            _ => return Err("give either `key`, or `check` and perhaps `devices`".to_owned()),
        };
        Ok((subject, Waiver { covers, reason: self.reason, expires: self.expires.0.0 }))
    }
}

impl FromStr for Expiry {
    type Err = Invalid;

    /// A date lasts to its end, in UTC.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let end_of_day = || {
            let date = Date::strptime("%Y-%m-%d", text).ok()?;
            Offset::UTC.to_timestamp(date.at(23, 59, 59, 0)).ok()
        };
        text.parse().ok().or_else(end_of_day).map(Self).ok_or_else(|| {
            invalid!("`{text:.60}` is not a date: write 2027-01-31 or 2027-01-31T18:00:00Z")
        })
    }
}

fn given<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// The file's keys, for the reference.
pub fn waivers_schema() -> schemars::Schema {
    schemars::schema_for!(File)
}
