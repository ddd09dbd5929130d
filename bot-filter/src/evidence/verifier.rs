//! Gathers the lists and DNS answers that a judgement needs, for the daemon, `check` and `scan`.

use std::{net::IpAddr, sync::Arc};

use crate::{
    config::Settings,
    dns::Resolver,
    policy::{
        identity::{
            catalog::Catalog,
            judge::Judge,
            verdict::{Evidence, Judgement},
        },
        list::List,
        list_set::ListSet,
        time::Now,
    },
};

#[derive(Clone)]
pub struct Verifier {
    catalog: Arc<Catalog>,
    lists: Arc<ListSet>,
    resolver: Arc<Resolver>,
    uses_dns: bool,
    refetches: bool,
}

impl Verifier {
    /// The daemon keeps the lists fresh itself, and hands each change to `with_lists`.
    pub fn for_daemon(settings: &Settings) -> Self {
        Self {
            catalog: settings.catalog.clone(),
            lists: Arc::default(),
            resolver: Resolver::new(settings.resolver, settings.catalog.clone()),
            uses_dns: settings.uses_dns,
            refetches: !settings.offline,
        }
    }

    /// A command has just fetched its lists, so a miss in one needs no second look.
    pub fn standalone(settings: &Settings) -> Self {
        Self { refetches: false, ..Self::for_daemon(settings) }
    }

    pub fn with_lists(&self, lists: Vec<List>) -> Self {
        Self { lists: Arc::new(lists.into()), ..self.clone() }
    }

    pub fn lists(&self) -> &Arc<ListSet> {
        &self.lists
    }

    pub fn resolver(&self) -> &Arc<Resolver> {
        &self.resolver
    }

    pub fn judge(&self, now: Now) -> Judge<'_> {
        Judge { lists: &self.lists, uses_dns: self.uses_dns, refetches: self.refetches, now }
    }

    /// Finds whose an address is, when there is no User-Agent to judge.
    pub async fn owner(&self, address: IpAddr, now: Now) -> Judgement {
        let judge = self.judge(now);
        let judgement = judge.owner(&self.catalog, address, None);
        if judgement.evidence != Evidence::AwaitsDns {
            return judgement;
        }
        judge.owner(&self.catalog, address, Some(&*self.resolver.names(address).await))
    }
}
