//! Names that people type in several ways and mean as one.

use std::{cmp::Reverse, collections::HashMap};

use icu_normalizer::ComposingNormalizerBorrowed;

/// The same for every case of letters, Unicode form and run of spaces.
pub fn folded(name: &str) -> String {
    let composed = ComposingNormalizerBorrowed::new_nfkc().normalize(name);
    // Through capitals, in which ß is SS.
    Vec::from_iter(composed.split_whitespace()).join(" ").to_uppercase().to_lowercase()
}

/// For each spelling, the commonest of those that fold alike. Of equally common ones, the first.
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
