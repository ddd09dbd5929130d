//! Fetches the directories in which signing agents publish their keys, and keeps a copy of each.

use std::{
    fs,
    hash::Hasher,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{
    config::Settings,
    lists::download,
    policy::{
        identity::signatures::{
            Directory,
            keys::{KeySet, MAX_DIRECTORY_BYTES},
        },
        list::Location,
    },
    system::files,
};

/// What `lists update` calls them.
pub const NAME: &str = "keys";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    url: String,
    fetched_at: Timestamp,
    body: String,
}

#[derive(Serialize, Deserialize)]
pub struct DirectoryStatus {
    pub source: String,
    /// Those whose signatures it verifies.
    pub crawlers: Vec<String>,
    pub keys: usize,
    /// Those that are not Ed25519, or not valid now.
    pub unusable_keys: usize,
    pub fetched_at: Option<Timestamp>,
    pub error: Option<String>,
}

impl DirectoryStatus {
    pub fn new(directory: &Directory, settings: &Settings) -> Self {
        let agents = settings.catalog.agents.all().iter();
        let agents = agents.filter(|agent| agent.directory == directory.location);
        let mut crawlers: Vec<String> =
            agents.flat_map(|agent| &agent.crawlers).map(|crawler| crawler.id.clone()).collect();
        crawlers.dedup();
        let keys = directory.keys.valid_at(Timestamp::now()).count();
        Self {
            source: directory.location.to_string(),
            crawlers,
            keys,
            unusable_keys: directory.keys.listed() - keys,
            fetched_at: directory.fetched_at,
            error: directory.error.clone(),
        }
    }
}

/// No signature can verify without `--site`, so nothing is downloaded then.
pub fn may_fetch(location: &Location, settings: &Settings) -> bool {
    matches!(location, Location::File(_)) || !(settings.offline || settings.sites().is_empty())
}

fn stored_path(state_dir: &Path, url: &str) -> PathBuf {
    let mut hash = fnv::FnvHasher::default();
    hash.write(url.as_bytes());
    state_dir.join(format!("keys/{:016x}.json", hash.finish()))
}

/// Reads the file, or the copy of the last download. A copy that is damaged counts as none.
pub fn open(location: &Location, state_dir: &Path) -> Directory {
    let empty = Directory {
        location: location.clone(),
        keys: <_>::default(),
        fetched_at: None,
        error: None,
    };
    let url = match location {
        Location::File(path) => return after(&empty, download::key_file(path), Timestamp::now()),
        Location::Url(url) => url.as_str(),
        Location::Inline(_) | Location::Selector(_) => return empty,
    };
    let stored = fs::read(stored_path(state_dir, url)).ok();
    let stored = stored.and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
    match stored.filter(|stored| stored.version == VERSION && stored.url == url) {
        Some(stored) => after(&empty, KeySet::parse(stored.body.as_bytes()), stored.fetched_at),
        None => empty,
    }
}

/// A fetch that fails keeps the old keys. One that succeeds replaces them, even with none.
pub async fn fetch(old: &Directory, state_dir: &Path) -> Directory {
    let keys = match &old.location {
        Location::File(path) => download::key_file(path),
        Location::Url(url) => download_and_store(url, state_dir).await,
        Location::Inline(_) | Location::Selector(_) => return old.clone(),
    };
    after(old, keys, Timestamp::now())
}

fn after(old: &Directory, keys: Result<KeySet>, at: Timestamp) -> Directory {
    match keys {
        Ok(keys) => Directory { keys, fetched_at: Some(at), error: None, ..old.clone() },
        Err(error) => Directory { error: Some(format!("{error:#}")), ..old.clone() },
    }
}

async fn download_and_store(url: &url::Url, state_dir: &Path) -> Result<KeySet> {
    let mut response = download::get_without_redirects(url).await?;
    ensure!(response.status() == 200, "the server answered {}", response.status());
    let body = download::body_up_to(&mut response, MAX_DIRECTORY_BYTES).await?;
    let keys = KeySet::parse(&body)?;
    let (fetched_at, body) = (Timestamp::now(), String::from_utf8(body)?);
    let stored = Stored { version: VERSION, url: url.to_string(), fetched_at, body };
    let (path, bytes) = (stored_path(state_dir, url.as_str()), serde_json::to_vec(&stored)?);
    let store = move || files::replace(&path, |file| Ok(file.write_all(&bytes)?));
    if let Err(error) = tokio::task::spawn_blocking(store).await? {
        warn!("{error:#}");
    }
    Ok(keys)
}
