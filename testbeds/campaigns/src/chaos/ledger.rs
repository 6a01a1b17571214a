//! What a receiver is owed and what it was told, kept apart from the code under test.

use std::collections::{BTreeMap, BTreeSet};

use weir_paging::{Event, Message};

/// A cause is owed a page once one server has had so many polls in which to see it.
const POLLS_TO_SEE: u32 = 4;

#[derive(Default)]
pub(super) struct Ledger {
    /// The keys of the incidents that are open at the receiver.
    pub(super) open: BTreeSet<String>,
    /// For how many polls each cause has lasted.
    ages: BTreeMap<String, u32>,
    /// Each with whether its page may have gone with both the server's memory and its disk.
    pub(super) owed: BTreeMap<String, bool>,
    pub(super) causes: usize,
}

impl Ledger {
    /// After a poll at which a server ran, and these causes held.
    pub(super) fn observe(&mut self, causes: impl Iterator<Item = String>) {
        let aged = causes.map(|key| (self.ages.get(&key).map_or(1, |age| age + 1), key));
        self.ages = aged.map(|(age, key)| (key, age)).collect();
        for (key, &age) in self.ages.iter().filter(|&(_, &age)| age >= POLLS_TO_SEE) {
            self.causes += usize::from(age == POLLS_TO_SEE);
            if !self.open.contains(key) {
                self.owed.insert(key.clone(), false);
            }
        }
    }

    pub(super) fn server_stopped(&mut self, has_lost_state: bool) {
        self.ages.clear();
        self.owed.values_mut().for_each(|may_be_lost| *may_be_lost |= has_lost_state);
    }

    pub(super) fn receive(&mut self, message: &Message) {
        match &message.event {
            Event::Trigger { alarm, .. } => {
                self.owed.remove(&alarm.finding.key);
                self.open.insert(alarm.finding.key.clone());
            }
            Event::Resolve { alarm, .. } => _ = self.open.remove(&alarm.finding.key),
            _ => {}
        }
    }
}
