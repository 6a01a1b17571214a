//! Weir's vocabulary and file formats. Every other package speaks in these types.

pub mod addresses;
pub mod cluster;
mod columns;
pub mod counters;
pub mod ecn;
pub mod finding;
pub mod fleet;
pub mod flows;
pub mod headroom;
pub mod history;
pub mod hostlist;
pub mod input;
pub mod intent;
pub mod knobs;
pub mod load;
pub mod meter;
pub mod origin;
pub mod params;
pub mod partition;
pub mod placeholders;
pub mod plan;
pub mod port_names;
pub mod rates;
pub mod reading;
pub mod recording;
pub mod routes;
pub mod selection;
pub mod settings;
pub mod sizing;
pub mod spelling;
pub mod state_file;
pub mod tested;
pub mod topology;
pub mod units;
pub mod vendor_knobs;
pub mod workload;
pub mod yaml;

/// In lower case.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Values by key, in the order in which the keys first come.
pub fn gather<K: Clone + Eq + std::hash::Hash, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, Vec<V>)> {
    let (mut groups, mut places) = (Vec::new(), std::collections::HashMap::new());
    for (key, value) in pairs {
        let place = *places.entry(key.clone()).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(value);
    }
    groups
}
