//! The server's copy on disk of what it holds in memory.
//!
//! Each save writes what differs from the last one that succeeded. So paging goes on while the
//! disk is full, and the disk catches up when it can.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::Path,
};

use rusqlite::{TransactionBehavior::Immediate, params};
use weir_formats::state_file::set_aside;
use weir_model::units::Timestamp;

use super::{FILE, Store, StoreError, lock, timeline};
use crate::{Alarm, Alarms, Event, Message};

/// An empty file, for which a full disk has room. It is there while the last save has failed.
const BEHIND: &str = "alarms.behind";

pub struct Mirror {
    pub(crate) store: Store,
    alarms: HashMap<String, Alarm>,
    messages: HashSet<i64>,
    is_behind: bool,
    lock: File,
}

impl Mirror {
    /// Adds what is on disk to `alarms`. A damaged file is set aside, and a new one begun.
    pub fn open(folder: &Path, alarms: &mut Alarms) -> Result<Self, StoreError> {
        fs::create_dir_all(folder)?;
        let lock = lock(folder)?;
        match Self::read(folder, lock.try_clone()?, alarms) {
            Err(error) if error.is_damage() => Self::begin_again(folder, lock),
            result => result,
        }
    }

    fn begin_again(folder: &Path, lock: File) -> Result<Self, StoreError> {
        set_aside(&folder.join(FILE))?;
        for ending in ["wal", "shm"] {
            let _ = fs::remove_file(folder.join(format!("{FILE}-{ending}")));
        }
        Self::read(folder, lock, &mut Alarms::default())
    }

    fn read(folder: &Path, lock: File, alarms: &mut Alarms) -> Result<Self, StoreError> {
        let store = Store::open(folder)?;
        let (open, _) = (store.alarms()?, store.orders(Timestamp::MIN)?);
        let queued = store.rows::<String, Message>("SELECT receiver, content FROM outbox", [])?;
        let mirror = Self {
            store,
            alarms: open.iter().map(|alarm| (alarm.finding.key.clone(), alarm.clone())).collect(),
            messages: queued.iter().map(|(_, message)| message.id).collect(),
            is_behind: folder.join(BEHIND).exists(),
            lock,
        };
        queued
            .into_iter()
            .for_each(|(receiver, message)| alarms.outbox.inherit(&receiver, message));
        // A receiver may have been told since that these are over, and would not hear if they came back.
        for alarm in open.iter().filter(|_| mirror.is_behind) {
            for receiver in alarm.paged.keys() {
                let again = Event::Trigger { alarm: alarm.clone().into(), replaces: None };
                alarms.outbox.push(receiver, again, Timestamp::now());
            }
        }
        open.into_iter().for_each(|alarm| alarms.inherit(alarm));
        Ok(mirror)
    }

    /// All or nothing, so that no alarm is on disk without its messages.
    pub fn save(&mut self, alarms: &Alarms) -> Result<(), StoreError> {
        let result = self.write(alarms).or_else(|error| {
            if !error.is_damage() {
                return Err(error);
            }
            *self = Self::begin_again(&self.store.folder, self.lock.try_clone()?)?;
            self.write(alarms)
        });
        let marker = self.store.folder.join(BEHIND);
        match (std::mem::replace(&mut self.is_behind, result.is_err()), &result) {
            (_, Err(_)) => _ = File::create(marker),
            (true, Ok(())) => _ = fs::remove_file(marker),
            (false, Ok(())) => {}
        }
        result
    }

    fn write(&mut self, alarms: &Alarms) -> Result<(), StoreError> {
        let keys: HashSet<&String> = alarms.open().map(|alarm| &alarm.finding.key).collect();
        let ids: HashSet<i64> = alarms.outbox.all().map(|(_, message)| message.id).collect();
        let is_changed = |alarm: &&Alarm| self.alarms.get(&alarm.finding.key) != Some(alarm);
        let changed: Vec<&Alarm> = alarms.open().filter(is_changed).collect();
        if changed.is_empty() && keys.len() == self.alarms.len() && ids == self.messages {
            return Ok(());
        }
        let transaction = self.store.connection.transaction_with_behavior(Immediate)?;
        for key in self.alarms.keys().filter(|key| !keys.contains(key)) {
            transaction.execute("DELETE FROM alarms WHERE key = ?", [key])?;
            transaction.execute("DELETE FROM acknowledgements WHERE key = ?", [key])?;
        }
        let now = Timestamp::now();
        let ended = self.alarms.values().filter(|alarm| !keys.contains(&alarm.finding.key));
        timeline::record_ends(&transaction, ended, now)?;
        for alarm in &changed {
            timeline::record_change(&transaction, self.alarms.get(&alarm.finding.key), alarm, now)?;
            let values = [&alarm.finding.key, &serde_json::to_string(alarm)?];
            transaction.execute("INSERT OR REPLACE INTO alarms VALUES (?, ?)", values)?;
        }
        for id in self.messages.difference(&ids) {
            transaction.execute("DELETE FROM outbox WHERE id = ?", [id])?;
        }
        let new = alarms.outbox.all().filter(|(_, message)| !self.messages.contains(&message.id));
        for (receiver, message) in new {
            let values = params![message.id, receiver, serde_json::to_string(message)?];
            transaction.execute("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)", values)?;
        }
        transaction.commit()?;
        self.messages = ids;
        self.alarms.retain(|key, _| keys.contains(key));
        let saved = changed.into_iter().map(|alarm| (alarm.finding.key.clone(), alarm.clone()));
        self.alarms.extend(saved);
        Ok(())
    }

    /// Far less work than a save, for after each delivery.
    pub(crate) fn forget(&mut self, delivered: &[Message]) -> Result<(), StoreError> {
        let transaction = self.store.connection.transaction_with_behavior(Immediate)?;
        for message in delivered {
            transaction.execute("DELETE FROM outbox WHERE id = ?", [message.id])?;
        }
        transaction.commit()?;
        for message in delivered {
            self.messages.remove(&message.id);
        }
        Ok(())
    }
}
