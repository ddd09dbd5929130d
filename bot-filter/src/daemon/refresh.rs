//! Refreshes each list on its own schedule, so that one that fails or hangs affects no other.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tokio::sync::{Mutex, Notify};
use tracing::{info, warn};

use super::{
    current::Current,
    supervisor::{Supervisor, off_thread},
};
use crate::{
    control::ListStatus,
    lists::{self, Cache},
    policy::list::{List, ListSpec},
    system::{clock, sync::locked},
};

const FIRST_RETRY: Duration = Duration::from_secs(15);
const MAX_RETRY: Duration = Duration::from_hours(1);

pub struct Refresher {
    current: Arc<Current>,
    supervisor: Supervisor,
    /// It is notified each time that a fetch has ended.
    pub fetched: Notify,
    /// By list name. A list's schedule is locked while it is being fetched.
    schedules: std::sync::Mutex<HashMap<String, Arc<Mutex<Schedule>>>>,
}

#[derive(Default)]
struct Schedule {
    /// What was last fetched, and when to fetch it again.
    next: Option<(Arc<ListSpec>, Instant)>,
    failures: u32,
}

impl Schedule {
    fn plan(&mut self, spec: &Arc<ListSpec>, interval: Duration) {
        let retry = (FIRST_RETRY * (1 << self.failures.saturating_sub(1).min(12))).min(MAX_RETRY);
        let wait = if self.failures == 0 { interval } else { retry.min(interval) };
        let jitter = 0.9 + fastrand::f64() / 5.0;
        self.next = Some((spec.clone(), Instant::now() + wait.mul_f64(jitter)));
    }
}

impl Refresher {
    pub fn new(current: Arc<Current>, supervisor: Supervisor) -> Self {
        Self { current, supervisor, fetched: Notify::new(), schedules: <_>::default() }
    }

    fn schedule(&self, name: &str) -> Arc<Mutex<Schedule>> {
        locked(&self.schedules).entry(name.into()).or_default().clone()
    }

    /// Starts each refresh whose time has come.
    pub fn start_due(self: &Arc<Self>) {
        let settings = self.current.view().settings.clone();
        for spec in settings.lists.iter().filter(|spec| !(settings.offline && spec.is_remote())) {
            let Ok(mut schedule) = self.schedule(&spec.name).try_lock_owned() else { continue };
            let planned =
                schedule.next.as_ref().filter(|(planned, _)| planned.locations == spec.locations);
            if planned.is_none() && !spec.is_remote() {
                schedule.plan(spec, settings.refresh);
            } else if planned.is_none_or(|(_, due)| *due <= Instant::now()) {
                let (refresher, name) = (self.clone(), spec.name.clone());
                let refreshing =
                    async move { refresher.refresh(&name, false, &mut schedule).await };
                self.supervisor.spawn("a list's refresh", refreshing);
            }
        }
    }

    /// Starts to fetch each of these lists that is older than `age`, unless that is under way.
    pub fn start_if_older(self: &Arc<Self>, names: &[String], age: Duration) {
        for name in names.iter().filter(|name| self.is_older(name, age)) {
            let Ok(mut schedule) = self.schedule(name).try_lock_owned() else { continue };
            let (refresher, name) = (self.clone(), name.clone());
            self.supervisor.spawn("a list's refresh", async move {
                // Another fetch may have ended before the lock was taken.
                if refresher.is_older(&name, age) {
                    refresher.refresh(&name, false, &mut schedule).await;
                }
            });
        }
    }

    fn is_older(&self, name: &str, age: Duration) -> bool {
        let view = self.current.view();
        let is_older = |list: &List| list.is_older_than(age, clock::now());
        !view.settings.offline && view.list(name).is_some_and(is_older)
    }

    /// `lists update`: refreshes one list or all of them, and waits for the result.
    pub async fn update(&self, name: Option<&str>, force: bool) -> Result<Vec<ListStatus>> {
        let view = self.current.view();
        let chosen = lists::choose(view.configured_lists(), name, view.settings.offline)?;
        let refreshes = chosen.iter().map(async |list| {
            let name = &list.spec.name;
            self.refresh(name, force, &mut *self.schedule(name).lock().await).await;
            self.current.view().list(name).map(ListStatus::from)
        });
        let statuses: Vec<ListStatus> = join_all(refreshes).await.into_iter().flatten().collect();
        ensure!(!statuses.is_empty(), "no list was refreshed");
        Ok(statuses)
    }

    async fn refresh(&self, name: &str, force: bool, schedule: &mut Schedule) {
        let Some(old) = self.current.view().list(name).cloned() else { return };
        let fetched = lists::fetch(&old, force).await;
        let (current, before) = (self.current.clone(), old.clone());
        let new = off_thread(move || put_in_force(&current, &before, fetched)).await;
        match &new.error {
            Some(error) if old.error != new.error => warn!(list = name, "not refreshed: {error}"),
            None if !old.holds_the_same(&new) => {
                info!(list = name, prefixes = new.published(), "refreshed");
            }
            _ => {}
        }
        self.fetched.notify_one();
        schedule.failures = if new.error.is_some() { schedule.failures + 1 } else { 0 };
        schedule.plan(&old.spec, self.current.view().settings.refresh);
    }
}

/// Returns the list as it now is. A copy that the kernel cannot take counts as a failed fetch.
fn put_in_force(current: &Current, old: &List, mut new: List) -> List {
    if let Err(error) = current.replace_list(&new) {
        new = old.after(Err(error));
        if let Err(error) = current.replace_list(&new) {
            warn!("{error:#}");
        }
    }
    Cache::new(&current.view().settings.fixed.state_dir).record(&new);
    new
}
