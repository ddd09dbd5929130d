//! Keeps the keys that sign passes, in memory and in the state folder.

use std::{
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use arc_swap::{ArcSwap, Guard};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{
    config::Fixed,
    policy::identity::passes::keys::{PassKeys, Secret},
    system::{clock, files},
};

const FILE: &str = "pass-keys.json";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    keys: Vec<Secret>,
}

pub struct Passes {
    keys: ArcSwap<PassKeys>,
    /// `None` if the keys are not to be stored.
    file: Option<PathBuf>,
}

impl Passes {
    /// A file that cannot be used costs visitors one more challenge, and is no reason not to start.
    pub fn open(fixed: &Fixed) -> Result<Self> {
        let mut file = fixed.listen.as_ref().map(|_| fixed.state_dir.join(FILE));
        let mut secrets = file.as_deref().map_or(Ok(Vec::new()), read).unwrap_or_else(|error| {
            warn!("passes will not outlast a restart: {error:#}");
            file = None;
            Vec::new()
        });
        let is_new = secrets.is_empty();
        let first = secrets.pop().map_or_else(new_secret, Ok)?;
        let passes = Self { keys: ArcSwap::from_pointee(PassKeys::new(first, secrets)), file };
        if is_new {
            passes.store();
        }
        Ok(passes)
    }

    pub fn keys(&self) -> Guard<Arc<PassKeys>> {
        self.keys.load()
    }

    /// Takes in the fleet's keys. Two calls must not overlap.
    pub fn pool(&self, others: Vec<Secret>) {
        let pooled = self.keys().pooled(others);
        if pooled.secrets() != self.keys().secrets() {
            self.keys.store(Arc::new(pooled));
            self.store();
        }
    }

    fn store(&self) {
        let Some(path) = &self.file else { return };
        let stored = Stored { version: VERSION, keys: self.keys().secrets() };
        let write = || {
            let mut draft = files::Draft::secret(path)?;
            draft.file().write_all(&serde_json::to_vec(&stored)?)?;
            draft.finish()
        };
        if let Err(error) = write() {
            warn!("passes will not outlast a restart: {error:#}");
        }
    }
}

fn new_secret() -> Result<Secret> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("cannot make a key for passes")?;
    Ok(Secret { created: clock::now().wall.as_second(), bytes })
}

/// Sets a damaged file aside. It fails for one that has to stay as it is.
fn read(path: &Path) -> Result<Vec<Secret>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    ensure!(
        json["version"].as_u64().is_none_or(|version| version <= VERSION),
        "a later release wrote {}; upgrade again, or remove it",
        path.display()
    );
    if let Ok(Stored { keys, .. }) = serde_json::from_value(json) {
        return Ok(keys);
    }
    let kept = files::set_aside(path)?;
    warn!("earlier passes are void, since their keys are damaged; the file is {}", kept.display());
    Ok(Vec::new())
}
