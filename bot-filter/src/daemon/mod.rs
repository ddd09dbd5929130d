//! Owns the running state, and wires the parts together.

pub mod api;
mod bans;
mod control;
mod entries;
mod fleet;
mod gate;
mod journal;
mod metrics;
mod process;
mod refresh;
mod report;
mod robots;
mod view;
mod why;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use arc_swap::ArcSwap;
pub use process::run;
use tokio::sync::Notify;
use tracing::{info, warn};

use self::view::View;
use crate::{
    config::{Invocation, Settings},
    kernel::{self, Filter},
    lists::{self, Cache},
    policy::list::{List, Snapshot, check_total},
};

struct Daemon {
    invocation: Invocation,
    view: ArcSwap<View>,
    /// Held for each change of the view, so that the kernel and the view change in the same order.
    filter: Mutex<Option<Filter>>,
    cache: Cache,
    schedule: refresh::Schedule,
    stop: Notify,
    bans: bans::Bans,
    enforcement: gate::Enforcement,
    robots: robots::Watch,
    fleet: Option<fleet::Fleet>,
}

/// A panic in one task must not stop the others from filtering.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that may wait on a lock, the disk or the kernel away from the threads that answer requests.
async fn blocking<T: Send + 'static>(
    daemon: &Arc<Daemon>,
    work: impl FnOnce(&Daemon) -> Result<T> + Send + 'static,
) -> Result<T> {
    let daemon = daemon.clone();
    tokio::task::spawn_blocking(move || work(&daemon)).await?
}

impl Daemon {
    /// Returns once the filter is in force.
    fn start(invocation: Invocation, settings: Settings) -> Result<Self> {
        let cache = Cache::new(&settings.fixed.state_dir);
        settings.read_robots()?;
        let robots = robots::Watch::default();
        robots.follow(&settings);
        let lists = lists::open_all(&settings.lists, &cache)?;
        let bans = bans::Bans::load(&settings.fixed);
        let view = View::new(settings, lists, bans.allowed());
        let settings = view.settings.clone();
        let filters = !settings.interfaces.is_empty();
        let mut filter = filters
            .then(|| Filter::load(view.ruleset(), settings.fixed.installation))
            .transpose()?;
        if let Some(filter) = &mut filter {
            bans.enforce_in(filter.ban_maps()?)?;
            filter.attach(&settings.interfaces)?;
        } else if kernel::detach_orphans()? > 0 {
            info!("detached the pinned filter, since no interface is configured");
        }
        Ok(Self {
            bans,
            enforcement: gate::Enforcement::default(),
            robots,
            fleet: settings.fixed.fleet.clone().map(fleet::Fleet::new),
            invocation,
            view: ArcSwap::from_pointee(view),
            filter: Mutex::new(filter),
            cache,
            schedule: refresh::Schedule::default(),
            stop: Notify::new(),
        })
    }

    /// Puts a changed view in force, in the kernel first. If that fails, nothing has changed.
    fn change(&self, edit: impl FnOnce(&View) -> Result<View>) -> Result<()> {
        let mut filter = locked(&self.filter);
        let old = self.view.load_full();
        let view = edit(&old)?.sealed();
        check_total(view.lists.iter().map(List::published).sum())?;
        if let Some(filter) = &mut *filter {
            let was_waiting = !filter.ruleset().waiting_for.is_empty();
            filter.apply(view.ruleset())?;
            if view.settings.interfaces != old.settings.interfaces
                && let Err(error) = filter.attach(&view.settings.interfaces)
            {
                filter.apply(old.ruleset())?;
                filter.attach(&old.settings.interfaces)?;
                return Err(error);
            }
            if was_waiting && filter.ruleset().waiting_for.is_empty() {
                info!(unverified = %filter.ruleset().policy.unverified, "no longer waiting for a list");
            }
        }
        self.view.store(Arc::new(view));
        drop((filter, old));
        process::release_memory();
        Ok(())
    }

    /// Records a fetch's outcome, and returns the list as it now is.
    fn replace_list(&self, old: &List, fetched: Result<Snapshot>) -> List {
        let put = |new: &List| {
            self.change(|view| {
                let mut lists = view.lists.clone();
                // A reload may have changed the list during the fetch.
                for list in lists.iter_mut().filter(|list| list.spec.reads_like(&old.spec)) {
                    (list.snapshot, list.error) = (new.snapshot.clone(), new.error.clone());
                }
                Ok(View { lists, ..view.clone() })
            })
        };
        let mut new = old.after(fetched);
        if let Err(error) = put(&new) {
            new = old.after(Err(error));
            put(&new).unwrap_or_else(|error| warn!("{error:#}"));
        }
        self.cache.record(&new);
        new
    }

    fn reload(&self) -> Result<()> {
        let reloaded = self.change(|view| {
            let mut settings = self.invocation.settings()?;
            settings.read_robots()?;
            ensure!(
                settings.interfaces.is_empty() == view.settings.interfaces.is_empty(),
                "starting or stopping the packet filter takes a restart"
            );
            if settings.fixed != view.settings.fixed {
                warn!(
                    "some changes take a restart: see \"Reloading\" in the manual's configuration \
                     page"
                );
                settings.fixed = view.settings.fixed.clone();
            }
            let reopen =
                |spec: &Arc<_>| match view.lists.iter().find(|list| list.spec.reads_like(spec)) {
                    Some(list) if list.spec.is_remote() => {
                        Ok(List { spec: Arc::clone(spec), ..list.clone() })
                    }
                    _ => lists::open(spec, &self.cache),
                };
            let lists = settings.lists.iter().map(reopen).collect::<Result<_>>()?;
            Ok(View::new(settings, lists, view.allowed.clone()))
        });
        match &reloaded {
            Ok(()) => {
                info!("reloaded");
                self.warnings().iter().for_each(|warning| warn!("{warning}"));
            }
            Err(error) => warn!("not reloaded, so the old configuration stays: {error:#}"),
        }
        reloaded
    }

    fn tend(&self) -> Result<()> {
        self.robots.follow(&self.view.load().settings);
        let attached = locked(&self.filter).as_mut().map_or(Ok(()), Filter::tend);
        self.expire().and(self.follow_allows()).and(attached)
    }

    fn detach(&self) -> Result<()> {
        locked(&self.filter).take().map_or(Ok(()), |mut filter| filter.detach())
    }
}
