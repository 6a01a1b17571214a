//! Names that people type in several ways and mean as one.

use std::{cmp::Reverse, collections::HashMap, net::IpAddr};

use icu_normalizer::ComposingNormalizerBorrowed;

/// The same for every case of letters, Unicode form and run of spaces.
pub fn folded(name: &str) -> String {
    let composed = ComposingNormalizerBorrowed::new_nfkc().normalize(name);
    // Through capitals, in which ß is SS.
    Vec::from_iter(composed.split_whitespace()).join(" ").to_uppercase().to_lowercase()
}

/// Maps each spelling to the commonest of those that fold alike. Of equally common ones, it takes the first.
pub fn commonest<'a>(names: impl IntoIterator<Item = &'a str>) -> HashMap<&'a str, &'a str> {
    let mut uses: HashMap<&str, (Reverse<usize>, usize)> = HashMap::new();
    for (place, name) in names.into_iter().enumerate() {
        uses.entry(name).or_insert((Reverse(0), place)).0.0 += 1;
    }
    let mut spellings = Vec::from_iter(uses);
    spellings.sort_by_key(|&(_, rank)| rank);
    let mut winners = HashMap::new();
    spellings
        .into_iter()
        .map(|(name, _)| (name, *winners.entry(folded(name)).or_insert(name)))
        .collect()
}

/// Each long form comes before any that it begins with.
const ABBREVIATIONS: [(&str, &[&str]); 7] = [
    ("ethernet", &["et", "eth"]),
    ("gigabitethernet", &["gi", "gig"]),
    ("tengigabitethernet", &["te", "ten", "tengige"]),
    ("fortygigabitethernet", &["fo", "fortygige"]),
    ("hundredgigabitethernet", &["hu", "hge", "hundredgige"]),
    ("fourhundredgigabitethernet", &["fh", "fhge", "fourhundredgige"]),
    ("management", &["ma", "mgmt"]),
];

/// A device's name without case or domain: `LEAF01.example.net` is `leaf01`.
pub fn short_device(name: &str) -> String {
    let is_address = name.parse::<IpAddr>().is_ok();
    name.split('.').next().filter(|_| !is_address).unwrap_or(name).trim().to_lowercase()
}

/// A port's name without case or abbreviation: `Et1/1` is `ethernet1/1`, which is never `ethernet11`.  `eth0`, written
/// so, is a Linux switch's management port and never its `Ethernet0`.
pub fn plain_port(name: &str) -> String {
    if name == "eth0" {
        return name.to_owned();
    }
    let name = name.to_lowercase().replace(' ', "");
    let (word, rest) =
        name.split_at(name.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(name.len()));
    let long = ABBREVIATIONS
        .iter()
        .find(|(_, short)| short.contains(&word) && rest.starts_with(|c: char| c.is_ascii_digit()));
    format!("{}{rest}", long.map_or(word, |(long, _)| long))
}

/// The one of these ports that has another spelling of `name`.
pub fn spelt_alike<'a, T>(
    name: &str,
    ports: impl Iterator<Item = (T, &'a str)> + Clone,
) -> Option<T> {
    [plain_port(name), name.to_lowercase()]
        .into_iter()
        .find_map(|plain| {
            let mut alike = ports.clone().filter(|(_, own)| plain_port(own) == plain);
            Some((alike.next()?.0, alike.next()))
        })
        .and_then(|(port, second)| second.is_none().then_some(port))
}
