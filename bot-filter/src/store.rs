//! Keeps the ledger in SQLite.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, Row, params};

use crate::{
    files,
    policy::{
        ledger::{Entry, Key},
        time::Now,
    },
};

const SCHEMA_VERSION: u32 = 1;
const SCHEMA: &str = "BEGIN;
    CREATE TABLE entries (
        kind TEXT NOT NULL, prefix TEXT NOT NULL, state TEXT NOT NULL, expires_at TEXT, reason TEXT NOT NULL,
        repeat INTEGER NOT NULL, changed_at TEXT NOT NULL, host TEXT NOT NULL, shortens INTEGER NOT NULL,
        boot TEXT NOT NULL, deadline_ms INTEGER, lifted_at TEXT,
        PRIMARY KEY (kind, prefix)
    ) WITHOUT ROWID;
    PRAGMA user_version = 1;
    COMMIT;";

pub struct Store {
    path: PathBuf,
    /// Names this boot, since a deadline means nothing in another.
    boot: String,
}

impl Store {
    pub fn new(state_dir: &Path) -> Self {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| fastrand::u64(..).to_string());
        Self { path: state_dir.join("bans.sqlite"), boot: boot.trim().into() }
    }

    /// A damaged file is moved to a name that nothing will overwrite.
    pub fn load(&self, now: Now) -> Result<Vec<Entry>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let read = || {
            let connection = self.open()?;
            let mut rows = connection.prepare("SELECT * FROM entries")?;
            rows.query_and_then([], |row| self.entry(row, now))?.collect::<Result<Vec<_>>>()
        };
        read().or_else(|error| {
            let code = error
                .downcast_ref::<rusqlite::Error>()
                .and_then(rusqlite::Error::sqlite_error_code);
            let is_intact = code.is_some_and(|code| {
                !matches!(
                    code,
                    ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown
                )
            });
            if is_intact || error.is::<NewerSchema>() {
                return Err(error.context(format!("cannot read {}", self.path.display())));
            }
            let kept = files::set_aside(&self.path)?;
            Err(error
                .context(format!("the stored bans were corrupt, and are now {}", kept.display())))
        })
    }

    /// Opened for each use, so that a disk that has recovered is used again.
    fn open(&self) -> Result<Connection> {
        fs::create_dir_all(files::folder_of(&self.path))?;
        let connection = Connection::open(&self.path)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= SCHEMA_VERSION, NewerSchema);
        if version == 0 {
            connection.execute_batch(SCHEMA)?;
        }
        Ok(connection)
    }

    fn entry(&self, row: &Row, now: Now) -> Result<Entry> {
        let text = |column: &str| row.get::<_, String>(column);
        let time = |column: &str| {
            anyhow::Ok(row.get::<_, Option<String>>(column)?.map(|time| time.parse()).transpose()?)
        };
        let entry = Entry {
            kind: text("kind")?.parse().map_err(anyhow::Error::msg)?,
            prefix: text("prefix")?.parse()?,
            state: text("state")?.parse().map_err(anyhow::Error::msg)?,
            expires_at: time("expires_at")?,
            lifted_at: time("lifted_at")?,
            reason: text("reason")?,
            repeat: row.get("repeat")?,
            changed_at: text("changed_at")?.parse()?,
            host: text("host")?,
            shortens: row.get("shortens")?,
            deadline: row
                .get::<_, Option<i64>>("deadline_ms")?
                .map(|ms| Duration::from_millis(ms.unsigned_abs())),
        };
        Ok(if text("boot")? == self.boot { entry } else { entry.rebased(now) })
    }

    /// Returns once the change is on the disk.
    pub fn save(&self, entries: &[Entry], forgotten: &[Key]) -> Result<()> {
        let write = || {
            let mut connection = self.open()?;
            let transaction = connection.transaction()?;
            let mut put = transaction
                .prepare("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            for entry in entries {
                put.execute(params![
                    entry.kind.to_string(),
                    entry.prefix.to_string(),
                    entry.state.to_string(),
                    entry.expires_at.map(|time| time.to_string()),
                    entry.reason,
                    entry.repeat,
                    entry.changed_at.to_string(),
                    entry.host,
                    entry.shortens,
                    self.boot,
                    entry
                        .deadline
                        .map(|deadline| i64::try_from(deadline.as_millis()))
                        .transpose()?,
                    entry.lifted_at.map(|time| time.to_string()),
                ])?;
            }
            let mut forget =
                transaction.prepare("DELETE FROM entries WHERE kind = ? AND prefix = ?")?;
            for (kind, prefix) in forgotten {
                forget.execute([kind.to_string(), prefix.to_string()])?;
            }
            drop((put, forget));
            anyhow::Ok(transaction.commit()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[derive(Debug)]
struct NewerSchema;

impl std::fmt::Display for NewerSchema {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a later release wrote it; upgrade bot-filter, or choose another --state-dir")
    }
}
