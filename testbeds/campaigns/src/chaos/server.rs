//! The parts of a server that keep state, joined as `weir serve` joins them. Dropping it is a kill.

use std::{path::Path, sync::mpsc, time::Duration};

use anyhow::Result;
use weir_history::Store;
use weir_inspection::{Expected, Inspector};
use weir_local::backlog::{Backlog, Next};
use weir_model::{
    finding::Severity,
    history::{Entry, History, Retention},
    reading::Snapshot,
    units::{Bytes, Timestamp},
};
use weir_paging::{Alarms, Matcher, Message, Mirror, Orders, Policy, Route, Surroundings};

use crate::troubled::fail_writes;

const RECEIVER: &str = "pager";

pub(super) struct Server {
    inspector: Inspector,
    alarms: Alarms,
    mirror: Mirror,
    policy: Policy,
    history: Store,
    /// Its alarms differ from those on disk.
    pub(super) is_unsaved: bool,
    /// The agent's polls that it has heard of.
    told: u64,
}

impl Server {
    pub(super) fn start(folder: &Path) -> Result<Self> {
        let (mut alarms, to) = (Alarms::default(), vec![RECEIVER.to_owned()]);
        let route = Route { severity: Severity::Critical, matcher: Matcher::default(), to };
        Ok(Self {
            inspector: Inspector::new(Expected::default()),
            mirror: Mirror::open(folder, &mut alarms)?,
            alarms,
            policy: Policy { routes: vec![route], ..Policy::default() },
            history: Store::open(&folder.join("history"), Retention::default())?,
            is_unsaved: false,
            told: 0,
        })
    }

    pub(super) fn reload(&mut self, clear_after: Duration) {
        self.policy.timing.clear_after = clear_after;
        self.inspector.expect(Expected::default());
        self.alarms.keep_receivers(|name| name == RECEIVER);
    }

    pub(super) fn fill_disk(&self, folder: &Path, is_full: bool) -> Result<()> {
        let min_free = Bytes(if is_full { u64::MAX } else { 0 });
        self.history.set_retention(Retention { min_free, ..Retention::default() });
        fail_writes(&folder.join("alarms.sqlite"), &["alarms", "outbox"], is_full)
    }

    /// `deliver` says whether the receiver accepted the message.
    pub(super) fn inspect(
        &mut self,
        folder: &Path,
        snapshot: &Snapshot,
        mut deliver: impl FnMut(&Message) -> bool,
    ) {
        let mut inspection = self.inspector.inspect(snapshot).confirmed();
        inspection.findings.extend(weir_app::journal_summary::findings(folder, &self.policy.name));
        let (around, orders) = (Surroundings::default(), Orders::default());
        self.alarms.observe(&inspection, &around, &self.policy, &orders, snapshot.time);
        self.is_unsaved = self.mirror.save(&self.alarms).is_err();
        while let Some(message) = self.alarms.outbox.ready(RECEIVER).first().copied().cloned() {
            if !deliver(&message) {
                break;
            }
            self.alarms.outbox.remove(RECEIVER, &message);
        }
        self.is_unsaved = self.mirror.save(&self.alarms).is_err();
    }

    /// Gives the times of the readings that it has acknowledged.
    pub(super) fn hear(&mut self, backlog: &mut Backlog) -> Vec<Timestamp> {
        let mut acknowledged = Vec::new();
        while let Some(Next::Fresh(reading) | Next::Late(reading)) = backlog.next(&mut self.told) {
            let (time, (confirm, written)) = (reading.time, mpsc::channel());
            self.history
                .record_and_confirm(Entry::Read(reading), Box::new(move || _ = confirm.send(())));
            if written.recv().is_err() {
                break;
            }
            backlog.forget(time);
            acknowledged.push(time);
        }
        acknowledged
    }

    /// `compacts` is whether history's upkeep has its turn first.
    pub(super) fn stop(self, compacts: bool) -> Result<()> {
        if compacts {
            self.history.close(Timestamp::now())?;
        }
        Ok(())
    }
}
