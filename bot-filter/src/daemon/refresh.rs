//! Refreshes each list on its own schedule, so that one that fails or hangs affects no other.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::{sync::Mutex, task::block_in_place};
use tracing::{info, warn};

use super::{Daemon, api::ListStatus, locked};
use crate::{
    lists,
    policy::list::{List, ListSpec},
};

const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_hours(1);

/// A list's turn is locked while it is being fetched.
#[derive(Default)]
pub struct Schedule(std::sync::Mutex<HashMap<String, Arc<Mutex<Turn>>>>);

#[derive(Default)]
struct Turn {
    /// What was last fetched, and when to fetch it again.
    next: Option<(Arc<ListSpec>, Instant)>,
    failures: u32,
}

impl Schedule {
    fn turn(&self, name: &str) -> Arc<Mutex<Turn>> {
        locked(&self.0).entry(name.into()).or_default().clone()
    }
}

impl Turn {
    fn plan(&mut self, spec: &Arc<ListSpec>, interval: Duration) {
        let retry =
            (FIRST_RETRY * (1 << self.failures.saturating_sub(1).min(12))).min(LONGEST_RETRY);
        let wait = if self.failures == 0 { interval } else { retry.min(interval) };
        self.next =
            Some((spec.clone(), Instant::now() + wait.mul_f64(0.9 + fastrand::f64() / 5.0)));
    }
}

pub fn start_due(daemon: &Arc<Daemon>) {
    let view = daemon.view.load();
    for List { spec, .. } in
        view.lists.iter().filter(|list| !(view.settings.offline && list.spec.is_remote()))
    {
        let Ok(mut turn) = daemon.schedule.turn(&spec.name).try_lock_owned() else {
            continue;
        };
        let planned = turn.next.as_ref().filter(|(planned, _)| planned.locations == spec.locations);
        if planned.is_none() && !spec.is_remote() {
            turn.plan(spec, view.settings.refresh);
        } else if planned.is_none_or(|(_, due)| *due <= Instant::now()) {
            let (daemon, name) = (daemon.clone(), spec.name.clone());
            tokio::spawn(async move { refresh(&daemon, &name, false, &mut turn).await });
        }
    }
}

pub async fn on_request(
    daemon: &Arc<Daemon>,
    name: Option<&str>,
    force: bool,
) -> Result<Vec<ListStatus>> {
    let view = daemon.view.load_full();
    let chosen = lists::choose(&view.lists, name, view.settings.offline)?;
    let refreshes = chosen.into_iter().map(|list| {
        let (daemon, name) = (daemon.clone(), list.spec.name.clone());
        tokio::spawn(async move {
            refresh(&daemon, &name, force, &mut *daemon.schedule.turn(&name).lock().await).await;
            daemon.view.load().list(&name).map(ListStatus::from)
        })
    });
    let mut statuses = Vec::new();
    for refresh in refreshes.collect::<Vec<_>>() {
        statuses.extend(refresh.await?);
    }
    ensure!(!statuses.is_empty(), "no list was refreshed");
    Ok(statuses)
}

async fn refresh(daemon: &Daemon, name: &str, force: bool, turn: &mut Turn) {
    let Some(old) = daemon.view.load().list(name).cloned() else {
        return;
    };
    let fetched = lists::fetch(&old, force).await;
    let new = block_in_place(|| daemon.replace_list(&old, fetched));
    match &new.error {
        Some(error) if old.error != new.error => warn!(list = name, "not refreshed: {error}"),
        None if !old.holds_the_same(&new) => {
            info!(list = name, prefixes = new.published(), "refreshed");
        }
        _ => {}
    }
    turn.failures = if new.error.is_some() { turn.failures + 1 } else { 0 };
    turn.plan(&old.spec, daemon.view.load().settings.refresh);
}
