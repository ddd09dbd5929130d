//! Turns flags, the environment and the configuration file into settings, once.

pub mod advice;
mod file;
mod fixed;
mod key_files;
mod lists;
pub mod moments;
pub mod options;
pub mod origins;
mod paths;
mod policy;
mod rules;
mod settings;
pub mod unit;
pub mod values;

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
pub use fixed::Fixed;
use nix::unistd::{geteuid, gethostname};
pub use paths::{Paths, SYSTEM_CONFIG};
pub use settings::Settings;

use self::{
    options::Options,
    origins::Setting,
    paths::{default_socket, default_state_dir},
    values::{Account, LogFormat},
};
use crate::{
    fleet::Server,
    formats::logs::{Choice, FieldKey, Part},
    http::Endpoint,
    kernel::Installation,
    notify::Webhook,
    policy::{
        bans::strikes::AutomaticBans,
        identity::catalog::{Catalog, META_LIST},
        list::{ListSpec, Location},
        packets::{Attach, ConnectionLimit, PacketPolicy, Unverified},
        policy::Policy,
        request::callers::TrustedCallers,
        rules::Per,
    },
};

/// What the command line said, kept so that a reload can lay it over the file again.
#[derive(Clone)]
pub struct Invocation {
    pub paths: Paths,
    pub flags: Options,
    /// The flags and variables as they were written.
    pub given: Vec<Setting>,
}

impl Invocation {
    pub fn settings(&self) -> Result<Settings> {
        let (from_file, file) = self.paths.read()?;
        let mut flags = self.flags.clone();
        flags.prefer_files(Path::new(""));
        let options = flags.over(from_file);
        let fixed = self.fixed(&options)?;
        let catalog = Catalog::new(options.catalog.clone())?;
        let mut interfaces = options.iface.clone().unwrap_or_default();
        interfaces.sort();
        interfaces.dedup();
        if let Some(Endpoint::Tcp(address)) = &options.listen {
            anyhow::ensure!(
                address.ip().is_loopback() || options.allow_remote_checks == Some(true),
                "whoever can reach {address} can name any address and get it banned; listen on \
                 127.0.0.1, or add --allow-remote-checks"
            );
        }
        let flagged = options.policy_flags.iter().flatten().map(|flag| (flag.0.clone(), flag.1));
        let automatic_bans = AutomaticBans {
            after: options.ban_after.unwrap_or(100.try_into()?),
            first_period: options.ban_for.map_or(Duration::from_mins(10), |period| period.0),
            max_per_minute: options.ban_breaker.unwrap_or(100.try_into()?),
        };
        let (mut lists, networks) = (lists::specs(&options, &catalog)?, network_sources(&options)?);
        let rules = rules::build(&options, &catalog, &mut lists)?;
        let uses_dns = options.no_dns != Some(true);
        let has_own_selectors =
            |spec: &Arc<ListSpec>| spec.has_selectors() && spec.name != META_LIST;
        Ok(Settings {
            follow: options.follow.clone().unwrap_or_default(),
            needs_networks: lists.iter().any(has_own_selectors)
                || rules.all().iter().any(|rule| rule.per == Per::Network)
                || options.networks.is_some() && !networks.is_empty(),
            networks,
            logs: log_choice(&options),
            robots: options.robots.clone().unwrap_or_default(),
            policy: Policy {
                actions: policy::build(&options.policy, flagged, &catalog, uses_dns)?,
                rules,
                enforce_robots: options.enforce_robots.clone().unwrap_or_default(),
                automatic_bans: Some(automatic_bans)
                    .filter(|_| options.ban_impostors == Some(true)),
            },
            callers: trusted_callers(&options)?,
            contact: options.contact.clone(),
            webhook: Webhook::new(options.notify.as_deref(), options.notify_file.as_deref())?,
            awaiting_restart: Vec::new(),
            written: origins::all(&self.given, &file, &fixed),
            fixed,
            interfaces,
            packets: packet_policy(&options)?,
            lists,
            catalog: Arc::new(catalog),
            offline: options.offline.unwrap_or_default(),
            uses_dns,
            resolver: options.resolver.map(|server| server.0),
            refresh: options.refresh.map_or(Duration::from_hours(24), |period| period.0),
        })
    }

    fn fixed(&self, options: &Options) -> Result<Fixed> {
        let chosen = |flag: &Option<PathBuf>, file: &Option<PathBuf>| {
            flag.as_ref().or(file.as_ref()).cloned()
        };
        Ok(Fixed {
            fleet: options
                .fleet
                .as_ref()
                .map(|url| {
                    Server::new(
                        url,
                        options.fleet_password_file.clone(),
                        options.fleet_prefix.as_deref(),
                    )
                })
                .transpose()?,
            state_dir: chosen(&self.paths.state_dir, &options.state_dir)
                .unwrap_or_else(default_state_dir),
            socket: chosen(&self.paths.socket, &options.socket).unwrap_or_else(default_socket),
            installation: Installation {
                mode: options.attach.unwrap_or(Attach::Auto),
                persist: options.persist.unwrap_or_default(),
                max_bans: options.max_bans.map_or(262_144, NonZeroU32::get),
            },
            log_format: options.log_format.unwrap_or(LogFormat::Text),
            listen: options.listen.clone(),
            metrics: options.metrics.clone(),
            host: options
                .fleet_name
                .clone()
                .unwrap_or_else(|| gethostname().unwrap_or_default().to_string_lossy().into()),
        })
    }
}

fn trusted_callers(options: &Options) -> Result<TrustedCallers> {
    let mut named = vec![geteuid().as_raw()];
    for account in options.check_user.iter().flatten() {
        named.push(account.id()?);
    }
    Ok(TrustedCallers { named, nobody: Account::Name("nobody".into()).id().ok() })
}

fn network_sources(options: &Options) -> Result<Vec<Location>> {
    let Some(chosen) = &options.networks else {
        return Ok(vec![crate::networks::DEFAULT_SOURCE.parse()?]);
    };
    let sources: Vec<_> =
        chosen.iter().filter(|source| !options::is_none(source)).cloned().collect();
    for source in &sources {
        anyhow::ensure!(
            matches!(source, Location::File(_) | Location::Url(_)),
            "--networks takes a table's file or URL; {source} belongs in --block, --allow or a rule"
        );
    }
    Ok(sources)
}

fn log_choice(options: &Options) -> Choice {
    let mut keys = options.field.clone().unwrap_or_default();
    for (part, key) in [(Part::Peer, &options.ip_key), (Part::UserAgent, &options.user_agent_key)] {
        keys.extend(key.clone().map(|key| FieldKey { part, key }));
    }
    Choice::new(options.format.clone(), &keys)
}

fn packet_policy(options: &Options) -> Result<PacketPolicy> {
    let web = || ["tcp/80", "tcp/443", "udp/443"].into_iter().map(str::parse).collect();
    let dry_run = options.dry_run.unwrap_or_default();
    Ok(PacketPolicy {
        ports: options.ports.clone().map_or_else(web, Ok)?,
        unverified: options.unverified.unwrap_or(Unverified::Tag),
        limit: ConnectionLimit {
            per_second: options.limit_rate.unwrap_or(50.try_into()?),
            burst: options.limit_burst.unwrap_or(500.try_into()?),
        },
        marks: (options.no_tag != Some(true)).then(|| options.mark_mask.unwrap_or_default()),
        dry_run,
        log_drops: options.log_drops.unwrap_or(dry_run),
    })
}
