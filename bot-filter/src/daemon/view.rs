//! The settings and lists in force. Readers take them without a lock; a change replaces them whole.

use std::sync::Arc;

use crate::{
    config::Settings,
    dns::Resolver,
    policy::{
        list::{List, ListSpec, Origin, Role, Snapshot, Standing},
        packets::Ruleset,
        prefixes::PrefixSet,
        time::Now,
        verdict::Judge,
    },
};

#[derive(Clone)]
pub struct View {
    pub settings: Arc<Settings>,
    pub lists: Vec<List>,
    /// By the `allow` command.
    pub allowed: Arc<PrefixSet>,
    /// Both of the above, as one; `sealed` fills it.
    pub judged: Vec<List>,
    pub resolver: Arc<Resolver>,
}

impl View {
    pub fn new(settings: Settings, lists: Vec<List>, allowed: Arc<PrefixSet>) -> Self {
        let resolver = Resolver::new(settings.resolver, settings.catalog.clone());
        Self { settings: Arc::new(settings), lists, allowed, judged: Vec::new(), resolver }.sealed()
    }

    pub fn sealed(self) -> Self {
        let spec = ListSpec {
            name: "allow-command".into(),
            role: Role::Allow,
            standing: Standing::Allowed,
            locations: Vec::new(),
            format: <_>::default(),
        };
        let snapshot = Snapshot {
            prefixes: self.allowed.clone(),
            origin: Origin::File,
            fetched_at: None,
            validators: <_>::default(),
        };
        let allowed = List { spec: Arc::new(spec), snapshot: Some(snapshot), error: None };
        Self { judged: self.lists.iter().cloned().chain([allowed]).collect(), ..self }
    }

    pub fn list(&self, name: &str) -> Option<&List> {
        self.lists.iter().find(|list| list.spec.name == name)
    }

    pub fn ruleset(&self) -> Ruleset {
        Ruleset::new(&self.settings.packets, &self.judged, self.settings.offline)
    }

    pub fn judge_at(&self, now: Now) -> Judge<'_> {
        Judge { lists: &self.judged, uses_dns: self.settings.uses_dns, now: now.wall }
    }
}
