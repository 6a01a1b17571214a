//! The `tested` key of a NIC's profile, and the bounds that are written like it.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, str::FromStr, sync::LazyLock};

use serde::Deserialize;
use weir_model::{
    input::{Invalid, Source, unknown},
    invalid,
    knobs::Knob,
    tested::TestedRanges,
};

use crate::yaml;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<String, Entry>")]
pub struct TestedSection(pub TestedRanges);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    range: Vec<String>,
    source: String,
}

/// The ranges of the mlx5 profile that Weir ships.
pub fn built_in_ranges() -> &'static TestedRanges {
    #[derive(Deserialize)]
    struct Profile {
        tested: TestedSection,
    }
    static RANGES: LazyLock<TestedRanges> = LazyLock::new(|| {
        let text = include_str!("../../../configs/profiles/nics/mlx5.yaml");
        #[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
        let profile: Profile =
            yaml::parse(&Source::new("mlx5", text), "`tested:`").expect("a valid profile");
        profile.tested.0
    });
    &RANGES
}

impl TryFrom<BTreeMap<String, Entry>> for TestedSection {
    type Error = Invalid;

    fn try_from(entries: BTreeMap<String, Entry>) -> Result<Self, Invalid> {
        let mut tested = TestedRanges::default();
        for (name, Entry { range: ends, source }) in entries {
            match name.as_str() {
                "kmin" => tested.curve.kmin = Some(range(&name, &ends)?),
                "kmax" => tested.curve.kmax = Some(range(&name, &ends)?),
                "pmax" => tested.curve.pmax = Some(range(&name, &ends)?),
                _ => _ = tested.knobs.insert(knob_named(&name)?, range(&name, &ends)?),
            }
            tested.sources.insert(name, source);
        }
        Ok(Self(tested))
    }
}

/// Finds a knob in a list of settings in which the parts of a curve may stand too.
pub fn knob_named(name: &str) -> Result<Knob, Invalid> {
    let names = Knob::ALL.iter().map(|knob| knob.spec().name).chain(["kmin", "kmax", "pmax"]);
    name.parse().map_err(|_| unknown("setting", name, names))
}

/// Reads `[LOWEST, HIGHEST]`.
pub fn range<T: FromStr<Err: Display> + PartialOrd>(
    name: &str,
    ends: &[String],
) -> Result<RangeInclusive<T>, Invalid> {
    let parse = |end: &String| end.parse::<T>().map_err(|error| format!("{name}: {end}: {error}"));
    match ends {
        [low, high] if parse(low)? <= parse(high)? => Ok(parse(low)?..=parse(high)?),
        _ => Err(invalid!("write the bounds of {name} as [LOWEST, HIGHEST]")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_model::units::Bytes;

    #[test]
    fn every_knob_but_the_class_of_cnps_has_a_range_that_holds_its_default() {
        let tested = built_in_ranges();
        for &knob in Knob::ALL {
            let range = tested.knobs.get(&knob);
            if matches!(knob, Knob::CnpDscp | Knob::CnpPriority) {
                assert_eq!(range, None);
            } else {
                assert!(range.is_some_and(|range| range.contains(&knob.spec().default)), "{knob}");
            }
        }
        assert_eq!(tested.knobs[&Knob::IncreasePeriod], 55..=7000);
        assert_eq!(tested.curve.kmax, Some(Bytes(200_000)..=Bytes(5_000_000)));
    }
}
