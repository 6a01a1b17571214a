//! Slurm hostlists, such as `gpu[001-016,020],login1`.
//!
//! Written here because a job's ring follows the order given, and because the size of an
//! expansion has to be refused before it is made.
//!
//! The crate hostlist-parser can neither bound an expansion nor compress a list.

use std::{cell::Cell, fmt::Write, str::FromStr};

use crate::{input::Invalid, invalid};

const MAX_NAMES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 253;
const MAX_NAMES_IN_ONE_INPUT: usize = 4_000_000;
/// A longer name counts as several.
const SHORT_NAME_BYTES: usize = 64;

thread_local! {
    /// Serde hands no state to what it builds, so the input that is being read keeps its count here.
    static NAMES_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Bounds all the hostlists that `read` parses, since a few kilobytes of them could fill any memory.
pub fn as_one_input<T>(read: impl FnOnce() -> T) -> T {
    let outer = NAMES_LEFT.replace(Some(MAX_NAMES_IN_ONE_INPUT));
    let result = read();
    NAMES_LEFT.set(outer);
    result
}

/// Names in the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hostlist(pub Vec<String>);

impl FromStr for Hostlist {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut names = Vec::new();
        let mut in_brackets = false;
        let patterns = text.split(|c| {
            in_brackets = (in_brackets || c == '[') && c != ']';
            c == ',' && !in_brackets
        });
        for pattern in patterns.map(str::trim).filter(|pattern| !pattern.is_empty()) {
            let expanded = expand(pattern, MAX_NAMES - names.len());
            names.extend(expanded.map_err(|why| format!("hostlist `{pattern:.80}`: {why}"))?);
        }
        if names.is_empty() {
            return Err("the hostlist is empty: write names as gpu[001-016]".into());
        }
        if let Some(left) = NAMES_LEFT.get() {
            let count: usize = names.iter().map(|name| name.len().div_ceil(SHORT_NAME_BYTES)).sum();
            let too_many = || {
                format!("the hostlists so far have more than {MAX_NAMES_IN_ONE_INPUT} names in all")
            };
            NAMES_LEFT.set(Some(left.checked_sub(count).ok_or_else(too_many)?));
        }
        Ok(Self(names))
    }
}

fn expand(pattern: &str, room: usize) -> Result<Vec<String>, Invalid> {
    let too_many = || invalid!("it names more than {MAX_NAMES} hosts");
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let (literal, ranges, tail) = match rest.split_once('[') {
            Some((literal, tail)) => {
                let (ranges, tail) = tail.split_once(']').ok_or("a `[` is never closed")?;
                (literal, ranges.split(',').map(Range::parse).collect::<Result<_, _>>()?, tail)
            }
            None => (rest, Vec::new(), ""),
        };
        if literal.contains(']') {
            return Err("a `]` has no `[`".into());
        }
        let count = ranges.iter().map(Range::len).fold(0, usize::saturating_add);
        if names.len().saturating_mul(count.max(1)) > room {
            return Err(too_many());
        }
        let digits = ranges.iter().map(|range| range.width).max().unwrap_or(0);
        if names[0].len() + literal.len() + digits > MAX_NAME_BYTES {
            return Err(invalid!("a name is longer than {MAX_NAME_BYTES} bytes"));
        }
        names.iter_mut().for_each(|name| name.push_str(literal));
        if count > 0 {
            let numbers = || ranges.iter().flat_map(Range::numbers);
            names = names
                .iter()
                .flat_map(|name| numbers().map(move |n| format!("{name}{n}")))
                .collect();
        }
        rest = tail;
    }
    Ok(names)
}

/// Numbers from `first` to `last`, padded with zeros to `width`.
struct Range {
    first: u32,
    last: u32,
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let (from, to) = text.split_once('-').unwrap_or((text, text));
        match (from.trim().parse(), to.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => {
                Ok(Self { first, last, width: from.trim().len() })
            }
            (Ok(_), Ok(_)) => Err(invalid!("the range `{text}` runs backwards")),
            _ => Err(invalid!("`{text}` is not a number or a range such as 01-16")),
        }
    }

    fn len(&self) -> usize {
        (self.last - self.first) as usize + 1
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(|number| format!("{number:0width$}", width = self.width))
    }
}

/// Folds names into a hostlist that expands to the same names in the same order.
pub fn compress<S: AsRef<str>>(names: &[S]) -> String {
    let split: Vec<(&str, &str)> = names.iter().map(|name| split_number(name.as_ref())).collect();
    let groups = split.chunk_by(|a, b| a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty());
    let patterns = groups.map(|group| match group {
        [(stem, number)] => format!("{stem}{number}"),
        _ => {
            let follows = |a: &(&str, &str), b: &(&str, &str)| {
                let next = a.1.parse::<u64>().map(|n| format!("{:01$}", n + 1, a.1.len()));
                next.as_deref() == Ok(b.1)
            };
            let mut ranges = String::new();
            for run in group.chunk_by(follows) {
                let _ = match run {
                    [first, .., last] => write!(ranges, ",{}-{}", first.1, last.1),
                    _ => write!(ranges, ",{}", run[0].1),
                };
            }
            format!("{}[{}]", group[0].0, &ranges[1..])
        }
    });
    patterns.collect::<Vec<_>>().join(",")
}

/// A key that sorts `eth2` before `eth10`.
pub fn natural_order(name: &str) -> Vec<(String, u64)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(String::from_utf8_lossy)
        .map(|run| run.parse().map_or_else(|_| (run.to_string(), 0), |n| (String::new(), n)))
        .collect()
}

fn split_number(name: &str) -> (&str, &str) {
    const MAX_DIGITS: usize = 9;
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    name.split_at(stem.max(name.len().saturating_sub(MAX_DIGITS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.parse::<Hostlist>().unwrap().0
    }

    #[test]
    fn expands_as_slurm_does() {
        assert_eq!(names("gpu[008-010,12]"), ["gpu008", "gpu009", "gpu010", "gpu12"]);
        assert_eq!(names("r[1-2]n[01-02]"), ["r1n01", "r1n02", "r2n01", "r2n02"]);
        assert_eq!(names("b, a[2,1].x"), ["b", "a2.x", "a1.x"]);
        assert_eq!(names("[0-1]"), ["0", "1"]);
    }

    #[test]
    fn refuses_bad_and_huge_lists() {
        for text in
            ["", "a[1-", "a]", "a[3-1]", "a[x]", "a[]", "a[0-4000000000]", "[0-9999][0-9999]"]
        {
            assert!(text.parse::<Hostlist>().is_err(), "{text}");
        }
    }

    #[test]
    fn compressing_undoes_expanding() {
        for text in ["gpu[008-010,12],login", "Ethernet[0,4,8]", "n[9-11],a,b1", "n[3,1-2]"] {
            assert_eq!(compress(&names(text)), text);
        }
    }
}
