//! Refuses a plan that would write a value outside its allowed range, or a threshold above a buffer.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive};

use weir_model::{
    ecn::PartialEcn,
    knobs::Knob,
    plan::{Change, Plan, Setting, Value},
    reading::Snapshot,
    tested::TestedRanges,
    topology::Topology,
    units::Bytes,
};

use crate::{Bounds, PlanError};

/// The operator's bound for a setting replaces its tested range.
pub struct AllowedRanges<'a> {
    pub bounds: &'a Bounds,
    pub tested: &'a TestedRanges,
    /// Tells the switches' buffers, and which links are long.
    pub topology: Option<&'a Topology>,
    /// Tells the buffers that the switches show.
    pub snapshot: &'a Snapshot,
}

/// The first violation of each setting, and the range that would allow all of them.
struct Violations<T>(BTreeMap<String, (String, RangeInclusive<T>)>);

/// What a setting is held to.
enum Limit<T> {
    Bound(RangeInclusive<T>),
    Tested(RangeInclusive<T>),
    /// It is written only if `write.bounds` names it, for this reason.
    MustBeNamed(&'static str),
}

impl AllowedRanges<'_> {
    /// What a change leaves as it is may be anywhere. Gives warnings of what could not be checked.
    pub fn check(&self, plan: &Plan) -> Result<Vec<String>, PlanError> {
        let (mut numbers, mut thresholds, mut probabilities) =
            (Violations::new(), Violations::new(), Violations::new());
        let mut warnings = Vec::new();
        for change in plan.changes() {
            match (change.setting, change.new) {
                (Setting::Knob(knob), Some(Value::Number(new))) => {
                    numbers.check(change, knob, new, self.of_knob(knob))
                }
                (Setting::Vendor(knob), Some(Value::Number(new))) => {
                    match self.bounds.vendor_knobs.get(&knob) {
                        Some(bound) => {
                            numbers.check(change, knob, new, Limit::Bound(bound.clone()))
                        }
                        None => warnings.push(format!(
                            "{knob} has no tested range, and `write.bounds` gives it none"
                        )),
                    }
                }
                (_, Some(Value::Ecn(new))) => {
                    let old = match change.old {
                        Some(Value::Ecn(old)) => old,
                        _ => PartialEcn::default(),
                    };
                    let (bounds, tested) = (&self.bounds.curve, &self.tested.curve);
                    for (name, old, new, bound, tested) in [
                        ("kmin", old.kmin, new.kmin, &bounds.kmin, &tested.kmin),
                        ("kmax", old.kmax, new.kmax, &bounds.kmax, &tested.kmax),
                    ] {
                        let Some(new) = new.filter(|_| new != old) else { continue };
                        let limit = self.of_threshold(change, name, new, [bound, tested])?;
                        thresholds.check(change, name, new, limit);
                    }
                    if let Some(new) = new.pmax.filter(|_| new.pmax != old.pmax) {
                        let limit = Limit::of(bounds.pmax.as_ref(), tested.pmax.as_ref());
                        probabilities.check(change, "pmax", new, limit);
                    }
                }
                _ if let Some(why) = self.bounds.objection(change) => {
                    return Err(PlanError::Refused(why));
                }
                _ => {}
            }
        }
        let (reasons, lines): (Vec<_>, Vec<_>) =
            numbers.worded().chain(thresholds.worded()).chain(probabilities.worded()).unzip();
        if reasons.is_empty() {
            warnings.sort();
            warnings.dedup();
            return Ok(warnings);
        }
        Err(PlanError::Refused(format!(
            "{}. If that is meant, put `{}` in `write.bounds`",
            reasons.join("; "),
            lines.join(", ")
        )))
    }

    fn of_knob(&self, knob: Knob) -> Limit<u32> {
        match self.bounds.knobs.get(&knob) {
            None if matches!(knob, Knob::CnpDscp | Knob::CnpPriority) => {
                Limit::MustBeNamed("chooses a traffic class")
            }
            bound => Limit::of(bound, self.tested.knobs.get(&knob)),
        }
    }

    /// No bound allows a threshold above the buffer, which a queue can never reach.
    fn of_threshold(
        &self,
        change: &Change,
        name: &str,
        new: Bytes,
        [bound, tested]: [&Option<RangeInclusive<Bytes>>; 2],
    ) -> Result<Limit<Bytes>, PlanError> {
        let buffer = self.buffer(&change.target.device);
        if let Some(buffer) = buffer.filter(|&buffer| new > buffer) {
            return Err(PlanError::Refused(format!(
                "{}: on {}, {name} would be {new}, above the switch's buffer of {buffer}: lower it",
                change.reason, change.target
            )));
        }
        Ok(match (Limit::of(bound.as_ref(), tested.as_ref()), buffer) {
            (Limit::Tested(range), Some(buffer)) if self.is_long_haul(change) => {
                Limit::Tested(*range.start()..=buffer)
            }
            (Limit::Tested(range), None) if self.is_long_haul(change) && new > *range.end() => {
                Limit::MustBeNamed(
                    "is for a long link, but the topology gives the switch no `buffer`",
                )
            }
            (limit, _) => limit,
        })
    }

    /// The smaller, if the switch and the topology differ.
    fn buffer(&self, switch: &str) -> Option<Bytes> {
        let listed =
            self.topology.and_then(|topology| topology[topology.find_device(switch)?].buffer);
        let shown = self.snapshot.reading(switch).and_then(|reading| reading.device.buffer);
        listed.into_iter().chain(shown).min()
    }

    /// Whether it reaches cabled ports, and only those of long links.
    fn is_long_haul(&self, change: &Change) -> bool {
        let Some(topology) = self.topology else { return false };
        let ports = change.reaches.iter();
        let cabled = ports.filter_map(|port| topology.find_port(&change.target.device, port));
        cabled.map(|port| topology.link_of(port).long_haul).min() == Some(true)
    }
}

impl<T: Clone> Limit<T> {
    fn of(bound: Option<&RangeInclusive<T>>, tested: Option<&RangeInclusive<T>>) -> Self {
        match (bound, tested) {
            (Some(bound), _) => Self::Bound(bound.clone()),
            (None, Some(tested)) => Self::Tested(tested.clone()),
            (None, None) => Self::MustBeNamed("has no tested range"),
        }
    }
}

impl<T: Copy + Ord + Display> Violations<T> {
    fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn check(&mut self, change: &Change, name: impl Display, new: T, limit: Limit<T>) {
        let (why, allowed) = match limit {
            Limit::Bound(range) | Limit::Tested(range) if range.contains(&new) => return,
            Limit::Bound(range) => {
                (format!("`write.bounds` allows {} to {}", range.start(), range.end()), range)
            }
            Limit::Tested(range) => {
                (format!("its tested range is {} to {}", range.start(), range.end()), range)
            }
            Limit::MustBeNamed(why) => (format!("it {why}"), new..=new),
        };
        let (_, needed) = self.0.entry(name.to_string()).or_insert_with(|| {
            let Change { reason, target, .. } = change;
            (format!("{reason}: on {target}, {name} would be {new}, and {why}"), allowed)
        });
        *needed = new.min(*needed.start())..=new.max(*needed.end());
    }

    /// Each reason, with the entry of `write.bounds` that would allow it.
    fn worded(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter().map(|(name, (reason, needed))| {
            (reason, format!("{name}: [{}, {}]", needed.start(), needed.end()))
        })
    }
}
