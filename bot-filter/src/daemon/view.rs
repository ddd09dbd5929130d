//! The settings and lists in force at one moment. It never changes; a change makes a new one.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    config::Settings,
    evidence::verifier::Verifier,
    networks::{self, Source},
    policy::{
        engine::Engine,
        list::{ALLOW_COMMAND, List, ListSpec, Origin, Role, Snapshot},
        list_set::ListSet,
        networks::Networks,
        packets::Ruleset,
        prefixes::PrefixSet,
    },
    system::clock,
};

#[derive(Clone)]
pub struct View {
    pub settings: Arc<Settings>,
    /// The prefixes of the `allow` command.
    allowed: Arc<PrefixSet>,
    /// The crawlers that DNS has verified, and that the kernel would otherwise drop.
    trusted_crawlers: Arc<PrefixSet>,
    trusts_a_proxy: bool,
    sources: Vec<Source>,
    networks: Networks,
    /// It holds the configured lists, and then `allowed` as one more.
    verifier: Verifier,
}

impl View {
    /// Fails if a selector matches nothing.
    pub fn new(
        settings: Settings,
        lists: Vec<List>,
        sources: Vec<Source>,
        allowed: Arc<PrefixSet>,
        trusted_crawlers: Arc<PrefixSet>,
    ) -> Result<Self> {
        let view = Self {
            verifier: Verifier::for_daemon(&settings),
            trusts_a_proxy: settings.trusts_a_proxy(),
            settings: Arc::new(settings),
            trusted_crawlers,
            sources: Vec::new(),
            networks: Networks::default(),
            allowed,
        };
        let view = view.with_networks(lists, sources);
        view.networks.check(view.all_lists())?;
        Ok(view)
    }

    /// Works out again what each selector stands for.
    pub fn with_networks(&self, mut lists: Vec<List>, sources: Vec<Source>) -> Self {
        let networks = networks::combine(&sources, self.settings.needs_networks);
        networks.fill(&mut lists, &self.settings.catalog);
        Self { sources, networks, ..self.with_lists(lists) }
    }

    pub fn network_sources(&self) -> &[Source] {
        &self.sources
    }

    pub fn networks(&self) -> &Networks {
        &self.networks
    }

    pub fn with_lists(&self, lists: Vec<List>) -> Self {
        Self { verifier: self.verifier.with_lists(joined(lists, &self.allowed)), ..self.clone() }
    }

    pub fn with_trusted(&self, allowed: Arc<PrefixSet>, trusted_crawlers: Arc<PrefixSet>) -> Self {
        Self { allowed, trusted_crawlers, ..self.clone() }
            .with_lists(self.configured_lists().to_vec())
    }

    pub fn trusted_crawlers(&self) -> &Arc<PrefixSet> {
        &self.trusted_crawlers
    }

    /// What `trusted_crawlers` should be now.
    pub fn crawlers_to_trust(&self, engine: &Engine) -> Arc<PrefixSet> {
        if self.settings.interfaces.is_empty() {
            return self.trusted_crawlers.clone();
        }
        Arc::new(engine.crawlers_to_trust(self.verifier.judge(clock::now())))
    }

    /// Whether the kernel is meant to see each client's own packets.
    pub fn filters_every_client(&self) -> bool {
        !self.settings.interfaces.is_empty() && !self.trusts_a_proxy
    }

    pub fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    pub fn allowed(&self) -> &Arc<PrefixSet> {
        &self.allowed
    }

    /// Every list that a decision looks at.
    pub fn all_lists(&self) -> &ListSet {
        self.verifier.lists()
    }

    /// The lists that the settings name.
    pub fn configured_lists(&self) -> &[List] {
        &self.all_lists()[..self.settings.lists.len()]
    }

    pub fn list(&self, name: &str) -> Option<&List> {
        self.configured_lists().iter().find(|list| list.spec.name == name)
    }

    pub fn ruleset(&self) -> Ruleset {
        Ruleset::new(
            &self.settings.packets,
            self.all_lists(),
            &self.trusted_crawlers,
            self.settings.offline,
        )
    }
}

fn joined(mut lists: Vec<List>, allowed: &Arc<PrefixSet>) -> Vec<List> {
    let spec = ListSpec::new(ALLOW_COMMAND, Role::Allow, Vec::new());
    let snapshot = Snapshot::local(allowed.clone(), Origin::File);
    lists.push(List::new(Arc::new(spec), Some(snapshot)));
    lists
}
