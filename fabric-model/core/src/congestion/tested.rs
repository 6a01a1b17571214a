//! The values that hardware is known to have run. The data is `tested` in the NIC's profile.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::Deserialize;

use crate::{ecn::CurveBounds, knobs::Knob};

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize)]
pub struct TestedRanges {
    /// The knobs that choose a traffic class have none.
    pub knobs: BTreeMap<Knob, RangeInclusive<u32>>,
    /// For links within a site.
    pub curve: CurveBounds,
    /// By the name of the setting.
    pub sources: BTreeMap<String, String>,
}
