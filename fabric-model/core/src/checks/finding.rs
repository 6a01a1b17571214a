//! What an inspection found, as reports, alarms and repairs all see it.

use std::{collections::HashSet, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Invalid, unknown},
    reading::Silent,
    topology::PortName,
    units::Timestamp,
};

macro_rules! checks {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Check {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Check {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

checks! {
    PfcMismatch "pfc-mismatch",
    DscpMismatch "dscp-mismatch",
    MtuMismatch "mtu-mismatch",
    SpeedMismatch "speed-mismatch",
    FecMismatch "fec-mismatch",
    Miswired "miswired",
    GidIndex "gid-index",
    ConfigDrift "config-drift",
    FirmwareDrift "firmware-drift",
    WatchdogOff "watchdog-off",
    DcqcnOff "dcqcn-off",
    EcnNotInEffect "ecn-not-in-effect",
    CountersFrozen "counters-frozen",
    Unreachable "unreachable",
    EcnAfterPfc "ecn-after-pfc",
    HeadroomShort "headroom-short",
    LinkDown "link-down",
    LinkFlap "link-flap",
    CrcErrors "crc-errors",
    FecUncorrectable "fec-uncorrectable",
    Optics "optics",
    LosslessDrops "lossless-drops",
    Retransmits "retransmits",
    PcieStall "pcie-stall",
    PauseStorm "pause-storm",
    SlowReceiver "slow-receiver",
    Deadlock "deadlock",
    Incast "incast",
    HashCollision "hash-collision",
    CnpPathBroken "cnp-path-broken",
    ThroughputDrop "throughput-drop",
    FecForecast "fec-forecast",
    OpticsForecast "optics-forecast",
    InspectionMissed "inspection-missed",
    PlanUnfinished "plan-unfinished",
    Repair "repair",
    StateDamaged "state-damaged",
    TaskFailed "task-failed",
}

impl Check {
    /// A wrong setting, which one template or one rollout can bring about in many places.
    pub fn is_of_settings(self) -> bool {
        use Check::*;
        matches!(
            self,
            PfcMismatch
                | DscpMismatch
                | MtuMismatch
                | FecMismatch
                | GidIndex
                | ConfigDrift
                | FirmwareDrift
                | WatchdogOff
                | DcqcnOff
                | EcnNotInEffect
                | CountersFrozen
                | EcnAfterPfc
                | HeadroomShort
        )
    }

    /// A fault that work on either end of a link can cause.
    pub fn is_of_a_link(self) -> bool {
        use Check::*;
        matches!(
            self,
            PfcMismatch
                | DscpMismatch
                | MtuMismatch
                | SpeedMismatch
                | FecMismatch
                | Miswired
                | LinkDown
                | LinkFlap
                | CrcErrors
                | FecUncorrectable
                | Optics
        )
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}
crate::parse_by_name!(Severity, "severity");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The same for as long as the fault is. No measured value is ever part of it.
    pub key: String,
    pub check: Check,
    pub severity: Severity,
    /// The cause, and never a victim.
    pub device: String,
    pub port: Option<String>,
    pub site: Option<String>,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// When it was last seen, if it had ended by the end of what was inspected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    pub summary: String,
    pub action: String,
    #[serde(default)]
    pub evidence: Vec<String>,
    #[serde(default)]
    pub affected: Vec<PortName>,
    /// The jobs that it hit, each as `ID (NAME)`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    /// How the pauses spread from the cause. Each port comes after the one that it waits on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tree: Vec<PausedPort>,
    /// The key of the finding that this one is only a symptom of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
    /// The site whose server pages for it, or is given a moment to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_to: Option<String>,
    /// It only stands for the findings that name it as their cause, as one fault in many places.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
    /// For a forecast: when the link is expected to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expected_at: Option<Timestamp>,
    /// It has not lasted long enough to rule out an artefact of polling. It counts only if the
    /// inspection ends while it stands.
    #[serde(skip)]
    pub is_unconfirmed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PausedPort {
    #[serde(flatten)]
    pub port: PortName,
    /// A place in the tree. Absent for a port that waits on the cause itself.
    pub waits_on: Option<usize>,
    /// The share of time paused. Where only frames are counted, the most that it can be.
    pub paused: f64,
}

/// The result of all checks at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inspection {
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// Worst first.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub checked: usize,
    pub expected: usize,
    pub silent: Vec<Silent>,
}

/// A check that could say nothing of some devices, which does not make them healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    pub check: Check,
    pub why: String,
    pub devices: Vec<String>,
}

impl Finding {
    /// With the key `CHECK/DEVICE` or `CHECK/DEVICE/PORT`, and nothing yet to say.
    pub fn new(
        check: Check,
        severity: Severity,
        device: &str,
        port: Option<&str>,
        since: Timestamp,
    ) -> Self {
        Self {
            key: [check.name(), device].into_iter().chain(port).collect::<Vec<_>>().join("/"),
            check,
            severity,
            device: device.to_owned(),
            port: port.map(str::to_owned),
            site: None,
            since,
            until: None,
            summary: String::new(),
            action: String::new(),
            evidence: Vec::new(),
            affected: Vec::new(),
            jobs: Vec::new(),
            tree: Vec::new(),
            caused_by: None,
            left_to: None,
            is_group: false,
            expected_at: None,
            is_unconfirmed: false,
        }
    }
}

impl Inspection {
    /// For an inspector that keeps running, and so can wait for confirmation.
    pub fn confirmed(mut self) -> Self {
        let unconfirmed: HashSet<String> = (self.findings)
            .extract_if(.., |finding| finding.is_unconfirmed)
            .map(|finding| finding.key)
            .collect();
        self.findings.retain(|finding| {
            finding.caused_by.as_ref().is_none_or(|cause| !unconfirmed.contains(cause))
        });
        self
    }
}

impl Coverage {
    pub fn of(snapshot: &crate::reading::Snapshot) -> Self {
        Self {
            checked: snapshot.readings.len(),
            expected: snapshot.expected(),
            silent: snapshot.silent.clone(),
        }
    }
}

impl FromStr for Check {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let known = Self::ALL.iter().copied();
        known
            .clone()
            .find(|check| check.name() == name)
            .ok_or_else(|| unknown("check", name, known.map(Self::name)))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
