//! Congestion-control settings of the NICs that the twin has no model for. Weir writes the values
//! that an operator gives, and never searches or converts them.
//!
//! Names and widths follow `configfs.c` of Broadcom's own bnxt_re driver, and Huawei's reference
//! for `hccn_tool -dcqcn`.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{Invalid, unknown},
    invalid,
};

pub type VendorKnobs = BTreeMap<VendorKnob, u32>;

/// As its key in a parameters file.
pub const BROADCOM: &str = "bnxt_re";
pub const ASCEND: &str = "ascend";

macro_rules! vendor_knobs {
    ($($variant:ident $full_name:literal, $highest:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum VendorKnob {
            $(#[serde(rename = $full_name)] $variant,)*
        }

        impl VendorKnob {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// `VENDOR.NAME`, and its highest value.
            fn spec(self) -> (&'static str, u32) {
                match self {
                    $(Self::$variant => ($full_name, $highest),)*
                }
            }
        }
    };
}

vendor_knobs! {
    BroadcomWeight "bnxt_re.g", 255;
    BroadcomRoundTrip "bnxt_re.rtt", 65_535;
    BroadcomIdleTime "bnxt_re.inact_th", 65_535;
    BroadcomCnpGap "bnxt_re.min_time_bet_cnp", 65_535;
    BroadcomFirstRate "bnxt_re.init_cr", 65_535;
    BroadcomFirstTarget "bnxt_re.init_tr", 65_535;
    BroadcomFirstProbability "bnxt_re.init_cp", 65_535;
    BroadcomStep "bnxt_re.ai_rate_incr", 255;
    BroadcomCnpRatio "bnxt_re.cnp_ratio_th", 255;
    AscendRecoverySteps "ascend.f", 255;
    AscendWeight "ascend.g_shift", 15;
    AscendLeastAlpha "ascend.al", 255;
    AscendTokenPeriod "ascend.tkp", 15;
    AscendStep "ascend.ai", 65_535;
    AscendIncreasePeriod "ascend.tmp", 15;
    AscendAlphaPeriod "ascend.alp", 65_535;
}

impl VendorKnob {
    pub fn of(vendor: &str) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(move |knob| knob.vendor() == vendor)
    }

    pub fn named(vendor: &str, name: &str) -> Result<Self, Invalid> {
        let found = Self::of(vendor).find(|knob| knob.name() == name);
        found.ok_or_else(|| {
            unknown(&format!("{vendor} knob"), name, Self::of(vendor).map(Self::name))
        })
    }

    pub fn vendor(self) -> &'static str {
        self.spec().0.split_once('.').unwrap_or_default().0
    }

    /// The knob's name, as the vendor's own tools have it.
    pub fn name(self) -> &'static str {
        self.spec().0.split_once('.').unwrap_or_default().1
    }

    /// Decimal, or hexadecimal after `0x`, as Broadcom's documents give them.
    pub fn value(self, text: &str) -> Result<u32, Invalid> {
        let (text, highest) = (text.trim(), self.spec().1);
        let value = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16));
        value.ok().filter(|&value| value <= highest).ok_or_else(|| {
            invalid!("{} is `{text}`: write a whole number from 0 to {highest}", self.name())
        })
    }
}

impl fmt::Display for VendorKnob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.spec().0)
    }
}
