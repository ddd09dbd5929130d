//! Keeps each key directory fresh, on a schedule that clients can hurry to once a minute at most.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tracing::{info, warn};

use super::{current::Current, supervisor::Supervisor};
use crate::{
    config::Settings,
    key_directories::{self, DirectoryStatus},
    policy::{
        identity::{
            failure::Failure,
            signatures::{
                Candidate,
                directory::{Directory, MIN_REFETCH_INTERVAL},
                keys::Key,
            },
        },
        list::Location,
        time::Now,
    },
    system::{clock, sync::locked},
};

pub struct Keys {
    current: Arc<Current>,
    supervisor: Supervisor,
    entries: Mutex<Vec<ScheduledDirectory>>,
}

struct ScheduledDirectory {
    directory: Directory,
    /// The uptime of the next fetch.
    due: Duration,
    /// Whether a key id that it lacks has been asked for since the last fetch began.
    is_wanted: bool,
    /// The uptime from which that may bring the next fetch forward.
    may_hurry_at: Duration,
    is_being_fetched: bool,
}

impl ScheduledDirectory {
    fn is_due(&self, now: Now) -> bool {
        self.due <= now.uptime || self.is_wanted && self.may_hurry_at <= now.uptime
    }
}

impl Keys {
    pub fn new(current: Arc<Current>, supervisor: Supervisor) -> Self {
        let keys = Self { current, supervisor, entries: Mutex::default() };
        keys.follow_settings();
        keys
    }

    /// Keeps the state of each URL that the settings still name, and reads every file again.
    pub fn follow_settings(&self) {
        let settings = self.current.view().settings.clone();
        let open = |location| ScheduledDirectory {
            directory: key_directories::open(location, &settings.fixed.state_dir),
            due: Duration::ZERO,
            is_wanted: false,
            may_hurry_at: Duration::ZERO,
            is_being_fetched: false,
        };
        let mut new: Vec<ScheduledDirectory> =
            settings.catalog.agents.directories().into_iter().map(open).collect();
        let mut entries = locked(&self.entries);
        for old in entries.drain(..) {
            let same = new.iter_mut().find(|new| new.directory.location == old.directory.location);
            if let (Some(same), Location::Url(_)) = (same, &old.directory.location) {
                *same = old;
            }
        }
        *entries = new;
    }

    /// The key that a signature names. If there is none, the agent may just have changed its keys.
    pub fn find(
        &self,
        candidate: &Candidate,
        settings: &Settings,
        now: Now,
    ) -> Result<Key, Failure> {
        let (mut entries, location) = (locked(&self.entries), &candidate.agent.directory);
        let entry = entries.iter_mut().find(|entry| entry.directory.location == *location);
        let entry = entry.ok_or(Failure::NoKeys)?;
        if let Some(key) = entry.directory.key(&candidate.signature.key_id, now.wall) {
            return Ok(key.clone());
        }
        entry.is_wanted = true;
        let awaits_a_fetch = entry.is_being_fetched
            || entry.is_due(now) && key_directories::may_fetch(location, settings);
        let Directory { fetched_at, error, .. } = &entry.directory;
        let is_in_doubt = awaits_a_fetch || fetched_at.is_none() || error.is_some();
        Err(if is_in_doubt { Failure::NoKeys } else { Failure::UnknownKey })
    }

    /// Starts each fetch whose time has come.
    pub fn start_due(self: &Arc<Self>) {
        let (settings, now) = (self.current.view().settings.clone(), clock::now());
        if settings.fixed.listen.is_none() {
            return;
        }
        for entry in locked(&self.entries).iter_mut() {
            if entry.is_due(now)
                && !entry.is_being_fetched
                && key_directories::may_fetch(&entry.directory.location, &settings)
            {
                if entry.is_wanted {
                    entry.may_hurry_at = now.uptime + MIN_REFETCH_INTERVAL;
                }
                (entry.is_being_fetched, entry.is_wanted) = (true, false);
                let (keys, old) = (self.clone(), entry.directory.clone());
                self.supervisor.spawn("a key directory's refresh", async move {
                    keys.refresh(&old).await;
                });
            }
        }
    }

    /// `lists update`: fetches them all, and waits for the result.
    pub async fn update(&self) -> Vec<DirectoryStatus> {
        let (settings, mut directories) =
            (self.current.view().settings.clone(), self.directories());
        directories.retain(|directory| key_directories::may_fetch(&directory.location, &settings));
        join_all(directories.iter().map(|old| self.refresh(old))).await
    }

    async fn refresh(&self, old: &Directory) -> DirectoryStatus {
        let settings = self.current.view().settings.clone();
        let new = key_directories::fetch(old, &settings.fixed.state_dir).await;
        let status = DirectoryStatus::new(&new, &settings);
        match &new.error {
            Some(error) if old.error != new.error => {
                warn!(directory = status.source, "not refreshed: {error}");
            }
            None if old.keys.count() != new.keys.count() || old.error.is_some() => {
                info!(directory = status.source, keys = status.keys, "refreshed");
            }
            _ => {}
        }
        let mut entries = locked(&self.entries);
        if let Some(entry) =
            entries.iter_mut().find(|entry| entry.directory.location == new.location)
        {
            entry.due = clock::now().uptime + new.refresh_after().min(settings.refresh);
            entry.is_being_fetched = false;
            // Another fetch may have brought newer keys while this one was failing.
            match new.error {
                Some(error) => entry.directory.error = Some(error),
                None => entry.directory = new,
            }
        }
        status
    }

    fn directories(&self) -> Vec<Directory> {
        locked(&self.entries).iter().map(|entry| entry.directory.clone()).collect()
    }

    pub fn statuses(&self) -> Vec<DirectoryStatus> {
        let settings = self.current.view().settings.clone();
        self.directories()
            .iter()
            .map(|directory| DirectoryStatus::new(directory, &settings))
            .collect()
    }
}
