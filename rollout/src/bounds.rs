//! The lowest and highest value that the operator lets Weir write to each setting.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive};

use weir_formats::tested::{knob_named, range};
use weir_model::{
    ecn::CurveBounds,
    input::Invalid,
    knobs::Knob,
    plan::{Change, Setting, Value},
    tested::TestedRanges,
    vendor_knobs::VendorKnob,
};

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub knobs: BTreeMap<Knob, RangeInclusive<u32>>,
    pub curve: CurveBounds,
    pub(crate) vendor_knobs: BTreeMap<VendorKnob, RangeInclusive<u32>>,
}

impl Bounds {
    /// `name` is as in a parameters file, and the ends are written as there.
    pub fn add(&mut self, name: &str, ends: &[String]) -> Result<(), Invalid> {
        match name {
            "kmin" => self.curve.kmin = Some(range(name, ends)?),
            "kmax" => self.curve.kmax = Some(range(name, ends)?),
            "pmax" => self.curve.pmax = Some(range(name, ends)?),
            _ if let Some((vendor, knob)) = name.split_once('.') => {
                self.vendor_knobs.insert(VendorKnob::named(vendor, knob)?, range(name, ends)?);
            }
            _ => _ = self.knobs.insert(knob_named(name)?, range(name, ends)?),
        }
        Ok(())
    }

    /// These bounds, with the tested range of each setting that has no bound.
    pub fn or_tested(&self, tested: &TestedRanges) -> Self {
        let (own, mut all) = (self.clone(), self.clone());
        all.knobs = tested.knobs.clone().into_iter().chain(own.knobs).collect();
        all.curve = CurveBounds {
            kmin: own.curve.kmin.or(tested.curve.kmin.clone()),
            kmax: own.curve.kmax.or(tested.curve.kmax.clone()),
            pmax: own.curve.pmax.or(tested.curve.pmax.clone()),
        };
        all
    }

    /// A part of a curve that the change leaves as it is may be anywhere.
    pub(crate) fn objection(&self, change: &Change) -> Option<String> {
        let why = match (change.setting, change.old, change.new) {
            (Setting::Knob(knob), _, Some(Value::Number(new))) => {
                outside(knob.spec().name, None, Some(new), self.knobs.get(&knob))
            }
            (Setting::Vendor(knob), _, Some(Value::Number(new))) => {
                outside(knob.name(), None, Some(new), self.vendor_knobs.get(&knob))
            }
            (_, old, Some(Value::Ecn(new))) => {
                let old = if let Some(Value::Ecn(old)) = old { old } else { Default::default() };
                outside("kmin", old.kmin, new.kmin, self.curve.kmin.as_ref())
                    .or_else(|| outside("kmax", old.kmax, new.kmax, self.curve.kmax.as_ref()))
                    .or_else(|| outside("pmax", old.pmax, new.pmax, self.curve.pmax.as_ref()))
            }
            (Setting::Marking, _, Some(Value::Flag(false))) => {
                let is_bounded = self.curve != CurveBounds::default();
                is_bounded
                    .then(|| "marking would be off, and `write.bounds` bounds its curve".to_owned())
            }
            _ => None,
        };
        why.map(|why| format!("on {}, {why}", change.target))
    }
}

fn outside<T: Display + PartialOrd>(
    name: &str,
    old: Option<T>,
    new: Option<T>,
    range: Option<&RangeInclusive<T>>,
) -> Option<String> {
    let (range, new) =
        range.zip(new).filter(|(range, new)| !range.contains(new) && Some(new) != old.as_ref())?;
    Some(format!(
        "{name} would be {new}, and `write.bounds` allows {} to {}",
        range.start(),
        range.end()
    ))
}
