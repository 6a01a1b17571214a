//! What a tuned set of parameters rests on. It goes from `params.yaml` into the plans made of it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{input::Invalid, invalid};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// What the search was given.
    pub inputs: Vec<String>,
    pub predicted: Prediction,
    /// What the twin took for granted.
    pub assumptions: Vec<String>,
    /// Each stress run that broke a limit or was clearly worse, and by how much.
    pub broken_limits: Vec<String>,
    /// A hash of the values that were tuned.
    pub digest: String,
}

/// How the twin's measures changed. One that began at zero has no relative change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        percent
            .and_then(|percent| Self::between(100.0, 100.0 + percent))
            .ok_or_else(|| invalid!("`{text}` is not a change such as +11.2%"))
    }
}

crate::schema_as!(PercentChange, {"type": "string", "examples": ["+11.2%"]});

impl Serialize for PercentChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PercentChange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
