//! Keeps the ledger in SQLite, with what the daemon has learned and what it remembers of its fleet.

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
        bans::{
            fleet::Membership,
            ledger::{Entry, Key},
        },
        protection::learned::Lesson,
        time::Now,
    },
    system::files,
};

/// How long a start waits for another program's lock. systemd gives a start 90 seconds.
const LOAD_TIMEOUT: Duration = Duration::from_mins(1);
const SCHEMA_VERSION: usize = MIGRATIONS.len();
/// Each takes the database from the version that is its index to the next. They run with the first
/// write, so that a file on a full or read-only disk still opens.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE entries (
        kind TEXT NOT NULL, prefix TEXT NOT NULL, state TEXT NOT NULL, expires_at TEXT, reason TEXT NOT NULL,
        repeat INTEGER NOT NULL, changed_at TEXT NOT NULL, host TEXT NOT NULL, shortens INTEGER NOT NULL,
        boot TEXT NOT NULL, deadline_ms INTEGER, lifted_at TEXT,
        PRIMARY KEY (kind, prefix)
    ) WITHOUT ROWID;",
    "ALTER TABLE entries ADD COLUMN cause TEXT;
    CREATE TABLE learned (
        finding TEXT NOT NULL, prefix TEXT NOT NULL, seen_at TEXT NOT NULL, PRIMARY KEY (finding, prefix)
    ) WITHOUT ROWID;
    CREATE TABLE fleet (name TEXT NOT NULL, in_step_at TEXT NOT NULL, forgotten_until TEXT NOT NULL);",
];

/// All that the database holds.
#[derive(Default)]
pub struct Stored {
    pub entries: Vec<Entry>,
    pub lessons: Vec<Lesson>,
    /// With the name of the fleet that it is of.
    pub membership: Option<(String, Membership)>,
}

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
    pub fn load(&self, now: Now) -> Result<Stored> {
        if !self.path.exists() {
            return Ok(Stored::default());
        }
        let read = |lock_timeout| self.read(&self.open(lock_timeout)?, now);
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
        Ok(connection)
    }

    fn read(&self, connection: &Connection, now: Now) -> Result<Stored> {
        let (version, mut stored) = (version_of(connection)?, Stored::default());
        if version >= 1 {
            let mut rows = connection.prepare("SELECT * FROM entries")?;
            let entries = rows.query_and_then([], |row| self.entry(row, version, now))?;
            stored.entries = entries.collect::<Result<_>>()?;
        }
        if version >= 2 {
            let mut rows = connection.prepare("SELECT * FROM learned")?;
            stored.lessons = rows.query_and_then([], lesson)?.collect::<Result<_>>()?;
            let mut rows = connection.prepare("SELECT * FROM fleet")?;
            stored.membership = rows.query_and_then([], membership)?.next().transpose()?;
        }
        Ok(stored)
    }

    fn entry(&self, row: &Row, version: usize, now: Now) -> Result<Entry> {
        let text = |column: &str| row.get::<_, String>(column);
        let time = |column: &str| {
            anyhow::Ok(row.get::<_, Option<String>>(column)?.map(|time| time.parse()).transpose()?)
        };
        let cause: Option<String> = if version >= 2 { row.get("cause")? } else { None };
        let entry = Entry {
            kind: text("kind")?.parse().map_err(anyhow::Error::msg)?,
            prefix: text("prefix")?.parse()?,
            state: text("state")?.parse().map_err(anyhow::Error::msg)?,
            expires_at: time("expires_at")?,
            lifted_at: time("lifted_at")?,
            reason: text("reason")?.into(),
            cause: cause.map(|json| serde_json::from_str(&json)).transpose()?,
            repeat: row.get("repeat")?,
            changed_at: text("changed_at")?.parse()?,
            host: text("host")?.into(),
            shortens: row.get("shortens")?,
            deadline: row
                .get::<_, Option<i64>>("deadline_ms")?
                .map(|ms| Duration::from_millis(ms.unsigned_abs())),
        };
        let entry = entry.migrated();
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
        self.write(lock_timeout, |transaction| {
            let mut put = transaction
                .prepare("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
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
                    entry.cause.as_ref().map(serde_json::to_string).transpose()?,
                ])?;
            }
            let mut forget =
                transaction.prepare("DELETE FROM entries WHERE kind = ? AND prefix = ?")?;
            for (kind, prefix) in forgotten {
                forget.execute([kind.to_string(), prefix.to_string()])?;
            }
            Ok(())
        })
    }

    pub fn save_lessons<'a>(
        &self,
        lessons: impl IntoIterator<Item = &'a Lesson>,
        lock_timeout: Duration,
    ) -> Result<()> {
        self.write(lock_timeout, |transaction| {
            let mut put = transaction.prepare("REPLACE INTO learned VALUES (?, ?, ?)")?;
            let mut forget =
                transaction.prepare("DELETE FROM learned WHERE finding = ? AND prefix = ?")?;
            for Lesson { finding, prefix, seen_at } in lessons {
                let (finding, prefix) = (finding.to_string(), prefix.to_string());
                match seen_at {
                    Some(seen_at) => put.execute([finding, prefix, seen_at.to_string()])?,
                    None => forget.execute([finding, prefix])?,
                };
            }
            Ok(())
        })
    }

    pub fn save_membership(
        &self,
        (name, membership): &(String, Membership),
        lock_timeout: Duration,
    ) -> Result<()> {
        self.write(lock_timeout, |transaction| {
            let [in_step_at, forgotten_until] =
                [membership.in_step_at, membership.forgotten_until].map(|time| time.to_string());
            transaction.execute("DELETE FROM fleet", [])?;
            transaction.execute(
                "INSERT INTO fleet VALUES (?, ?, ?)",
                [name, &in_step_at, &forgotten_until],
            )?;
            Ok(())
        })
    }

    /// Makes a change in one transaction, along with any migration that is due.
    fn write(
        &self,
        lock_timeout: Duration,
        change: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        let write = || {
            let mut connection = self.open(lock_timeout)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (version, migration) in
                MIGRATIONS.iter().enumerate().skip(version_of(&transaction)?)
            {
                transaction.execute_batch(&format!(
                    "{migration} PRAGMA user_version = {};",
                    version + 1
                ))?;
            }
            change(&transaction)?;
            anyhow::Ok(transaction.commit()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn version_of(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version as usize <= SCHEMA_VERSION, NewerSchema);
    Ok(version as usize)
}

fn lesson(row: &Row) -> Result<Lesson> {
    let text = |column: &str| row.get::<_, String>(column);
    Ok(Lesson {
        finding: text("finding")?.parse().map_err(anyhow::Error::msg)?,
        prefix: text("prefix")?.parse()?,
        seen_at: Some(text("seen_at")?.parse()?),
    })
}

fn membership(row: &Row) -> Result<(String, Membership)> {
    let text = |column: &str| row.get::<_, String>(column);
    let (in_step_at, forgotten_until) =
        (text("in_step_at")?.parse()?, text("forgotten_until")?.parse()?);
    Ok((text("name")?, Membership { in_step_at, forgotten_until }))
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
        assert_eq!(store.load(now).unwrap().entries, [real, recovered[1].clone()]);
    }
}
