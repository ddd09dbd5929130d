//! Holds the view that is in force, and keeps the kernel's filter in step with it.

use std::{
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
use arc_swap::ArcSwap;
use tracing::info;

use super::view::View;
use crate::{
    config::Settings,
    kernel::{Count, Filter, HostMaps, InterfaceStatus, Listing},
    lists::{self, Cache},
    networks::Source,
    policy::{
        engine::Context,
        list::{List, ListSpec, Location, check_total},
        prefixes::PrefixSet,
        time::Now,
    },
    system::{memory, sync::locked},
};

pub struct Current {
    view: ArcSwap<View>,
    /// Held for each change of the view, so that the kernel and the view change in the same order.
    filter: Mutex<Option<Filter>>,
    has_an_unfiltered_interface: AtomicBool,
}

impl Current {
    /// The filter, if there is one, must have been built from this view.
    pub fn new(view: View, filter: Option<Filter>) -> Self {
        Self {
            view: ArcSwap::from_pointee(view),
            filter: Mutex::new(filter),
            has_an_unfiltered_interface: AtomicBool::default(),
        }
    }

    /// Takes no lock.
    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    /// What the engine is to know of a view.
    pub fn context<'a>(&self, view: &'a View, now: Now) -> Context<'a> {
        Context {
            policy: &view.settings.policy,
            judge: view.verifier().judge(now),
            networks: view.networks(),
            is_dry_run: view.settings.packets.dry_run,
            kernel_sees_every_client: view.filters_every_client()
                && !self.has_an_unfiltered_interface.load(Ordering::Relaxed),
            now,
        }
    }

    /// Puts a changed view in force, in the kernel first. If that fails, nothing has changed.
    fn change(&self, edit: impl FnOnce(&View) -> Result<View>) -> Result<()> {
        let mut filter = locked(&self.filter);
        let old = self.view();
        let view = edit(&old)?;
        check_total(view.configured_lists().iter().map(List::published).sum())?;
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
        memory::release();
        Ok(())
    }

    /// Does nothing if a reload has given the list other sources since it was fetched.
    pub fn replace_list(&self, new: &List) -> Result<()> {
        self.change(|view| {
            let mut lists = view.configured_lists().to_vec();
            for list in lists.iter_mut().filter(|list| list.spec.reads_like(&new.spec)) {
                *list = List {
                    spec: list.spec.clone(),
                    selected: list.selected.clone(),
                    ..new.clone()
                };
            }
            if new.spec.shapes_providers() {
                return Ok(view.with_networks(lists, view.network_sources().to_vec()));
            }
            Ok(view.with_lists(lists))
        })
    }

    /// Does nothing if a reload has taken the source away since it was fetched.
    pub fn replace_network_source(&self, new: &Source) -> Result<()> {
        self.change(|view| {
            let mut sources = view.network_sources().to_vec();
            for source in sources.iter_mut().filter(|source| source.location == new.location) {
                source.clone_from(new);
            }
            Ok(view.with_networks(view.configured_lists().to_vec(), sources))
        })
    }

    /// Two calls must not overlap, or an older set could replace a newer one.
    pub fn replace_trusted(&self, allowed: Arc<PrefixSet>, crawlers: Arc<PrefixSet>) -> Result<()> {
        self.change(|view| Ok(view.with_trusted(allowed, crawlers)))
    }

    /// Keeps each downloaded copy whose sources are the same, and reads every file again.
    /// The caller makes one such call at a time.
    pub fn replace_settings(&self, mut settings: Settings) -> Result<()> {
        // The files are read before the lock is taken, so that a slow one holds up nothing else.
        let old = self.view();
        ensure!(
            settings.interfaces.is_empty() == old.settings.interfaces.is_empty(),
            "starting or stopping the packet filter takes a restart; if you meant to add or \
             remove `iface`, run `systemctl restart bot-filter`"
        );
        settings.keep_fixed(&old.settings);
        let cache = Cache::new(&settings.fixed.state_dir);
        let reopen = |spec: &Arc<ListSpec>| match downloaded_list(&old, spec) {
            Some(list) => lists::with_local_part(list),
            None => lists::open(spec, &cache),
        };
        let mut lists: Vec<List> = settings.lists.iter().map(reopen).collect::<Result<_>>()?;
        let reopen = |location| {
            downloaded_source(&old, location)
                .map_or_else(|| Source::open(location, &settings.fixed.state_dir), Ok)
        };
        let mut sources: Vec<Source> =
            settings.needed_networks().iter().map(reopen).collect::<Result<_>>()?;
        drop(old);

        self.change(|view| {
            // A download may have ended while the files were read.
            for list in &mut lists {
                if let Some(latest) = downloaded_list(view, &list.spec) {
                    *list = List { local_part: list.local_part.take(), ..latest };
                }
            }
            for source in &mut sources {
                if let Some(latest) = downloaded_source(view, &source.location) {
                    *source = latest;
                }
            }
            View::new(
                settings,
                lists,
                sources,
                view.allowed().clone(),
                view.trusted_crawlers().clone(),
            )
        })
    }

    /// Attaches again wherever the filter has come off.
    pub fn maintain(&self) -> Result<()> {
        let outcome = locked(&self.filter).as_mut().map_or(Ok(()), Filter::maintain);
        let is_unfiltered = self.interfaces().iter().any(|each| each.error.is_some());
        self.has_an_unfiltered_interface.store(is_unfiltered, Ordering::Relaxed);
        outcome
    }

    /// `None` if there is no packet filter.
    pub fn enlarge_ban_maps(&self) -> Result<Option<HostMaps>> {
        locked(&self.filter).as_mut().map(Filter::enlarge_ban_maps).transpose()
    }

    pub fn detach(&self) -> Result<()> {
        locked(&self.filter).take().map_or(Ok(()), |mut filter| filter.detach())
    }

    pub fn interfaces(&self) -> Vec<InterfaceStatus> {
        locked(&self.filter).as_ref().map(Filter::status).unwrap_or_default()
    }

    pub fn packet_counts(&self) -> Result<Vec<Count>> {
        locked(&self.filter).as_ref().map_or(Ok(Vec::new()), Filter::counts)
    }

    /// What the kernel's tables say of an address. `None` if there is no packet filter.
    pub fn listing(&self, address: IpAddr) -> Result<Option<Listing>> {
        locked(&self.filter).as_ref().map(|filter| filter.listing(address)).transpose()
    }
}

/// What `view` has downloaded from the same sources as those of `spec`.
fn downloaded_list(view: &View, spec: &Arc<ListSpec>) -> Option<List> {
    let list = view.configured_lists().iter().find(|list| list.spec.reads_like(spec))?;
    spec.is_remote().then(|| List { spec: spec.clone(), ..list.clone() })
}

fn downloaded_source(view: &View, location: &Location) -> Option<Source> {
    let mut sources = view.network_sources().iter();
    sources.find(|source| source.is_remote() && source.location == *location).cloned()
}
