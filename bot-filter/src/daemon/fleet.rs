//! Keeps this host's bans and allows in step with the fleet's. Nothing ever waits for it.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{sync::Notify, task::block_in_place, time::timeout};
use tracing::{info, warn};

use super::{Daemon, api::FleetStatus, bans::Durability, locked};
use crate::{
    clock,
    fleet::{PAGE, Server, Session},
    policy::{
        fleet::merge,
        ledger::{Entry, Key, State},
    },
};

const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);

pub struct Fleet {
    server: Server,
    outbox: Mutex<BTreeSet<Key>>,
    posted: Notify,
    /// When this host last had nothing to send or to read, and why it is not connected.
    health: Mutex<(Instant, Option<String>)>,
}

impl Fleet {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            outbox: Mutex::default(),
            posted: Notify::new(),
            health: Mutex::new((Instant::now(), Some("connecting".into()))),
        }
    }

    pub fn post(&self, keys: impl IntoIterator<Item = Key>) {
        locked(&self.outbox).extend(keys);
        self.posted.notify_one();
    }

    pub fn status(&self) -> FleetStatus {
        let (in_step_at, error) = locked(&self.health).clone();
        FleetStatus {
            server: self.server.to_string(),
            connected: error.is_none(),
            lag_seconds: in_step_at.elapsed().as_secs_f64(),
            pending: locked(&self.outbox).len(),
            error,
        }
    }
}

pub async fn share(daemon: Arc<Daemon>) {
    let Some(fleet) = &daemon.fleet else { return };
    loop {
        let Err(error) = converse(&daemon, fleet).await;
        let error = Some(error.to_string());
        if std::mem::replace(&mut locked(&fleet.health).1, error.clone()) != error {
            warn!(server = %fleet.server, error, "deciding alone until the fleet is back");
        }
        // The next session offers everything, so what waits need not outlive its entry.
        let ledger_holds = |key: &Key| daemon.bans.ledger().get(*key).is_some();
        let waiting = std::mem::take(&mut *locked(&fleet.outbox));
        fleet.post(waiting.into_iter().filter(ledger_holds).collect::<Vec<_>>());
        tokio::time::sleep(RETRY).await;
    }
}

async fn converse(daemon: &Daemon, fleet: &Fleet) -> Result<std::convert::Infallible> {
    let mut session = Session::open(&fleet.server).await?;
    let is_current = |entry: &&Entry| entry.state != State::Expired || entry.shortens;
    let everything: Vec<Key> =
        daemon.bans.ledger().all().filter(is_current).map(Entry::key).collect();
    fleet.post(everything);
    loop {
        let keys: Vec<Key> = {
            let mut outbox = locked(&fleet.outbox);
            std::iter::from_fn(|| outbox.pop_first()).take(PAGE).collect()
        };
        let changes: Vec<Entry> =
            keys.into_iter().filter_map(|key| daemon.bans.ledger().get(key).cloned()).collect();
        let page = session.exchange(&changes).await?;
        if locked(&fleet.health).1.take().is_some() {
            info!(server = %fleet.server, "joined the fleet");
        }
        if !page.entries.is_empty() {
            block_in_place(|| take_in(daemon, fleet, page.entries));
        }
        if page.is_last && locked(&fleet.outbox).is_empty() {
            locked(&fleet.health).0 = Instant::now();
            let _ = timeout(POLL, fleet.posted.notified()).await;
        }
    }
}

fn take_in(daemon: &Daemon, fleet: &Fleet, entries: Vec<Entry>) {
    let view = daemon.view.load_full();
    let outcome = daemon.bans.change(Durability::Wanted, |ledger| {
        let merged = merge(ledger, entries, &view.judged, clock::now());
        for entry in merged.accepted.iter().filter(|entry| entry.state == State::Lifted) {
            locked(&daemon.enforcement.strikes).clear(entry.prefix);
        }
        // Only this task reads the outbox, and not before the change is made.
        fleet.post(merged.corrections);
        merged.accepted
    });
    if let Err(error) = daemon.follow_allows().and(outcome) {
        warn!("{error:#}");
    }
}
