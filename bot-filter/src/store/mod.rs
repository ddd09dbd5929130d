//! Keeps the ledger in SQLite.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior, params};
use tracing::warn;

use crate::{
    policy::{
        bans::ledger::{Entry, Key},
        time::Now,
    },
    system::files,
};

/// How long a start waits for another program's lock. systemd gives a start 90 seconds.
const LOAD_TIMEOUT: Duration = Duration::from_mins(1);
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

    /// Waits for a locked file, and moves a damaged one to a name that nothing will overwrite.
    pub fn load(&self, now: Now) -> Result<Vec<Entry>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let read = |lock_timeout| {
            let connection = self.open(lock_timeout)?;
            let mut rows = connection.prepare("SELECT * FROM entries")?;
            rows.query_and_then([], |row| self.entry(row, now))?.collect::<Result<Vec<_>>>()
        };
        let mut outcome = read(Duration::ZERO);
        if outcome.as_ref().is_err_and(is_locked) {
            warn!("another program had locked {}, which delayed the start", self.path.display());
            outcome = read(LOAD_TIMEOUT);
        }
        outcome.or_else(|error| {
            let is_intact = error_code(&error).is_some_and(|code| {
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

    /// Each use opens the file again, so that a disk that has recovered is used again.
    fn open(&self, lock_timeout: Duration) -> Result<Connection> {
        fs::create_dir_all(files::folder_of(&self.path))?;
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(lock_timeout)?;
        // A commit is the deletion of the journal. Only EXTRA syncs the folder after that.
        connection.pragma_update(None, "synchronous", "EXTRA")?;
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

    /// Returns once the change is on the disk. A recovered entry never replaces a real one, which
    /// the file may hold if it could not be read at the start.
    pub fn save<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a Entry>,
        forgotten: impl IntoIterator<Item = &'a Key>,
        lock_timeout: Duration,
    ) -> Result<()> {
        let write = || {
            let mut connection = self.open(lock_timeout)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut put = transaction
                .prepare("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            let mut other_change = transaction.prepare(
                "SELECT 1 FROM entries WHERE kind = ? AND prefix = ? AND changed_at != ?",
            )?;
            for entry in entries {
                let (kind, prefix) = (entry.kind.to_string(), entry.prefix.to_string());
                let changed_at = entry.changed_at.to_string();
                if entry.is_recovered() && other_change.exists([&kind, &prefix, &changed_at])? {
                    continue;
                }
                put.execute(params![
                    kind,
                    prefix,
                    entry.state.to_string(),
                    entry.expires_at.map(|time| time.to_string()),
                    entry.reason,
                    entry.repeat,
                    changed_at,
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
            drop((put, other_change, forget));
            anyhow::Ok(transaction.commit()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn error_code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

/// Whether the cause is that another program holds the database's lock.
pub fn is_locked(error: &anyhow::Error) -> bool {
    error_code(error) == Some(ErrorCode::DatabaseBusy)
}

#[derive(Debug)]
struct NewerSchema;

impl std::fmt::Display for NewerSchema {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a later release wrote it; upgrade bot-filter, or choose another --state-dir")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{policy::bans::ledger::Kind, system::clock};

    #[test]
    fn a_commit_syncs_the_folder_too() {
        const EXTRA: u8 = 3;
        let folder = tempfile::tempdir().unwrap();
        let connection = Store::new(folder.path()).open(Duration::ZERO).unwrap();
        let level = connection.pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0));
        assert_eq!(level.unwrap(), EXTRA);
    }

    #[test]
    fn a_recovered_entry_is_stored_only_where_no_real_one_is() {
        let (folder, now) = (tempfile::tempdir().unwrap(), clock::now());
        let store = Store::new(folder.path());
        let prefixes = ["203.0.113.1/32", "203.0.113.2/32"].map(|text| text.parse().unwrap());
        let real = Entry::new(Kind::Ban, prefixes[0], "manual", "web1", now);
        let recovered = prefixes.map(|prefix| Entry::recovered((Kind::Ban, prefix), "web1", now));
        store.save([&real], [], Duration::ZERO).unwrap();
        store.save(&recovered, [], Duration::ZERO).unwrap();
        assert_eq!(store.load(now).unwrap(), [real, recovered[1].clone()]);
    }
}
