//! The settings in force.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{fixed::Fixed, key_files, origins::Setting, values};
use crate::{
    challenge_page::Contact,
    formats::logs::Choice,
    notify::Webhook,
    policy::{
        identity::catalog::Catalog,
        list::{ListSpec, Location},
        packets::PacketPolicy,
        policy::Policy,
        request::{callers::TrustedCallers, hosts::HostPattern},
        robots,
        robots::Robots,
        rules::Rule,
    },
    system::stalls,
};

#[derive(Debug)]
pub struct Settings {
    pub fixed: Fixed,
    pub interfaces: Vec<String>,
    pub packets: PacketPolicy,
    pub policy: Policy,
    pub callers: TrustedCallers,
    pub contact: Option<Contact>,
    pub webhook: Option<Webhook>,
    pub robots: Vec<values::RobotsFile>,
    pub catalog: Arc<Catalog>,
    pub lists: Vec<Arc<ListSpec>>,
    pub networks: Vec<Location>,
    /// Whether anything but a report depends on the tables of networks.
    pub needs_networks: bool,
    pub logs: Choice,
    /// The logs to follow, as names or patterns.
    pub follow: Vec<PathBuf>,
    pub offline: bool,
    pub uses_dns: bool,
    pub resolver: Option<std::net::SocketAddr>,
    pub refresh: Duration,
    /// All of the above as the operator wrote them, with their origins.
    pub written: Vec<Setting>,
    /// The keys whose new values a reload could not put in force.
    pub awaiting_restart: Vec<String>,
}

impl Settings {
    /// Keeps the running values of the settings that take a restart.
    pub fn keep_fixed(&mut self, running: &Self) {
        let has_another_fleet = self.fixed.fleet != running.fixed.fleet;
        self.fixed = running.fixed.clone();
        for setting in self.written.iter_mut().filter(|setting| setting.needs_a_restart()) {
            if let Some(old) = running.written.iter().find(|old| old.key == setting.key) {
                if old.value != setting.value {
                    self.awaiting_restart.push(old.key.clone());
                }
                *setting = old.clone();
            }
        }
        // The written values leave the password out, so they do not show a new one.
        if has_another_fleet && !self.awaiting_restart.iter().any(|key| key.starts_with("fleet")) {
            self.awaiting_restart.push("fleet".into());
        }
    }

    /// The sources that the daemon loads.
    pub fn needed_networks(&self) -> &[Location] {
        if self.needs_networks { &self.networks } else { &[] }
    }

    /// A week, unless `--refresh` says otherwise.
    pub fn networks_refresh(&self) -> Duration {
        self.refresh * 7
    }

    /// The daemon's own dry run covers every rule.
    pub fn is_in_a_dry_run(&self, rule: &Rule) -> bool {
        self.packets.dry_run || rule.is_dry_run
    }

    /// The site's own hosts.
    pub fn sites(&self) -> &[HostPattern] {
        &self.policy.rules.settings.sites
    }

    pub fn trusts_a_proxy(&self) -> bool {
        self.lists.iter().any(|spec| spec.is_trusted_proxy())
    }

    /// The files that the daemon reads at its start or at a reload, apart from the configuration.
    pub fn input_files(&self) -> Vec<&Path> {
        let of_lists = self.lists.iter().flat_map(|spec| &spec.locations);
        let locations =
            of_lists.chain(self.needed_networks()).chain(self.catalog.agents.directories());
        let mut files: Vec<&Path> = self.robots.iter().map(|file| &*file.path).collect();
        for location in locations {
            if let Location::File(path) = location {
                files.push(crate::lists::file_and_key(path).0);
            }
        }
        files.extend(self.fixed.fleet.as_ref().and_then(|server| server.password_file.as_deref()));
        files.extend(self.webhook.as_ref().and_then(Webhook::file));
        files
    }

    /// Reads the files that the daemon would otherwise find broken only later.
    pub fn check_files(&self) -> Result<()> {
        self.read_robots()?;
        self.webhook.as_ref().map(Webhook::url).transpose()?;
        key_files::check(&self.catalog)
    }

    pub fn read_robots(&self) -> Result<Vec<Robots>> {
        let read = |path: &Path| {
            let robots = Robots::parse(&stalls::read_up_to(path, robots::MAX_BYTES)?)?;
            if robots.is_truncated {
                tracing::warn!(
                    "{} is over 500 KiB; the rest is ignored, as Google does",
                    path.display()
                );
            }
            anyhow::Ok(robots)
        };
        self.robots
            .iter()
            .map(|file| read(&file.path).with_context(|| file.path.display().to_string()))
            .collect()
    }
}
