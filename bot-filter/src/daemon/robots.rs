//! Follows each host's robots.txt, and counts the verified crawlers that break it.
//!
//! Its earlier versions are kept in `robots/HOST.json`, in format 1.

use std::{
    collections::BTreeMap,
    fs,
    io::{ErrorKind, Write},
    path::Path,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{
    config::{Settings, values::RobotsFile},
    control::ViolationCount,
    policy::{
        identity::{catalog::Catalog, crawler::Crawler},
        request::{Request, hosts::bare, path},
        robots::{
            self, Robots,
            history::{History, Version, Violation},
        },
    },
    system::{files, stalls, sync::locked},
};

const FORMAT: u32 = 1;
const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// Each version's start, and its bytes percent-encoded.
    versions: Vec<(Timestamp, String)>,
}

#[derive(Clone)]
struct Host {
    source: RobotsFile,
    modified: Option<SystemTime>,
    history: History,
}

#[derive(Default)]
pub struct Watch {
    hosts: ArcSwap<Vec<Host>>,
    /// By crawler.
    violations: Mutex<BTreeMap<String, ViolationCount>>,
}

impl Watch {
    /// Reads each file that has changed.
    pub fn follow(&self, settings: &Settings) {
        let known = self.hosts.load();
        let hosts = settings.robots.iter().filter_map(|source| {
            let known = known.iter().find(|host| host.source == *source);
            read_if_changed(source, known, &settings.fixed.state_dir).or_else(|| known.cloned())
        });
        self.hosts.store(Arc::new(hosts.collect()));
    }

    pub fn violation(
        &self,
        catalog: &Catalog,
        crawler: &Crawler,
        request: &Request,
        now: Timestamp,
    ) -> Option<Violation> {
        let (hosts, name) = (self.hosts.load(), bare(request.host.as_bytes()));
        let own = hosts.iter().find(|host| {
            host.source.host.as_ref().is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(name))
        });
        let host = own.or_else(|| hosts.iter().find(|host| host.source.host.is_none()))?;
        let path = path::Path::new(&request.target);
        host.history.violation(|robots| robots.is_violated(catalog, crawler, &path), now)
    }

    pub fn count(&self, crawler: &Crawler, violation: Violation) {
        let mut violations = locked(&self.violations);
        let first = || ViolationCount { crawler: crawler.id.clone(), requests: 0, in_grace: 0 };
        let count = violations.entry(crawler.id.clone()).or_insert_with(first);
        count.requests += 1;
        count.in_grace += u64::from(violation == Violation::InGrace);
    }

    pub fn counts(&self) -> Vec<ViolationCount> {
        locked(&self.violations).values().cloned().collect()
    }
}

fn version(since: Timestamp, file: Vec<u8>) -> Version {
    Version { since, robots: Arc::new(Robots::parse(&file).unwrap_or_default()), file: file.into() }
}

/// `None` if the file is as `known` has it, or if its file system has stalled.
fn read_if_changed(source: &RobotsFile, known: Option<&Host>, state_dir: &Path) -> Option<Host> {
    let modified = stalls::metadata(&source.path).and_then(|file| file.modified()).ok();
    if known.is_some_and(|host| host.modified == modified) {
        return None;
    }
    let file = match stalls::read_up_to(&source.path, robots::MAX_BYTES) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::TimedOut => return None,
        Err(error) => {
            // A file that cannot be read forbids nothing.
            warn!("cannot read {}: {error}", source.path.display());
            Vec::new()
        }
    };
    let stored = state_dir.join(format!("robots/{}.json", source.host.as_deref().unwrap_or("_")));
    let mut history = known.map_or_else(|| load(&stored), |host| host.history.clone());
    if let Err(error) = update(&mut history, file, modified, &stored) {
        warn!("{error:#}");
    }
    Some(Host { source: source.clone(), modified, history })
}

fn update(
    history: &mut History,
    file: Vec<u8>,
    modified: Option<SystemTime>,
    stored: &Path,
) -> Result<()> {
    if history.0.last().is_none_or(|current| *current.file != file) {
        // A deployment may keep a file's old time, so that is believed only the first time.
        let since = modified.filter(|_| history.0.is_empty()).and_then(|time| time.try_into().ok());
        history.add(version(since.unwrap_or_else(Timestamp::now), file));
        let encoded =
            |version: &Version| (version.since, percent_encode(&version.file, ESCAPED).to_string());
        let json = serde_json::to_vec(&Stored {
            format: FORMAT,
            versions: history.0.iter().map(encoded).collect(),
        })?;
        files::replace(stored, |file| Ok(file.write_all(&json)?))?;
    }
    Ok(())
}

fn load(path: &Path) -> History {
    let decode = |json: Vec<u8>| {
        let stored: Stored = serde_json::from_slice(&json)?;
        ensure!(stored.format == FORMAT, "it has format {}", stored.format);
        Ok(stored
            .versions
            .into_iter()
            .map(|(since, file)| version(since, percent_decode_str(&file).collect()))
            .collect())
    };
    let versions = fs::read(path).map_or(Ok(Vec::new()), decode).unwrap_or_else(|error| {
        let kept = files::set_aside(path).unwrap_or(path.into());
        warn!("{} was corrupt, and is now {}: {error:#}", path.display(), kept.display());
        // Nothing is known of the last day, so it counts as one with no rules.
        vec![version(Timestamp::now(), Vec::new())]
    });
    History(versions)
}
