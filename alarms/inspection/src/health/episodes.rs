//! Runs of new errors. Totals are never judged, since they may be years old.

use std::collections::BTreeMap;

use weir_model::{
    counters::{Counter, Key},
    topology::PortName,
    units::Timestamp,
};

use crate::fabric::{Fabric, Port};

/// A run ends this long after its last error, so that sparse errors are one finding.
const HOLD_SECONDS: i64 = 300;

#[derive(Default)]
pub(super) struct Episodes(BTreeMap<PortName, Episode>);

pub(super) struct Episode {
    pub(super) since: Timestamp,
    last: Timestamp,
    counts: BTreeMap<Key, u64>,
}

impl Episodes {
    pub(super) fn count(&mut self, port: Port<'_>, key: Key, increase: u64, now: Timestamp) {
        let begin = || Episode { since: now, last: now, counts: BTreeMap::new() };
        let episode = self.0.entry(port.name()).or_insert_with(begin);
        let count = episode.counts.entry(key).or_default();
        (*count, episode.last) = (count.saturating_add(increase), now);
    }

    pub(super) fn end_quiet_ones(&mut self, now: Timestamp) {
        self.0.retain(|_, episode| now.duration_since(episode.last).as_secs() < HOLD_SECONDS);
    }

    pub(super) fn iter<'a>(
        &'a self,
        fabric: &'a Fabric<'a>,
    ) -> impl Iterator<Item = (Port<'a>, &'a Episode)> {
        self.0.iter().filter_map(|(name, episode)| Some((fabric.port(name)?, episode)))
    }
}

impl Episode {
    /// The highest of its counts. Two counters may have counted the same event.
    pub(super) fn events(&self) -> u64 {
        self.counts.values().copied().max().unwrap_or(0)
    }

    pub(super) fn has(&self, counter: Counter) -> bool {
        self.counts.keys().any(|key| key.counter == counter)
    }

    /// The episode's length, from its first error to its last.
    pub(super) fn seconds(&self) -> i64 {
        self.last.duration_since(self.since).as_secs()
    }

    pub(super) fn evidence(&self) -> Vec<String> {
        let (since, last) = (self.since, self.last);
        let line = |(key, count)| format!("{key} rose by {count} from {since:.0} to {last:.0}");
        self.counts.iter().map(line).collect()
    }
}
