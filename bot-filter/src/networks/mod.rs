//! Gets the tables that say who runs each address: from their files, their servers or the cache.

mod cache;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use tracing::warn;
use url::Url;

use self::cache::{Snapshot, Stamp};
use crate::{
    formats::networks::read,
    lists::{download, half_written},
    policy::{list::Location, networks::Networks},
};

pub const DEFAULT_SOURCE: &str = "https://iptoasn.com/data/ip2asn-combined.tsv.gz";
/// What `lists update` calls all the sources.
pub const NAME: &str = "networks";
/// A smaller file is read again faster than its copy is written.
const MIN_CACHED_FILE_BYTES: u64 = 256 << 10;

/// One value of `--networks`, and its last good copy.
#[derive(Clone, Debug)]
pub struct Source {
    pub location: Location,
    cache: PathBuf,
    copy: Option<Snapshot>,
    /// Why the latest fetch failed, if it did.
    pub error: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceStatus {
    pub source: String,
    pub ranges: usize,
    pub fetched_at: Option<Timestamp>,
    pub error: Option<String>,
}

impl Source {
    /// Uses no network. A local file that cannot be read is an error.
    pub fn open(location: &Location, state_dir: &Path) -> Result<Self> {
        let cache = cache::path(state_dir, location);
        let copy = cache::load(&cache).ok();
        let mut source = Self { location: location.clone(), cache, copy, error: None };
        if let Location::File(path) = location {
            let copy = source.read_file(path).with_context(|| format!("--networks {location}"))?;
            // With the cached copy in force, `lists update networks --force` can still be run.
            match source.keep_if_whole(path, copy, false) {
                Ok(copy) => source.copy = Some(copy),
                Err(error) => {
                    warn!("--networks {location}: {error:#}");
                    source.error = Some(format!("{error:#}"));
                }
            }
        }
        Ok(source)
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.location, Location::Url(_))
    }

    /// Whether it is a download that has no copy, or one older than `age`.
    pub fn is_due(&self, age: Duration) -> bool {
        let is_recent = |at| Timestamp::now().duration_since(at).unsigned_abs() < age;
        self.is_remote() && !self.status().fetched_at.is_some_and(is_recent)
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        let table = |source: &Self| source.copy.as_ref().map(|copy| Arc::as_ptr(&copy.table));
        table(self) == table(other)
    }

    pub fn status(&self) -> SourceStatus {
        SourceStatus {
            source: self.location.to_string(),
            ranges: self.copy.as_ref().map_or(0, |copy| copy.table.ranges()),
            fetched_at: self.copy.as_ref().and_then(|copy| copy.stamp.fetched_at),
            error: self.error.clone(),
        }
    }

    /// Reads the source again. A failure keeps the last good copy, and is the source's error.
    /// `force` accepts a copy that has lost many of its ranges.
    pub async fn fetch(&self, force: bool) -> Self {
        let fetched = match &self.location {
            Location::Url(url) => self.download(url, force).await,
            Location::File(path) => {
                block_in_place(|| self.keep_if_whole(path, self.read_file(path)?, force))
            }
            _ => return self.clone(),
        };
        match fetched {
            Ok(copy) => Self { copy: Some(copy), error: None, ..self.clone() },
            Err(error) => Self { error: Some(format!("{error:#}")), ..self.clone() },
        }
    }

    fn read_file(&self, path: &Path) -> Result<Snapshot> {
        let file = Some(half_written::version(path)?);
        if let Some(copy) = self.copy.as_ref().filter(|copy| copy.stamp.file == file) {
            return Ok(copy.clone());
        }
        let table = Arc::new(read(&download::list_file(path)?)?);
        Ok(Snapshot { table, stamp: Stamp { file, ..Stamp::default() } })
    }

    /// Refuses a copy of a file that may be half written, and caches any other.
    fn keep_if_whole(&self, path: &Path, new: Snapshot, force: bool) -> Result<Snapshot> {
        match &self.copy {
            Some(old) if old.stamp.file == new.stamp.file => return Ok(new),
            Some(old) if new.table.ranges() < old.table.ranges() && !force => {
                old.table.check_shrinkage(&new.table)?;
                half_written::check_at_rest(&new.stamp.file, || half_written::version(path).ok())?;
            }
            _ => {}
        }
        // An older copy that stayed in the cache would hold this one back at the next start.
        let is_large = new.stamp.file.is_some_and(|(_, size, ..)| size >= MIN_CACHED_FILE_BYTES);
        if is_large || self.cache.exists() {
            self.save(&new);
        }
        Ok(new)
    }

    async fn download(&self, url: &Url, force: bool) -> Result<Snapshot> {
        let old = self.copy.as_ref().filter(|_| !force);
        let known = old.map(|copy| copy.stamp.validators.clone()).unwrap_or_default();
        let (table, validators) = match (download::list(url, &known).await?, old) {
            (None, Some(old)) => (old.table.clone(), known),
            (None, None) => bail!("the server answered 304 to a plain request"),
            (Some((body, validators)), _) => {
                let table = block_in_place(|| read(&body))?;
                if let Some(old) = old {
                    old.table.check_shrinkage(&table)?;
                }
                (Arc::new(table), validators)
            }
        };
        let stamp = Stamp { fetched_at: Some(Timestamp::now()), validators, file: None };
        let copy = Snapshot { table, stamp };
        block_in_place(|| self.save(&copy));
        Ok(copy)
    }

    /// A cache that cannot be written costs only the next start, so it is no error.
    fn save(&self, copy: &Snapshot) {
        if let Err(error) = cache::save(&self.cache, copy) {
            warn!("the table of networks is not cached: {error:#}");
        }
    }
}

pub fn open_all(locations: &[Location], state_dir: &Path) -> Result<Vec<Source>> {
    locations.iter().map(|location| Source::open(location, state_dir)).collect()
}

/// `is_needed` says whether the settings depend on the tables.
pub fn combine(sources: &[Source], is_needed: bool) -> Networks {
    let copies = sources.iter().filter_map(|source| source.copy.as_ref());
    let tables: Vec<_> = copies.map(|copy| copy.table.clone()).collect();
    Networks { is_waiting: is_needed && tables.len() < sources.len().max(1), tables }
}

/// One line that says what is missing, if a source has no copy.
pub fn missing(sources: &[Source]) -> Option<String> {
    let source = sources.iter().find(|source| source.copy.is_none())?;
    let cause = source.error.as_deref().unwrap_or("it has not been downloaded");
    Some(format!(
        "there is no copy of the table of networks, {}: {cause}. Download it, and name the file \
         with --networks",
        source.location
    ))
}

/// What the settings lose for as long as a table that they need is missing.
pub fn waiting(sources: &[Source], networks: &Networks) -> Option<String> {
    let cause = missing(sources).unwrap_or_else(|| "--networks names no table".into());
    networks.is_waiting.then(|| {
        format!(
            "no address has a network or country yet, so sources such as AS14061 match nobody, \
             and blocklists wait if `allow` names one. That is because {cause}"
        )
    })
}
