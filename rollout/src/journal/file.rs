//! Making, opening, migrating and replacing the journal's file.
//!
//! A journal that is empty or gone must not pass for a new one, or its plans and its freeze would vanish.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use weir_formats::state_file::set_aside;

use super::{Action, AuditEntry, Journal, JournalError};

/// A journal's version, SQLite's `user_version`, is the number of these that it has had.
const MIGRATIONS: [&str; 3] = [
    include_str!("001-plans.sql"),
    include_str!("002-orders.sql"),
    include_str!("003-evidence.sql"),
];
/// An empty file that says that this folder has had a journal.
const MARKER: &str = "journal.marker";
const DRAFT: &str = "journal.new";

impl Journal {
    pub const FILE: &str = "journal.sqlite";

    /// Makes the folder and the journal, if there has never been one.
    pub fn open(folder: &Path) -> Result<Self, JournalError> {
        if let Some(journal) = Self::open_if_there(folder)? {
            return Ok(journal);
        }
        let _lock = lock_folder(folder)?;
        if !folder.join(Self::FILE).exists() {
            Self::draft(folder, None)?.put_in_place()?;
        }
        Self::connect(folder, Self::FILE, 1)
    }

    /// Makes no journal.
    pub fn open_if_there(folder: &Path) -> Result<Option<Self>, JournalError> {
        let is_marked = folder.join(MARKER).exists();
        if !folder.join(Self::FILE).exists() {
            return if is_marked {
                Err(JournalError::Damaged("it is gone".into()))
            } else {
                Ok(None)
            };
        }
        let journal = Self::connect(folder, Self::FILE, 1)?;
        if !is_marked {
            // One who may only read cannot.
            let _ = File::create(folder.join(MARKER));
        }
        Ok(Some(journal))
    }

    /// Reads all of it.
    pub fn verify(&self) -> Result<(), JournalError> {
        let result: String =
            self.connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if result != "ok" {
            return Err(JournalError::Damaged(result));
        }
        for (id, _) in self.statuses()? {
            self.entry(&id)?;
            self.origin(&id)?;
            self.measurements(&id)?;
        }
        self.trail().map(drop)
    }

    /// Sets the present file aside, and gives its new name. The journal that takes its place is a
    /// copy of `earlier`, or empty. It begins frozen, since a freeze may be among what was lost.
    pub fn replace(
        folder: &Path,
        earlier: Option<&Path>,
        actor: &str,
    ) -> Result<Option<PathBuf>, JournalError> {
        let _lock = lock_folder(folder)?;
        let draft = Self::draft(folder, earlier)?;
        draft.verify()?;
        let reason = Some("the journal was damaged, and has been replaced".to_owned());
        draft.freeze_or_thaw(&AuditEntry {
            reason,
            ..AuditEntry::now(actor, Action::Frozen, None)
        })?;
        let path = folder.join(Self::FILE);
        let aside =
            path.exists().then(|| set_aside(&path)).transpose().map_err(unopenable(folder))?;
        // SQLite would play the old file's rollback journal into the new one.
        let _ = fs::remove_file(folder.join(format!("{}-journal", Self::FILE)));
        draft.put_in_place().map(|()| aside)
    }

    fn draft(folder: &Path, earlier: Option<&Path>) -> Result<Self, JournalError> {
        let _ = fs::remove_file(folder.join(format!("{DRAFT}-journal")));
        let write = || {
            let mut draft = File::create(folder.join(DRAFT))?;
            earlier.map_or(Ok(0), |earlier| io::copy(&mut File::open(earlier)?, &mut draft))
        };
        write().map_err(unopenable(folder))?;
        Self::connect(folder, DRAFT, earlier.map_or(0, |_| 1))
    }

    fn put_in_place(self) -> Result<(), JournalError> {
        let Self { folder, connection } = self;
        drop(connection);
        fs::rename(folder.join(DRAFT), folder.join(Self::FILE))
            .and_then(|()| File::open(&folder)?.sync_all())
            .and_then(|()| File::create(folder.join(MARKER)).map(drop))
            .map_err(unopenable(&folder))
    }

    fn connect(folder: &Path, name: &str, lowest_version: u32) -> Result<Self, JournalError> {
        let path = folder.join(name);
        let connect = || {
            let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_CREATE);
            let mut connection = Connection::open_with_flags(&path, flags)?;
            connection.busy_timeout(Duration::from_secs(10))?;
            connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")?;
            if version(&connection)? < lowest_version {
                return Err(JournalError::Damaged("it is empty".to_owned()));
            }
            migrate(&mut connection, &path)?;
            Ok(Self { folder: folder.to_owned(), connection })
        };
        connect().map_err(|error| match error {
            JournalError::Database(cause) => {
                JournalError::Unopenable { path, cause: cause.to_string() }
            }
            other => other,
        })
    }
}

/// So that two processes do not both make a journal.
fn lock_folder(folder: &Path) -> Result<File, JournalError> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(unopenable(folder))
}

fn unopenable(folder: &Path) -> impl FnOnce(io::Error) -> JournalError {
    |cause| JournalError::Unopenable { path: folder.join(Journal::FILE), cause: cause.to_string() }
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(connection: &mut Connection, path: &Path) -> Result<(), JournalError> {
    let known = MIGRATIONS.len() as u32;
    if version(connection)? == known {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = version(&transaction)?;
    let newer = || JournalError::Newer { path: path.to_owned(), found, known };
    for migration in MIGRATIONS.get(found as usize..).ok_or_else(newer)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", known)?;
    Ok(transaction.commit()?)
}
