//! The table of all checks.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::{Invalid, unknown};

/// How the rest of Weir treats a check's findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckTag {
    /// A wrong setting, which one template or one rollout can bring about in many places.
    Setting,
    /// A fault that work on either end of a link can cause.
    Link,
    /// It can be why a job is slow. The others are risks, or faults of the monitoring.
    SlowsTraffic,
    /// It is reported for minutes after the last event.
    Event,
    /// Tuning is refused while it lasts, since new parameters would only hide it.
    StopsTuning,
}

macro_rules! checks {
    ($($variant:ident $name:literal [$($tag:ident),*],)*) => {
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

            pub fn has(self, tag: CheckTag) -> bool {
                match self {
                    $(Self::$variant => [$(CheckTag::$tag),*].contains(&tag),)*
                }
            }
        }
    };
}

checks! {
    PfcMismatch "pfc-mismatch" [Setting, Link, SlowsTraffic, StopsTuning],
    DscpMismatch "dscp-mismatch" [Setting, Link, SlowsTraffic, StopsTuning],
    MtuMismatch "mtu-mismatch" [Setting, Link, SlowsTraffic, StopsTuning],
    SpeedMismatch "speed-mismatch" [Link, SlowsTraffic, StopsTuning],
    FecMismatch "fec-mismatch" [Setting, Link, SlowsTraffic],
    Miswired "miswired" [Link, StopsTuning],
    GidIndex "gid-index" [Setting, SlowsTraffic],
    ConfigDrift "config-drift" [Setting],
    FirmwareDrift "firmware-drift" [Setting],
    WatchdogOff "watchdog-off" [Setting],
    DcqcnOff "dcqcn-off" [Setting, SlowsTraffic, StopsTuning],
    EcnNotInEffect "ecn-not-in-effect" [Setting, StopsTuning],
    CountersFrozen "counters-frozen" [Setting, StopsTuning],
    Unreachable "unreachable" [],
    EcnAfterPfc "ecn-after-pfc" [Setting],
    HeadroomShort "headroom-short" [Setting, StopsTuning],
    LinkDown "link-down" [Link, SlowsTraffic, StopsTuning],
    LinkFlap "link-flap" [Link, SlowsTraffic, Event, StopsTuning],
    CrcErrors "crc-errors" [Link, SlowsTraffic, Event, StopsTuning],
    FecUncorrectable "fec-uncorrectable" [Link, SlowsTraffic, Event, StopsTuning],
    Optics "optics" [Link],
    LosslessDrops "lossless-drops" [SlowsTraffic, Event, StopsTuning],
    Retransmits "retransmits" [SlowsTraffic, Event, StopsTuning],
    PcieStall "pcie-stall" [SlowsTraffic, Event, StopsTuning],
    PauseStorm "pause-storm" [SlowsTraffic, StopsTuning],
    SlowReceiver "slow-receiver" [SlowsTraffic, StopsTuning],
    Deadlock "deadlock" [SlowsTraffic, StopsTuning],
    Incast "incast" [SlowsTraffic],
    HashCollision "hash-collision" [SlowsTraffic],
    CnpPathBroken "cnp-path-broken" [SlowsTraffic, StopsTuning],
    ThroughputDrop "throughput-drop" [SlowsTraffic],
    FecForecast "fec-forecast" [],
    OpticsForecast "optics-forecast" [],
    InspectionMissed "inspection-missed" [],
    PlanUnfinished "plan-unfinished" [],
    Repair "repair" [],
    StateDamaged "state-damaged" [],
    TaskFailed "task-failed" [],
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
