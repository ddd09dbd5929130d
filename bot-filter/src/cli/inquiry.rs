//! The lists and the resolver of a command that judges claims without a daemon.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;
use tokio::runtime::Runtime;
use tracing::warn;

use crate::{
    config::Settings,
    dns::Resolver,
    lists::{self, Cache},
    policy::{
        list::{List, ListSpec, Role, Standing},
        verdict::Judge,
    },
};

pub struct Inquiry {
    pub settings: Settings,
    pub resolver: Arc<Resolver>,
    pub runtime: Runtime,
    lists: Vec<List>,
    fetched: HashSet<String>,
    started: Timestamp,
}

impl Inquiry {
    pub fn new(settings: Settings) -> Result<Self> {
        let specs: Vec<_> =
            settings.lists.iter().filter(|spec| spec.role != Role::Block).cloned().collect();
        Ok(Self {
            lists: lists::open_all(&specs, &Cache::new(&settings.fixed.state_dir))?,
            resolver: Resolver::new(settings.resolver, settings.catalog.clone()),
            runtime: Runtime::new()?,
            fetched: HashSet::new(),
            started: Timestamp::now(),
            settings,
        })
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge { lists: &self.lists, uses_dns: self.settings.uses_dns, now: self.started }
    }

    /// Downloads the wanted lists and those of proxies and allowed addresses, each at most once.
    pub fn fetch(&mut self, wanted: impl Fn(&ListSpec) -> bool) -> Result<()> {
        let needed = |list: &&List| match (list.spec.role, list.spec.standing) {
            (_, Standing::Allowed) => true,
            (Role::Cdn, _) => !list.is_fresh(Timestamp::now()),
            _ => wanted(&list.spec),
        };
        let remote =
            self.lists.iter().filter(|list| list.spec.is_remote() && !self.settings.offline);
        let due = remote
            .filter(needed)
            .filter(|list| self.fetched.insert(list.spec.name.clone()))
            .cloned()
            .collect();
        let cache = Cache::new(&self.settings.fixed.state_dir);
        let mut failed = Vec::new();
        for new in self.runtime.block_on(lists::refresh(due, &cache, false))? {
            failed.extend(new.error.as_ref().map(|error| (new.spec.name.clone(), error.clone())));
            if let Some(list) = self.lists.iter_mut().find(|list| list.spec.name == new.spec.name) {
                *list = new;
            }
        }
        if let Some((_, error)) = failed.first() {
            let names: Vec<&str> = failed.iter().map(|(name, _)| &**name).collect();
            warn!("could not download {}: {error}", names.join(", "));
        }
        Ok(())
    }
}
