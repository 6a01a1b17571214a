//! The virtual lab behind things that go wrong. Its hosts have the agent's own leases, on disk.

use std::{
    collections::BTreeMap,
    fs,
    future::pending,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use rusqlite::{Connection, OpenFlags};
use weir_lab::VirtualFleet;
use weir_local::lease::{Lease, SettingStore};
use weir_model::{
    fleet::{DeviceError, Effect, Fleet},
    plan::{Change, Part, Setting, Target, Value},
    reading::Snapshot,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// A host's agent is dead, and minds no lease. A switch is cut off.
    Gone,
    LosesReplies,
    RefusesWrites,
    /// Of a host.
    DiskFull,
}

/// What befalls the server, in the middle of whatever it is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blow {
    Killed,
    /// By SIGTERM.
    Terminated,
    DiskFull,
}

pub(crate) struct Troubled<'a> {
    pub(crate) lab: &'a VirtualFleet,
    pub(crate) folder: &'a Path,
    pub(crate) state: &'a Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) troubles: BTreeMap<String, Trouble>,
    /// After so many more calls to devices.
    pub(crate) blow: Option<(usize, Blow)>,
    pub(crate) is_stopping: bool,
    /// Each value that was sent to a device.
    pub(crate) written: Vec<(Target, Setting, Option<Value>)>,
}

struct Agent<'a>(&'a Troubled<'a>, &'a str);

impl Troubled<'_> {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As each living agent does for itself. Its lease is read afresh, as after a restart.
    pub(crate) fn mind_leases(&self, hosts: &[String]) -> Result<()> {
        for host in hosts.iter().filter(|host| self.trouble(host) != Some(Trouble::Gone)) {
            let mut lease = Lease::open(&self.agent_folder(host))?;
            if lease.has_run_out(self.lab.now()) {
                let _ = at_once(lease.end(&Agent(self, host), false))?;
            }
        }
        Ok(())
    }

    /// Every write to the journal fails, as on a full disk, or does so no longer.
    pub(crate) fn fill_disk(&self, is_full: bool) -> Result<()> {
        let tables = ["plans", "events", "steps", "orders"];
        fail_writes(&self.folder.join("journal.sqlite"), &tables, is_full)
    }

    fn trouble(&self, device: &str) -> Option<Trouble> {
        self.state().troubles.get(device).copied()
    }

    fn agent_folder(&self, host: &str) -> PathBuf {
        self.folder.join("agents").join(host)
    }

    fn lease_of(&self, host: &str) -> Result<Lease, DeviceError> {
        let in_the_way = self.agent_folder(host).join("lease.new");
        let _ = if self.trouble(host) == Some(Trouble::DiskFull) {
            fs::create_dir_all(in_the_way)
        } else {
            fs::remove_dir(in_the_way)
        };
        Lease::open(&self.agent_folder(host)).map_err(DeviceError::from)
    }

    async fn call<T>(
        &self,
        device: &str,
        writes: bool,
        act: impl Future<Output = Result<T, DeviceError>>,
    ) -> Result<T, DeviceError> {
        self.moment().await;
        let result = match self.trouble(device) {
            Some(Trouble::Gone) => Err(DeviceError("it does not answer".to_owned())),
            Some(Trouble::RefusesWrites) if writes => Err(DeviceError("it refuses".to_owned())),
            Some(Trouble::LosesReplies) if writes => {
                act.await.and(Err(DeviceError("no reply".to_owned())))
            }
            _ => act.await,
        };
        self.moment().await;
        result
    }

    async fn moment(&self) {
        let blow = {
            let blow = &mut self.state().blow;
            blow.iter_mut().for_each(|(calls, _)| *calls = calls.saturating_sub(1));
            blow.take_if(|(calls, _)| *calls == 0)
        };
        match blow {
            Some((_, Blow::Killed)) => pending().await,
            Some((_, Blow::Terminated)) => self.state().is_stopping = true,
            Some((_, Blow::DiskFull)) => _ = self.fill_disk(true),
            None => {}
        }
    }

    async fn write(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        self.state().written.push((target.clone(), setting, value));
        self.lab.set(target, setting, value).await
    }
}

/// Makes every write to these tables fail, as on a full disk, or ends that.
pub(crate) fn fail_writes(database: &Path, tables: &[&str], fails: bool) -> Result<()> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    for (table, verb) in tables.iter().flat_map(|table| [(table, "INSERT"), (table, "DELETE")]) {
        connection.execute_batch(&if fails {
            format!("CREATE TRIGGER IF NOT EXISTS full_{table}_{verb} BEFORE {verb} ON {table} BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
        } else {
            format!("DROP TRIGGER IF EXISTS full_{table}_{verb}")
        })?;
    }
    Ok(())
}

fn is_host(device: &str) -> bool {
    device.starts_with("gpu")
}

impl Fleet for Troubled<'_> {
    async fn poll(&self) -> Snapshot {
        self.lab.poll().await
    }

    async fn get(&self, target: &Target, setting: Setting) -> Result<Option<Value>, DeviceError> {
        self.call(&target.device, false, self.lab.get(target, setting)).await
    }

    async fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        self.call(&target.device, true, self.write(target, setting, value)).await
    }

    async fn lease(
        &self,
        device: &str,
        changes: &[&Change],
        lasts: Duration,
    ) -> Result<(), DeviceError> {
        let take = async {
            if !is_host(device) {
                return self.lab.lease(device, changes, lasts).await;
            }
            let changes = changes.iter().map(|&change| change.into()).collect();
            self.lease_of(device)?.take(&Agent(self, device), changes, self.lab.now(), lasts).await
        };
        self.call(device, true, take).await
    }

    async fn end_lease(&self, device: &str, keep: bool) -> Result<(), DeviceError> {
        let end = async {
            if is_host(device) {
                self.lease_of(device)?.end(&Agent(self, device), keep).await
            } else {
                self.lab.end_lease(device, keep).await
            }
        };
        self.call(device, true, end).await
    }
}

impl Agent<'_> {
    fn target(&self, part: &Part) -> Target {
        Target { device: self.1.to_owned(), part: part.clone() }
    }
}

impl SettingStore for Agent<'_> {
    async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        self.0.lab.get(&self.target(part), setting).await
    }

    async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        if self.0.trouble(self.1) == Some(Trouble::RefusesWrites) {
            return Err(DeviceError("it refuses".to_owned()));
        }
        self.0.write(&self.target(part), setting, value).await
    }
}

/// Nothing in the virtual lab ever waits.
pub fn at_once<T>(work: impl Future<Output = T>) -> Result<T> {
    work.now_or_never().ok_or_else(|| anyhow!("the virtual lab waited"))
}
