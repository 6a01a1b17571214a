//! An agent's promise to take changes back unless the server confirms them. It is on disk before any
//! of them is made, so it outlives both the server and the agent.

use std::{path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use weir_formats::state_file::{StateFile, StateFileError};
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Change, Part, Setting, Value},
    units::Timestamp,
};

const FILE: &str = "lease.json";
const VERSION: u32 = 1;
pub const MAX_LEASE: Duration = Duration::from_hours(24);

/// One device's settings.
pub trait SettingStore: Sync {
    fn get(
        &self,
        part: &Part,
        setting: Setting,
    ) -> impl Future<Output = Result<Option<Value>, DeviceError>> + Send;

    fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> impl Future<Output = Result<Effect, DeviceError>> + Send;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leased {
    pub part: Part,
    pub setting: Setting,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

pub struct Lease {
    file: StateFile,
    held: Option<Held>,
}

#[derive(Serialize, Deserialize)]
struct Held {
    taken: Timestamp,
    until: Timestamp,
    /// In the order in which they are made.
    changes: Vec<Leased>,
}

impl From<&Change> for Leased {
    fn from(Change { target, setting, old, new, .. }: &Change) -> Self {
        Self { part: target.part.clone(), setting: *setting, old: *old, new: *new }
    }
}

impl Lease {
    /// Opens the lease, with whatever an earlier run has left.
    pub fn open(folder: &Path) -> Result<Self, StateFileError> {
        std::fs::create_dir_all(folder)
            .map_err(|error| StateFileError::Write(folder.to_owned(), error))?;
        let file = StateFile::new(folder.join(FILE), VERSION);
        Ok(Self { held: file.load_or_set_aside()?, file })
    }

    /// Taking it again for the same changes renews it. Those that lead from the same old value to another
    /// new one stay made meanwhile. If there are any others, all are first taken back.
    pub async fn take(
        &mut self,
        device: &impl SettingStore,
        changes: Vec<Leased>,
        now: Timestamp,
        lasts: Duration,
    ) -> Result<(), DeviceError> {
        let earlier = self
            .held
            .iter()
            .flat_map(|held| &held.changes)
            .filter(|change| !changes.contains(change));
        let (earlier, mut standing): (Vec<Leased>, _) = (earlier.cloned().collect(), Vec::new());
        let is_replaced = |change: &Leased| {
            changes.iter().any(|next| *next == Leased { new: next.new, ..change.clone() })
        };
        if earlier.iter().all(is_replaced) {
            for change in earlier {
                if device.get(&change.part, change.setting).await? == change.new {
                    standing.push(change);
                }
            }
        } else {
            self.end(device, false).await?;
        }
        let changes = [standing, changes].concat();
        let until = now.checked_add(lasts.min(MAX_LEASE)).unwrap_or(now);
        let held = Held { taken: now, until, changes };
        self.file.store(&held)?;
        self.held = Some(held);
        Ok(())
    }

    /// A value that is no longer the leased one is somebody else's, and stays. After a failure the lease stands.
    pub async fn end(&mut self, device: &impl SettingStore, keep: bool) -> Result<(), DeviceError> {
        let Some(held) = &self.held else { return Ok(()) };
        for Leased { part, setting, old, new } in held.changes.iter().rev().filter(|_| !keep) {
            if device.get(part, *setting).await? == *new {
                device.set(part, *setting, *old).await?;
            }
        }
        self.file.remove()?;
        self.held = None;
        Ok(())
    }

    /// Whether the lease has ended. It also has if the clock has gone back, which would otherwise stretch it.
    pub fn has_run_out(&self, now: Timestamp) -> bool {
        self.held.as_ref().is_some_and(|held| !(held.taken..held.until).contains(&now))
    }
}
