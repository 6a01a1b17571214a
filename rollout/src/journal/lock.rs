//! One writer at a time. The kernel lets go of the lock when its holder dies, however it dies.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    path::Path,
    thread::sleep,
    time::Duration,
};

pub(super) const WRITING: &str = "writer.lock";
/// Held for a whole trial, between whose writes others may write.
pub(super) const TRYING: &str = "trial.lock";

pub struct Lock {
    file: File,
}

impl Lock {
    /// Returns `None` if another writer has it.
    pub(super) fn take(path: &Path, plan: &str) -> io::Result<Option<Self>> {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        // A reader holds it for a moment to learn whether a writer does, so ask more than once.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0)?;
                    file.write_all(plan.as_bytes())?;
                    return Ok(Some(Self { file }));
                }
                Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Makes the lock cover one more plan, with no moment at which either is unattended.
    pub fn extend_to(&mut self, plan: &str) -> io::Result<()> {
        self.file.write_all(format!(" {plan}").as_bytes())
    }

    /// The plans that a living writer is working on, with spaces between.
    pub(super) fn holder(path: &Path) -> Option<String> {
        let (mut file, mut plan) = (File::open(path).ok()?, String::new());
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        (is_held && file.read_to_string(&mut plan).is_ok()).then_some(plan)
    }
}
