//! The DCQCN settings of an NVIDIA mlx5 NIC, under the vendor's names and in its units.
//!
//! Defaults and ranges follow NVIDIA's "DCQCN CC Parameters" (DOCA) and mlxconfig's help text.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Invalid, unknown},
    invalid,
    units::BitRate,
};

/// What is documented of one knob.
pub struct Spec {
    pub name: &'static str,
    pub unit: &'static str,
    pub default: u32,
    pub range: RangeInclusive<u32>,
    pub meaning: &'static str,
}

/// Rates are documented as going up to line rate; no line is faster than this, in Mb/s.
const ANY_LINE_RATE: u32 = 1_600_000;
/// Firmware stores times, and on most cards rates, in 17 bits.
const STORED_MAX: u32 = 131_071;
const MBPS: &str = "Mb/s";

macro_rules! knobs {
    ($($variant:ident $name:literal, $unit:expr, $default:literal, $range:expr, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Knob {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
        }

        impl Knob {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn spec(self) -> Spec {
                match self {
                    $(Self::$variant => Spec {
                        name: $name, unit: $unit, default: $default, range: $range, meaning: $meaning,
                    },)*
                }
            }
        }
    };
}

knobs! {
    AlphaWeight "dce_tcp_g", "/1024", 1019, 0..=1023, "Weight of the old alpha in each update";
    AlphaPeriod "dce_tcp_rtt", "us", 1, 1..=STORED_MAX, "Time between updates of alpha";
    InitialAlpha "initial_alpha_value", "/1024", 1023, 1..=1023, "Alpha at a flow's first CNP";
    FirstCnpRate "rate_to_set_on_first_cnp", MBPS, 0, 0..=ANY_LINE_RATE, "Rate after the first CNP; 0 keeps the rate";
    CutDivisor "rpg_gd", "log2", 11, 10..=11, "Divisor of alpha in a cut; 10 cuts twice as hard";
    LeastKept "rpg_min_dec_fac", "%", 50, 0..=100, "Least share of the rate that one cut keeps";
    MinRate "rpg_min_rate", MBPS, 1, 1..=ANY_LINE_RATE, "Lowest rate";
    CutPeriod "rate_reduce_monitor_period", "us", 4, 1..=STORED_MAX, "Least time between cuts";
    ClampTarget "clamp_tgt_rate", "flag", 0, 0..=1, "Every cut sets the target to the current rate";
    ClampAfterTimer "clamp_tgt_rate_after_time_inc", "flag", 1, 0..=1, "So does the first cut after a timed increase";
    IncreasePeriod "rpg_time_reset", "us", 300, 1..=STORED_MAX, "Time between increases";
    IncreaseBytes "rpg_byte_reset", "64 B", 32767, 0..=32_767, "Data sent between increases; 0 for none";
    RecoverySteps "rpg_threshold", "steps", 1, 1..=31, "Increases before the target starts to rise";
    AdditiveStep "rpg_ai_rate", MBPS, 5, 1..=ANY_LINE_RATE, "Additive step of the target";
    HyperStep "rpg_hai_rate", MBPS, 50, 1..=ANY_LINE_RATE, "Hyper step of the target";
    ReleaseRate "rpg_max_rate", MBPS, 0, 0..=ANY_LINE_RATE, "Rate at which the limiter lets go; 0 is line rate";
    CnpGap "min_time_between_cnps", "us", 4, 0..=4095, "Least time between CNPs, at the receiver";
    CnpDscp "cnp_dscp", "DSCP", 48, 0..=63, "DSCP of CNPs";
    CnpPriority "cnp_802p_prio", "priority", 6, 0..=7, "Priority in which the NIC sends CNPs";
}

impl Knob {
    /// The values that a card with this line rate is sure to hold.
    pub fn range_on(self, line_rate: Option<BitRate>) -> RangeInclusive<u32> {
        let Spec { unit, range, .. } = self.spec();
        if unit != MBPS {
            return range;
        }
        let stored = if self == Self::ReleaseRate { ANY_LINE_RATE } else { STORED_MAX };
        // A step that is longer than the line is fast only reaches line rate sooner.
        let is_step = matches!(self, Self::AdditiveStep | Self::HyperStep);
        let line =
            line_rate.filter(|_| !is_step).map_or(u64::MAX, |rate| rate.0 / BitRate::mbps(1).0);
        *range.start()..=line.min(stored.into()) as u32
    }

    pub fn check(self, value: u32, range: &RangeInclusive<u32>) -> Result<(), Invalid> {
        if range.contains(&value) {
            return Ok(());
        }
        let (low, high, unit) = (range.start(), range.end(), self.spec().unit);
        Err(invalid!("{self} is {value}: it must be from {low} to {high} ({unit})"))
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.spec().name)
    }
}

impl FromStr for Knob {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let names = Self::ALL.iter().map(|knob| knob.spec().name);
        let found = Self::ALL.iter().find(|knob| knob.spec().name == name);
        found.copied().ok_or_else(|| unknown("mlx5 knob", name, names))
    }
}

/// Values for some of the knobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Knobs(pub BTreeMap<Knob, u32>);

impl Knobs {
    /// The value given, or else the firmware's default.
    pub fn or_default(&self, knob: Knob) -> u32 {
        self.0.get(&knob).copied().unwrap_or(knob.spec().default)
    }
}

impl<const N: usize> From<[(Knob, u32); N]> for Knobs {
    fn from(values: [(Knob, u32); N]) -> Self {
        Self(values.into())
    }
}
