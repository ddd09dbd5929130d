//! What `init` has changed on this host. It is a stored format.
//!
//! A change is written down before it is made, so the record may hold one that never happened. Taking
//! a change back must therefore be harmless if it was not made, or has been taken back already.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::additions::Addition;
use crate::{
    system::files,
    web_servers::{server::Server, wiring::Link},
};

/// It names files and packages for root to remove, so it is not in the folder that the daemon can
/// write to.
pub const PATH: &str = "/etc/bot-filter/init.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "kebab-case")]
pub enum Change {
    /// There was no configuration file.
    Config,
    Setting(Addition),
    /// `dry-run` was set to false.
    Enforced,
    /// There was no state folder.
    StateFolder {
        path: PathBuf,
    },
    Started {
        state_folder: PathBuf,
    },
    Restarted,
    Enabled,
    Packages {
        server: Server,
        names: Vec<String>,
    },
    Folder {
        server: Server,
        path: PathBuf,
    },
    File {
        server: Server,
        path: PathBuf,
        sha256: String,
    },
    /// It loads Apache's Lua module.
    Module {
        server: Server,
        link: Link,
    },
    /// It puts the snippet in force.
    Include {
        server: Server,
        link: Link,
    },
    Reloaded {
        server: Server,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// The changes of the runs that came to their end.
    pub finished: Vec<Change>,
    /// The changes of the run under way. If none is under way, they are yet to be taken back.
    pub unfinished: Vec<Change>,
}

impl Record {
    pub fn load() -> Result<Self> {
        match fs::read_to_string(PATH) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { version: VERSION, finished: Vec::new(), unfinished: Vec::new() })
            }
            read => Self::parse(&read.with_context(|| format!("cannot read {PATH}"))?),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = || {
            format!(
                "{PATH} is damaged, so init cannot tell what it has added. Remove that by hand, as \
                 the manual's setting-up.md shows, and then delete the file"
            )
        };
        let Versioned { version } = serde_json::from_str(text).with_context(damaged)?;
        ensure!(version <= VERSION, "{PATH} is from a later release of bot-filter; use that one");
        serde_json::from_str(text).with_context(damaged)
    }

    pub fn is_empty(&self) -> bool {
        self.finished.is_empty() && self.unfinished.is_empty()
    }

    /// The keys that a finished run has added. One that is gone now was removed on purpose.
    pub fn added_keys(&self) -> Vec<String> {
        let key = |change: &Change| match change {
            Change::Setting(addition) => Some(addition.key.clone()),
            _ => None,
        };
        self.finished.iter().filter_map(key).collect()
    }

    /// Writes down changes that are about to be made.
    pub fn begin(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.unfinished.extend(changes);
        self.save()
    }

    pub fn finish(&mut self) -> Result<()> {
        if self.unfinished.is_empty() {
            return Ok(());
        }
        let earlier = self.finished.len();
        self.finished.append(&mut self.unfinished);
        self.save().inspect_err(|_| self.unfinished = self.finished.split_off(earlier))
    }

    /// Marks every change as one to take back.
    pub fn give_up_all(&mut self) -> Result<()> {
        self.unfinished.splice(..0, self.finished.drain(..));
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        if self.is_empty() {
            return files::remove(Path::new(PATH));
        }
        let text = serde_json::to_string_pretty(self)?;
        files::replace(Path::new(PATH), |file| Ok(writeln!(file, "{text}")?))
    }
}

/// Tells whether a file is still the one that was written.
pub fn sha256(contents: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, contents);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It never changes.
    const VERSION_1: &str = include_str!("../../../tests/fixtures/init-v1.json");

    #[test]
    fn version_1_is_read_and_written_back_the_same() {
        let record = Record::parse(VERSION_1).unwrap();
        assert_eq!(record.added_keys(), ["dry-run"]);
        let stored: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(serde_json::to_value(&record).unwrap(), stored);
    }

    #[test]
    fn a_later_version_and_a_damaged_record_each_name_their_fix() {
        let error = |text| Record::parse(text).unwrap_err().to_string();
        assert!(error(r#"{"version": 2, "steps": []}"#).contains("later release"));
        assert!(error(&VERSION_1[..90]).contains("by hand"));
    }
}
