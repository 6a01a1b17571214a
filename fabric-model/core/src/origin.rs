//! What a tuned set of parameters rests on. It goes from `params.yaml` into the plans made of it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::yaml::{self, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// What the search was given.
    pub inputs: Vec<String>,
    pub predicted: Prediction,
    /// What the twin took for granted.
    pub assumptions: Vec<String>,
    /// Each stress run that broke a limit, and by how much.
    pub broken_limits: Vec<String>,
    /// [`Params::digest`](crate::params::Params::digest) of the values that were tuned.
    pub digest: String,
}

/// How the twin's measures changed. One that began at zero has no relative change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prediction {
    pub throughput: Option<PercentChange>,
    pub step_time: Option<PercentChange>,
    pub paused: Option<PercentChange>,
    pub marks: Option<PercentChange>,
    pub drops: Option<PercentChange>,
}

/// Such as `+11.2%`, in tenths of a percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PercentChange(i64);

impl Origin {
    /// The `origin` key of a parameters file.
    pub(crate) fn to_yaml(&self) -> String {
        let list = |key: &str, items: &[String]| {
            let items: String =
                items.iter().map(|item| format!("\n    - {}", yaml::scalar(item))).collect();
            format!("  {key}:{}\n", if items.is_empty() { " []" } else { &items })
        };
        let predicted: Vec<_> =
            self.predicted.measures().map(|(name, change)| format!("{name}: {change}")).collect();
        format!(
            "origin:\n{}  predicted: {{{}}}\n{}{}  digest: \"{}\"\n",
            list("inputs", &self.inputs),
            predicted.join(", "),
            list("assumptions", &self.assumptions),
            list("broken_limits", &self.broken_limits),
            self.digest,
        )
    }
}

impl Prediction {
    /// Those that are known, by their keys.
    pub fn measures(&self) -> impl Iterator<Item = (&'static str, PercentChange)> {
        let all = [
            ("throughput", self.throughput),
            ("step_time", self.step_time),
            ("paused", self.paused),
            ("marks", self.marks),
            ("drops", self.drops),
        ];
        all.into_iter().filter_map(|(name, change)| Some((name, change?)))
    }
}

impl PercentChange {
    pub fn between(before: f64, after: f64) -> Option<Self> {
        let change = if before == after { 0.0 } else { after / before - 1.0 };
        change.is_finite().then(|| Self((1000.0 * change).round() as i64))
    }

    pub fn as_fraction(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl fmt::Display for PercentChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:+.1}%", self.0 as f64 / 10.0))
    }
}

impl FromStr for PercentChange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        percent
            .and_then(|percent| Self::between(100.0, 100.0 + percent))
            .ok_or_else(|| format!("`{text}` is not a change such as +11.2%"))
    }
}

impl Serialize for PercentChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PercentChange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|change| change.0)
    }
}
