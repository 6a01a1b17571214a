//! A switch's curves as every API gives them, and the units that they come in.

use std::collections::BTreeMap;

use weir_model::{
    ecn::PartialEcn,
    reading::EcnProfile,
    units::{Bytes, Probability},
};

/// Neither Arista's nor Cisco's model says whether it is this or 1,024.
const KBYTE: u64 = 1000;

/// The profiles of the lossless queue, and which port uses which.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curves {
    pub(super) profiles: BTreeMap<String, EcnProfile>,
    /// Why each of these profiles cannot be given in bytes.
    pub(super) unreadable: BTreeMap<String, String>,
    /// By a port's name, in which `*` stands for any text. Nothing, for a port with no curve.
    pub(super) ports: BTreeMap<String, Option<String>>,
}

/// A profile's name, and its new curve.
pub(super) type Edit<'a> = (&'a str, PartialEcn);

impl Curves {
    /// Adds a curve from Kmin and Kmax in bytes, and Pmax in percent.
    pub(super) fn add(&mut self, name: &str, [kmin, kmax, pmax]: [Option<u64>; 3], marking: bool) {
        let pmax = pmax.map(|percent| Probability::percent(percent.min(101)));
        let curve = PartialEcn { kmin: kmin.map(Bytes), kmax: kmax.map(Bytes), pmax };
        self.profiles.insert(name.to_owned(), EcnProfile { curve, marking });
    }

    pub(super) fn bind(&mut self, port: &str, profile: Option<&str>) {
        self.ports.insert(port.to_owned(), profile.map(str::to_owned));
    }

    /// The port's own entry, or else the longest pattern that it matches.
    pub(super) fn profile_of(&self, port: &str) -> Option<&String> {
        let patterns = self.ports.iter().filter(|(pattern, _)| is_match(pattern, port));
        let longest = || patterns.max_by_key(|(pattern, _)| pattern.len()).map(|(_, name)| name);
        self.ports.get(port).or_else(longest)?.as_ref()
    }

    /// Left out in silence, such a profile would pass for a port that does not mark.
    pub(super) fn unreadable_in_use(&self) -> Option<String> {
        let mut used = self.ports.values().flatten();
        used.find_map(|name| Some(format!("profile {name} {}", self.unreadable.get(name)?)))
    }
}

fn is_match(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let skip = |name, part| str::split_once(name, part).map(|(_, rest)| rest);
    between.is_some_and(|name| middle.split('*').try_fold(name, skip).is_some())
}

/// Kmin and Kmax in bytes, and Pmax in percent.
pub(super) fn numbers(curve: PartialEcn) -> [Option<u64>; 3] {
    [
        curve.kmin.map(|kmin| kmin.0),
        curve.kmax.map(|kmax| kmax.0),
        curve.pmax.and_then(|pmax| pmax.whole_percent()),
    ]
}

/// Likewise, for a switch that needs all three and counts thresholds in `unit`.
pub(super) fn whole_units(curve: PartialEcn, unit: Bytes) -> Result<[u64; 3], String> {
    match numbers(curve) {
        [Some(kmin), Some(kmax), Some(pmax)]
            if kmin.is_multiple_of(unit.0) && kmax.is_multiple_of(unit.0) =>
        {
            Ok([kmin / unit.0, kmax / unit.0, pmax])
        }
        _ => Err(format!("it needs a whole curve in steps of {unit}, and not {{{curve}}}")),
    }
}

/// The same number may come as text.
pub(super) fn number(value: &serde_json::Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// A threshold as EOS and NX-OS have it.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    pub(super) count: u64,
    pub(super) unit: &'static str,
    pub(super) bytes: u64,
}

impl Threshold {
    const UNITS: [(&str, u64); 3] = [("bytes", 1), ("kbytes", KBYTE), ("mbytes", KBYTE * KBYTE)];

    /// Converts a threshold to bytes. `None` for segments, packets or a time, which depend on the ASIC and the port.
    pub(super) fn new(count: u64, unit: &str) -> Option<Self> {
        let (unit, size) = Self::UNITS.into_iter().find(|(name, _)| *name == unit)?;
        Some(Self { count, unit, bytes: count.checked_mul(size)? })
    }

    /// New thresholds in the unit of the present ones, so that an undo gives back the operator's own
    /// line. Bytes that are no whole kbytes may be our doing, and so go back to kbytes.
    pub(super) fn replacing(present: [Self; 2], new: [u64; 2]) -> [Self; 2] {
        let is_round = present.iter().all(|threshold| threshold.bytes.is_multiple_of(KBYTE));
        let is_exact = |size: u64| new.iter().all(|bytes| bytes.is_multiple_of(size));
        let preferred = [present[0].unit, "kbytes"];
        let (unit, size) = preferred[usize::from(!is_round)..]
            .iter()
            .filter_map(|unit| Self::UNITS.into_iter().find(|(name, _)| name == unit))
            .find(|&(_, size)| is_exact(size))
            .unwrap_or(Self::UNITS[0]);
        new.map(|bytes| Self { count: bytes / size, unit, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_takes_its_own_entry_or_the_longest_pattern() {
        let mut curves = Curves::default();
        for (port, profile) in [("*", "any"), ("et-*", "et"), ("et-*/1/*:0", "split")] {
            curves.bind(port, Some(profile));
        }
        curves.bind("et-0/0/9", None);
        let found = ["xe-0/0/1", "et-0/0/1", "et-0/1/2:0", "et-0/0/9"]
            .map(|port| curves.profile_of(port).map(String::as_str));
        assert_eq!(found, [Some("any"), Some("et"), Some("split"), None]);
    }

    #[test]
    fn an_undo_restores_the_unit() {
        let cases = [
            ([150, 3000], "kbytes", [200_000, 900_000]),
            ([150, 3000], "kbytes", [150_001, 900_000]),
            ([150_000, 1_500_000], "bytes", [200_000, 900_000]),
            ([147_456, 1_474_560], "bytes", [200_000, 900_000]),
            ([1, 3], "mbytes", [2_000_000, 4_000_000]),
        ];
        for (counts, unit, new) in cases {
            let old = counts.map(|count| Threshold::new(count, unit).unwrap());
            let changed = Threshold::replacing(old, new);
            let undone = Threshold::replacing(changed, old.map(|threshold| threshold.bytes));
            assert_eq!(changed.map(|threshold| threshold.bytes), new);
            assert_eq!(undone.map(|it| (it.count, it.unit)), counts.map(|count| (count, unit)));
        }
    }
}
