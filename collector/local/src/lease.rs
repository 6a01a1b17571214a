//! An agent's promise to take changes back unless the server confirms them. It is on disk before any
//! of them is made, so it outlives both the server and the agent.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Change, Part, Setting, Value},
    reading::Timestamp,
};

const FILE: &str = "lease.json";
const VERSION: u32 = 1;
pub const LONGEST: Duration = Duration::from_hours(24);

/// One device's settings.
pub trait Settings: Sync {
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
    file: PathBuf,
    held: Option<Held>,
}

#[derive(Serialize, Deserialize)]
struct Held {
    version: u32,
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
    /// With whatever an earlier run has left. A file that cannot be understood is left as it is.
    pub fn open(folder: &Path) -> Result<Self, String> {
        let file = folder.join(FILE);
        let read = || -> io::Result<Option<Held>> {
            fs::create_dir_all(folder)?;
            let text = match fs::read(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                text => text?,
            };
            let value: serde_json::Value = serde_json::from_slice(&text)?;
            if value["version"] != VERSION {
                return Err(io::Error::other(format!(
                    "it has version {}, and this agent knows {VERSION}",
                    value["version"]
                )));
            }
            Ok(serde_json::from_value(value)?)
        };
        let held = read().map_err(|error| format!("{}: {error}", file.display()))?;
        Ok(Self { file, held })
    }

    /// Taking it again for the same changes renews it. Any others are first taken back.
    pub async fn take(
        &mut self,
        device: &impl Settings,
        changes: Vec<Leased>,
        now: Timestamp,
        lasts: Duration,
    ) -> Result<(), DeviceError> {
        if self.held.as_ref().is_some_and(|held| held.changes != changes) {
            self.end(device, false).await?;
        }
        let until = now.checked_add(lasts.min(LONGEST)).unwrap_or(now);
        let held = Held { version: VERSION, taken: now, until, changes };
        self.store(&held).map_err(|error| {
            DeviceError::caused(format_args!("cannot write {}", self.file.display()), &error)
        })?;
        self.held = Some(held);
        Ok(())
    }

    /// A value that is no longer the leased one is somebody else's, and stays. After a failure the lease stands.
    pub async fn end(&mut self, device: &impl Settings, keep: bool) -> Result<(), DeviceError> {
        let Some(held) = &self.held else { return Ok(()) };
        for Leased { part, setting, old, new } in held.changes.iter().rev().filter(|_| !keep) {
            if device.get(part, *setting).await? == *new {
                device.set(part, *setting, *old).await?;
            }
        }
        let removed = fs::remove_file(&self.file)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) });
        removed.and_then(|()| self.sync_folder()).map_err(|error| {
            DeviceError::caused(format_args!("cannot remove {}", self.file.display()), &error)
        })?;
        self.held = None;
        Ok(())
    }

    /// Also if the clock has gone back, which would otherwise stretch it.
    pub fn has_run_out(&self, now: Timestamp) -> bool {
        self.held.as_ref().is_some_and(|held| !(held.taken..held.until).contains(&now))
    }

    fn store(&self, held: &Held) -> io::Result<()> {
        let draft = self.file.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(held)?)?;
        file.sync_all()?;
        fs::rename(draft, &self.file)?;
        self.sync_folder()
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(self.file.parent().unwrap_or(Path::new(".")))?.sync_all()
    }
}
