//! Keeps this host's bans, allows and passes' keys in step with the fleet's. Nothing ever waits for it.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ipnet::IpNet;
use jiff::Timestamp;
use tokio::{task::block_in_place, time::timeout};
use tracing::{info, warn};

use super::{
    bans::{Bans, Outbox},
    passes::Passes,
};
use crate::{
    control::FleetStatus,
    fleet::{BatchSize, Connection, Cursor, Server},
    policy::bans::{
        fleet::{Membership, is_worth_offering},
        ledger::{Entry, Key, Kind},
    },
    system::{clock, sync::locked},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const KEYS_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// The most entries that are read under one lock of the ledger, since changes wait for that lock.
const MAX_ENTRIES_PER_LOCK: usize = 1024;

struct Health {
    /// When this host last had nothing to send or to read.
    in_step_at: Instant,
    /// The reason that it is not connected, or `None` while it is.
    error: Option<String>,
    /// How many entries the current full sync has yet to offer.
    backlog: usize,
}

/// How far this host has got in a full sync, in which it offers every entry that it has and reads
/// every entry that Redis has. It outlives a connection, so that a bad link still makes progress.
#[derive(Default)]
struct Progress {
    cursor: Cursor,
    /// The entries that are yet to be offered. New changes go ahead of them.
    backlog: Vec<Key>,
    batch_size: BatchSize,
    /// While the connection was down, Redis may have gone back to an older copy of its data. So
    /// another full sync follows this one.
    was_interrupted: bool,
    /// Whether the latest exchange left nothing to send or to read.
    is_in_step: bool,
    membership: Membership,
    /// Whether anything has been sent or read since the membership was last stored.
    has_news: bool,
}

pub struct Fleet {
    server: Server,
    bans: Arc<Bans>,
    /// `None` if this host answers no web server.
    passes: Option<Arc<Passes>>,
    health: Mutex<Health>,
}

impl Fleet {
    pub fn new(server: Server, bans: Arc<Bans>, passes: Option<Arc<Passes>>) -> Self {
        let health =
            Health { in_step_at: Instant::now(), error: Some("connecting".into()), backlog: 0 };
        Self { server, bans, passes, health: Mutex::new(health) }
    }

    pub fn status(&self) -> FleetStatus {
        let health = locked(&self.health);
        FleetStatus {
            server: self.server.to_string(),
            connected: health.error.is_none(),
            lag_seconds: health.in_step_at.elapsed().as_secs_f64(),
            pending: health.backlog + self.bans.outbox().map_or(0, Outbox::len),
            error: health.error.clone(),
        }
    }

    pub async fn share(self: Arc<Self>) -> Result<()> {
        let outbox = self.bans.outbox().context("there is no fleet")?;
        let membership = self.bans.membership(&self.name());
        let mut progress = Progress { membership, ..Progress::default() };
        self.start_full_sync(&mut progress);
        loop {
            let Err(error) = self.run_connection(outbox, &mut progress).await;
            let error = Some(error.to_string());
            if std::mem::replace(&mut locked(&self.health).error, error.clone()) != error {
                warn!(server = %self.server, error, "deciding alone until the fleet is back");
            }
            // Dropping the keys of forgotten entries bounds the outbox during a long outage.
            let mut waiting = outbox.take(usize::MAX);
            block_in_place(|| waiting.retain(|key| self.bans.ledger().get(*key).is_some()));
            outbox.post(waiting);
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn run_connection(&self, outbox: &Outbox, progress: &mut Progress) -> Result<Infallible> {
        let mut connection = Connection::open(&self.server).await?;
        let (mut keys_due, mut keys_failed) = (Instant::now(), false);
        loop {
            if Instant::now() >= keys_due {
                keys_due = Instant::now() + KEYS_INTERVAL;
                // Bans are still shared with a server that turns the keys down.
                let outcome = self.pool_keys(&mut connection).await;
                if let (Err(error), false) = (&outcome, keys_failed) {
                    warn!(server = %self.server, %error, "cannot share the keys of passes");
                }
                keys_failed = outcome.is_err();
            }
            let size = progress.batch_size.get();
            let mut keys = outbox.take(size);
            let kept = progress.backlog.len().saturating_sub(size - keys.len());
            keys.extend(progress.backlog.drain(kept..));
            let changes = self.entries_of(&keys);

            // A host that returns goes by what Redis has, so it must be whole before it says that.
            let is_whole = keys.is_empty() && progress.is_in_step;
            let forgotten_until =
                if is_whole { progress.membership.forgotten_until } else { <_>::default() };
            let membership = Membership { forgotten_until, ..progress.membership };
            let (started, asked_at) = (Instant::now(), clock::now().wall);
            let batch =
                match connection.exchange(&changes, &mut progress.cursor, size, membership).await {
                    Ok(batch) => batch,
                    Err(error) => {
                        outbox.post(keys);
                        progress.batch_size.after_failure();
                        (progress.was_interrupted, progress.is_in_step) = (true, false);
                        return Err(error);
                    }
                };
            progress
                .batch_size
                .after_success(keys.len().max(batch.entries.len()), started.elapsed());
            locked(&self.health).backlog = progress.backlog.len();
            if locked(&self.health).error.take().is_some() {
                info!(server = %self.server, "joined the fleet");
            }
            progress.has_news |= !keys.is_empty() || !batch.entries.is_empty();
            self.take_in(batch.entries, &batch.turned_down, progress.membership);

            progress.is_in_step = false;
            let is_done = batch.is_last && progress.backlog.is_empty();
            if batch.data_was_lost {
                warn!(
                    server = %self.server,
                    "Redis has lost its data, so this host offers its entries again; if that \
                     repeats, raise the server's maxmemory"
                );
                self.start_full_sync(progress);
                // A server that is short of memory may lose them again at once.
                tokio::time::sleep(RETRY_DELAY).await;
            } else if is_done && progress.was_interrupted {
                self.start_full_sync(progress);
            } else if is_done && outbox.len() == 0 {
                self.note_being_in_step(progress, asked_at, batch.forgotten_until);
                let _ = timeout(POLL_INTERVAL, outbox.posted.notified()).await;
            }
        }
    }

    fn entries_of(&self, keys: &[Key]) -> Vec<Entry> {
        // Most polls have nothing to send, and need not move to a thread that may wait.
        if keys.is_empty() {
            return Vec::new();
        }
        let entry_of = |key: &Key| self.bans.ledger().get(*key).cloned();
        block_in_place(|| keys.iter().filter_map(entry_of).collect())
    }

    async fn pool_keys(&self, connection: &mut Connection) -> Result<()> {
        if let Some(passes) = &self.passes {
            let own = passes.keys().secrets();
            let all = connection.pool_pass_keys(&own).await?;
            block_in_place(|| passes.pool(all));
        }
        Ok(())
    }

    fn take_in(&self, arrivals: Vec<Entry>, turned_down: &[Key], membership: Membership) {
        let mut outcome = Ok(());
        if !turned_down.is_empty() {
            outcome = block_in_place(|| self.bans.end_the_lifted(turned_down, membership));
        }
        if !arrivals.is_empty() {
            outcome = outcome.and(block_in_place(|| self.bans.merge(arrivals)));
        }
        if let Err(error) = outcome {
            warn!("{error:#}");
        }
    }

    fn note_being_in_step(
        &self,
        progress: &mut Progress,
        at: Timestamp,
        forgotten_until: Timestamp,
    ) {
        locked(&self.health).in_step_at = Instant::now();
        let earlier = progress.membership.forgotten_until;
        progress.membership =
            Membership { in_step_at: at, forgotten_until: earlier.max(forgotten_until) };
        progress.is_in_step = true;
        if std::mem::take(&mut progress.has_news) || earlier < forgotten_until {
            block_in_place(|| self.bans.note_membership(self.name(), progress.membership));
        }
    }

    /// What a host remembers of one fleet says nothing of another.
    fn name(&self) -> String {
        format!("{} {}", self.server, self.server.keys()[0])
    }

    fn start_full_sync(&self, progress: &mut Progress) {
        progress.cursor.rewind();
        progress.backlog = block_in_place(|| self.keys_to_offer());
        progress.was_interrupted = false;
        locked(&self.health).backlog = progress.backlog.len();
    }

    /// Walks the ledger by ranges of addresses, and halves any that is too full for one lock.
    fn keys_to_offer(&self) -> Vec<Key> {
        let mut ranges: Vec<Key> = Vec::new();
        for everywhere in [IpNet::V4(<_>::default()), IpNet::V6(<_>::default())] {
            ranges.extend([(Kind::Allow, everywhere), (Kind::Ban, everywhere)]);
        }
        let mut keys = Vec::new();
        while let Some((kind, range)) = ranges.pop() {
            let ledger = self.bans.ledger();
            let mut entries: Vec<&Entry> =
                ledger.within(kind, range).take(MAX_ENTRIES_PER_LOCK).collect();
            if entries.len() == MAX_ENTRIES_PER_LOCK {
                entries.retain(|entry| entry.prefix == range);
                let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
                ranges.extend(halves.map(|half| (kind, half)));
            }
            keys.extend(
                entries.into_iter().filter(|entry| is_worth_offering(entry)).map(Entry::key),
            );
        }
        keys
    }
}
