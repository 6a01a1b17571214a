//! A change to the fabric, decided and not yet made. Approval and progress live in the journal.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    ecn::PartialEcn,
    knobs::Knob,
    reading::{Description, Timestamp},
    vendor_knobs::VendorKnob,
};

/// Ordered waves of changes. A wave begins when the one before it has wholly succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    waves: Vec<Vec<Change>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub target: Target,
    pub setting: Setting,
    /// Absent if the device had no such setting; undoing then removes it.
    pub old: Option<Value>,
    /// Absent to remove the setting.
    pub new: Option<Value>,
    pub reason: String,
    /// Every port that a shared target reaches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reaches: Vec<String>,
    /// When the change is to be undone, if it is not meant to last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// It cannot be undone, and so runs after everything that can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub irreversible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub device: String,
    #[serde(flatten)]
    pub part: Part,
}

/// The part of a device that holds a setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Port(String),
    /// Shared by every queue that is bound to it.
    Profile(String),
}

/// Values that are valid only together are one setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// Kmin, Kmax and Pmax.
    Ecn,
    /// Whether a profile acts at all.
    Marking,
    #[serde(untagged)]
    Knob(Knob),
    #[serde(untagged)]
    Vendor(VendorKnob),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Flag(bool),
    Number(u32),
    Ecn(PartialEcn),
}

/// What `write.allow` grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Ecn,
    Dcqcn,
}

impl Plan {
    /// Leaves out empty waves, and moves what cannot be undone into a last wave of its own.
    pub fn new(mut waves: Vec<Vec<Change>>) -> Self {
        let last =
            waves.iter_mut().flat_map(|wave| wave.extract_if(.., |change| change.irreversible));
        let last = last.collect();
        waves.push(last);
        waves.retain(|wave| !wave.is_empty());
        Self { waves }
    }

    /// The start of the SHA-256 of its content, so that an id can mean no other plan.
    pub fn id(&self) -> String {
        let digest = Sha256::digest(self.to_json());
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn waves(&self) -> &[Vec<Change>] {
        &self.waves
    }

    /// In the order in which they are made.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.waves.iter().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.waves.is_empty()
    }
}

impl Setting {
    pub fn kind(self) -> ChangeKind {
        match self {
            Self::Ecn | Self::Marking => ChangeKind::Ecn,
            Self::Knob(_) | Self::Vendor(_) => ChangeKind::Dcqcn,
        }
    }
}

impl Description {
    /// A setting's value when the device was last described.
    pub fn value_of(&self, part: &Part, setting: Setting) -> Option<Value> {
        match (part, setting) {
            (Part::Profile(name), Setting::Ecn) => {
                Some(Value::Ecn(self.ecn_profiles.get(name)?.curve))
            }
            (Part::Profile(name), Setting::Marking) => {
                Some(Value::Flag(self.ecn_profiles.get(name)?.marking))
            }
            (Part::Port(name), Setting::Knob(knob)) => self.ports[self.row_of(name)?]
                .dcqcn
                .as_ref()?
                .mlx5
                .0
                .get(&knob)
                .copied()
                .map(Value::Number),
            (Part::Port(name), Setting::Vendor(knob)) => {
                self.ports[self.row_of(name)?].vendor_knobs.get(&knob).copied().map(Value::Number)
            }
            _ => None,
        }
    }
}

/// A value for people to read, absent or not.
pub fn show(value: Option<Value>) -> String {
    match value {
        None => "(not set)".to_owned(),
        Some(Value::Flag(on)) => if on { "on" } else { "off" }.to_owned(),
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::Ecn(curve)) => format!("{{{curve}}}"),
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.device, self.part)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(name) => write!(f, "{name}"),
            Self::Profile(name) => write!(f, "profile {name}"),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ecn => f.pad("ecn"),
            Self::Marking => f.pad("marking"),
            Self::Knob(knob) => knob.fmt(f),
            Self::Vendor(knob) => knob.fmt(f),
        }
    }
}

impl std::str::FromStr for ChangeKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        serde_json::from_value(name.into())
            .map_err(|_| crate::input::unknown("kind of change", name, ["ecn", "dcqcn"]))
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ecn => "ecn",
            Self::Dcqcn => "dcqcn",
        })
    }
}
