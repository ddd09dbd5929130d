//! The settings and lists in force at one moment. It never changes; a change makes a new one.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    config::Settings,
    evidence::verifier::Verifier,
    networks::{self, Source},
    policy::{
        list::{List, ListSpec, Origin, Role, Snapshot, Standing},
        list_set::ListSet,
        networks::Networks,
        packets::Ruleset,
        prefixes::PrefixSet,
    },
};

#[derive(Clone)]
pub struct View {
    pub settings: Arc<Settings>,
    /// The prefixes of the `allow` command.
    allowed: Arc<PrefixSet>,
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
    ) -> Result<Self> {
        let view = Self {
            verifier: Verifier::for_daemon(&settings),
            settings: Arc::new(settings),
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
        Self { sources, networks, ..self.with(lists, self.allowed.clone()) }
    }

    pub fn network_sources(&self) -> &[Source] {
        &self.sources
    }

    pub fn networks(&self) -> &Networks {
        &self.networks
    }

    pub fn with(&self, lists: Vec<List>, allowed: Arc<PrefixSet>) -> Self {
        Self {
            verifier: self.verifier.with_lists(joined(lists, &allowed)),
            allowed,
            ..self.clone()
        }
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

    pub fn has_blocklists(&self) -> bool {
        self.settings.lists.iter().any(|spec| spec.role == Role::Block)
    }

    pub fn list(&self, name: &str) -> Option<&List> {
        self.configured_lists().iter().find(|list| list.spec.name == name)
    }

    pub fn ruleset(&self) -> Ruleset {
        Ruleset::new(&self.settings.packets, self.all_lists(), self.settings.offline)
    }
}

fn joined(mut lists: Vec<List>, allowed: &Arc<PrefixSet>) -> Vec<List> {
    let spec = ListSpec {
        name: "allow-command".into(),
        role: Role::Allow,
        standing: Standing::Allowed,
        locations: Vec::new(),
        format: <_>::default(),
    };
    let snapshot = Snapshot {
        prefixes: allowed.clone(),
        origin: Origin::File,
        fetched_at: None,
        fetched_uptime: None,
        validators: <_>::default(),
    };
    lists.push(List::new(Arc::new(spec), Some(snapshot)));
    lists
}
