//! `alarms.sqlite`. Each call is on disk when it returns.

mod mirror;
mod orders;
mod timeline;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, Params, TransactionBehavior::Immediate, types::FromSql};
use serde::de::DeserializeOwned;

pub use self::{
    mirror::Mirror,
    timeline::{AlarmEvent, AlarmEventKind},
};
use crate::Alarm;

/// A file's version, SQLite's `user_version`, is the number of these that it has had.
const MIGRATIONS: [&str; 2] = [include_str!("001-alarms.sql"), include_str!("002-timelines.sql")];
const FILE: &str = "alarms.sqlite";
const LOCK: &str = "alarms.lock";

pub struct Store {
    folder: PathBuf,
    connection: Connection,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{FILE} cannot be used: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("{FILE} cannot be used: {0}")]
    Files(#[from] std::io::Error),
    #[error("{FILE} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("{} has version {found}, and this Weir knows up to {}: upgrade Weir", file.display(), MIGRATIONS.len())]
    Newer { file: PathBuf, found: u32 },
    #[error("{}: another server keeps its alarms here: give each its own `state_dir`", .0.display())]
    Taken(PathBuf),
    #[error("{0}")]
    Refused(String),
}

impl Store {
    /// Makes the folder and the file if they are not there.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        std::fs::create_dir_all(folder)?;
        let connection = Connection::open(folder.join(FILE))?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let mut store = Self { folder: folder.to_owned(), connection };
        if version(&store.connection)? as usize != MIGRATIONS.len() {
            store.migrate()?;
        }
        Ok(store)
    }

    /// The alarms, as the server last saved them.
    pub fn alarms(&self) -> Result<Vec<Alarm>, StoreError> {
        let rows = self.rows::<String, _>("SELECT key, content FROM alarms", [])?;
        Ok(rows.into_iter().map(|(_, alarm)| alarm).collect())
    }

    /// Whether a server is keeping these alarms up to date.
    pub fn is_served(&self) -> bool {
        let lock = File::open(self.folder.join(LOCK));
        lock.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn migrate(&mut self) -> Result<(), StoreError> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        let found = version(&transaction)?;
        let newer = || StoreError::Newer { file: self.folder.join(FILE), found };
        let wanted = MIGRATIONS.get(found as usize..).ok_or_else(newer)?.concat();
        transaction
            .execute_batch(&format!("{wanted} PRAGMA user_version = {}", MIGRATIONS.len()))?;
        Ok(transaction.commit()?)
    }

    /// For a query that gives a plain column and then one of JSON.
    fn rows<K: FromSql, T: DeserializeOwned>(
        &self,
        query: &str,
        values: impl Params,
    ) -> Result<Vec<(K, T)>, StoreError> {
        let mut statement = self.connection.prepare(query)?;
        let rows = statement.query_and_then(values, |row| {
            Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
        })?;
        rows.collect()
    }
}

impl StoreError {
    /// Whether the file's content is at fault, and not the disk or the version.
    fn is_damage(&self) -> bool {
        match self {
            Self::Damaged(_) => true,
            Self::Database(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
            ),
            _ => false,
        }
    }
}

/// The kernel lets go of it when the server dies, however it dies.
fn lock(folder: &Path) -> Result<File, StoreError> {
    let file = File::create(folder.join(LOCK))?;
    // `is_served` holds it for a moment.
    for _ in 0..20 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(25)),
            taken => return Ok(taken.map(|()| file).map_err(std::io::Error::from)?),
        }
    }
    Err(StoreError::Taken(folder.to_owned()))
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}
