//! What a command must keep to, whether the configuration is here or on a server.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};
use weir_inspection::report::Waivers;
use weir_model::{ecn::CurveBounds, knobs::Knob, tested::TestedRanges};

use crate::Config;

#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub waivers: Waivers,
    /// `write.bounds`.
    pub knob_bounds: BTreeMap<Knob, RangeInclusive<u32>>,
    pub curve_bounds: CurveBounds,
    tested_knobs: BTreeMap<Knob, RangeInclusive<u32>>,
    tested_curve: CurveBounds,
    tested_sources: BTreeMap<String, String>,
}

impl Rules {
    pub fn new(config: &Config, waivers: Waivers) -> Self {
        let bounds = config.policy.as_ref().map(|policy| policy.bounds.clone()).unwrap_or_default();
        let TestedRanges { knobs, curve, sources } = config.profiles.local.tested_ranges().clone();
        Self {
            waivers,
            knob_bounds: bounds.knobs,
            curve_bounds: bounds.curve,
            tested_knobs: knobs,
            tested_curve: curve,
            tested_sources: sources,
        }
    }

    pub fn tested(&self) -> TestedRanges {
        TestedRanges {
            knobs: self.tested_knobs.clone(),
            curve: self.tested_curve.clone(),
            sources: self.tested_sources.clone(),
        }
    }
}
