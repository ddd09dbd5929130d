//! Every option, defined once for the flags, the environment, the configuration file and the help.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;
use serde::Deserialize;

use super::{
    policy::PolicyValue,
    values::{
        Account, LogFormat, NameServer, NamedSource, Period, PolicyFlag, RobotsFile, keywords,
    },
};
use crate::{
    challenge_page::Contact,
    formats::logs::{FieldKey, FormatName},
    http::Endpoint,
    policy::{
        identity::{catalog::Entries, crawler::Category},
        list::Location,
        packets::{Attach, MarkMask, Ports, Unverified},
        request::hosts::HostPattern,
        rules::{Recipe, Rule},
    },
    system::stalls,
};

pub const PACKETS: &str = "Packets";
pub const LISTS: &str = "Lists and DNS";
pub const LOGS: &str = "Logs";
pub const DAEMON: &str = "Daemon";
pub const REQUESTS: &str = "Requests";
pub const FLEET: &str = "Fleet";
/// The options that every command takes.
pub const GLOBAL: &str = "Global";
pub const HEADINGS: &[&str] = &[PACKETS, LISTS, REQUESTS, LOGS, DAEMON, FLEET];

macro_rules! options {
    ($($heading:ident { $($(#[$meta:meta])* $name:ident: $kind:ty,)* })* @file { $($table:ident: $contents:ty,)* }) => {
        #[derive(clap::Args, Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        #[command(about = None, long_about = None)]
        pub struct Options {
            $($(#[arg(long, help_heading = $heading)] $(#[$meta])* pub $name: Option<$kind>,)*)*
            $(#[arg(skip)] pub $table: $contents,)*
        }

        impl Options {
            pub fn over(self, file: Self) -> Self {
                Self { $($($name: self.$name.or(file.$name),)*)* $($table: file.$table,)* }
            }
        }
    };
}

options! {
    PACKETS {
        /// An interface to filter on; repeat it, or separate names with commas
        #[arg(value_name = "IF", num_args = 1.., value_delimiter = ',')]
        iface: Vec<String>,
        /// The guarded ports; all other traffic passes untouched [default: tcp/80,tcp/443,udp/443]
        #[arg(value_delimiter = ',')]
        ports: Vec<Ports>,
        /// What happens to packets from everyone who is not a verified crawler [default: tag]
        #[arg(value_name = "ACTION", value_parser = keywords::<Unverified>())]
        unverified: Unverified,
        /// The crawler lists that count as verified [default: all but the shared ones; under drop, google-common]
        #[arg(value_name = "LIST", value_delimiter = ',')]
        verified: Vec<String>,
        /// Drop the addresses of this prefix, file or URL, or of AS14061, country:NL or provider:aws
        #[arg(value_name = "[NAME=]SOURCE", value_delimiter = ',')]
        block: Vec<NamedSource>,
        /// Drop the addresses of a crawler list, except those that a verified list shares
        #[arg(value_name = "LIST", value_delimiter = ',')]
        drop_crawler: Vec<String>,
        /// New connections a second from one source, under --unverified limit [default: 50]
        #[arg(value_name = "N")]
        limit_rate: NonZeroU32,
        /// New connections that one source may open at once [default: 500]
        #[arg(value_name = "N")]
        limit_burst: NonZeroU32,
        /// Where the filter runs [default: auto]
        #[arg(value_name = "MODE", value_parser = keywords::<Attach>())]
        attach: Attach,
        /// The two mark bits for tags: the lower is unverified, the higher verified [default: 0x30000000]
        #[arg(value_name = "MASK")]
        mark_mask: MarkMask,
        /// Set no marks, which saves a second program in the XDP modes
        no_tag: bool,
        /// Log up to ten dropped packets a second for each CPU
        log_drops: bool,
    }
    LISTS {
        /// Never drop, refuse or ban this prefix, or the addresses of this file or URL
        #[arg(value_name = "[NAME=]SOURCE", value_delimiter = ',')]
        allow: Vec<NamedSource>,
        /// A proxy in front of the web server: a prefix, file or URL, or cloudflare, cloudfront or fastly
        #[arg(value_name = "SOURCE", value_delimiter = ',')]
        trusted_proxy: Vec<NamedSource>,
        /// Read a known list from a mirror or a file
        #[arg(value_name = "NAME=SOURCE", value_delimiter = ',')]
        #[serde(skip)]
        list: Vec<NamedSource>,
        /// Who runs each address: iptoasn's TSV or an MMDB file, as a file or URL, or none [default: iptoasn.com's table]
        #[arg(value_name = "SOURCE", value_delimiter = ',')]
        networks: Vec<Location>,
        /// Download nothing; use files, the cache and the built-in lists
        offline: bool,
        /// Count the verified crawlers that break this robots.txt
        #[arg(value_name = "[HOST=]FILE")]
        robots: Vec<RobotsFile>,
        /// Verify by lists alone
        no_dns: bool,
        /// The DNS server to ask, instead of the system's
        #[arg(value_name = "ADDR:PORT")]
        resolver: NameServer,
    }
    REQUESTS {
        /// Answer web servers here: /check, and HAProxy's SPOE
        #[arg(value_name = "ADDR:PORT|unix:PATH")]
        listen: Endpoint,
        /// Permit --listen outside loopback; whoever can reach it can get any address banned
        allow_remote_checks: bool,
        /// A web server's user, by name or id, whose requests may earn bans and use up limits [default: root and system accounts but nobody]
        #[arg(value_name = "USER", value_delimiter = ',')]
        check_user: Vec<Account>,
        /// What a verdict, category or crawler gets: allow, refuse, or a limit such as "seo=limit 1/s"
        #[arg(long = "policy", value_name = "NAME=ACTION", value_delimiter = ',')]
        #[serde(skip)]
        policy_flags: Vec<PolicyFlag>,
        /// Refuse the verified crawlers of these categories when they break a rule that is a day old
        #[arg(value_name = "CATEGORY", value_delimiter = ',', value_parser = keywords::<Category>())]
        enforce_robots: Vec<Category>,
        /// Add ready-made rules below those of the file; `bot-filter recipes` lists them
        #[arg(value_name = "NAME", value_delimiter = ',', value_parser = keywords::<Recipe>())]
        recipe: Vec<Recipe>,
        /// The site's own hosts, such as example.com or *.example.com; signatures verify only for these
        #[arg(value_name = "HOST", value_delimiter = ',')]
        site: Vec<HostPattern>,
        /// A mail or web address that a challenge's page shows, for visitors who cannot get in
        #[arg(value_name = "TEXT")]
        contact: Contact,
        /// Also ban clients that are known only through a trusted proxy; the web server then refuses them
        ban_proxied: bool,
        /// Ban an impostor that keeps asking
        ban_impostors: bool,
        /// The impostor requests within 10 minutes that earn a ban [default: 100]
        #[arg(value_name = "N")]
        ban_after: NonZeroU32,
        /// The length of a first ban; each repeat doubles it, up to a day [default: 10m]
        #[arg(value_name = "DURATION")]
        ban_for: Period,
        /// A rule, or --ban-impostors, stops banning for 10 minutes after this many bans in a minute [default: 100]
        #[arg(value_name = "N")]
        ban_breaker: NonZeroU32,
    }
    LOGS {
        /// A known format's name, or the server's own `log_format` or `LogFormat` text [default: auto]
        #[arg(value_name = "NAME|STRING", allow_hyphen_values = true)]
        format: FormatName,
        /// The JSON key of a field: time, peer, forwarded, host, method, target, status, bytes, user-agent or referer
        #[arg(value_name = "NAME=KEY")]
        field: Vec<FieldKey>,
        /// The JSON key that holds the client's address; dots lead into objects
        #[arg(value_name = "KEY")]
        ip_key: String,
        /// The JSON key that holds the User-Agent
        #[arg(value_name = "KEY")]
        user_agent_key: String,
    }
    DAEMON {
        /// Read this log as it is written, for ban rules and --ban-impostors; it may be a pattern in quotes
        #[arg(value_name = "FILE", num_args = 1..)]
        follow: Vec<PathBuf>,
        /// Count and log what would be dropped or refused, and let it through
        dry_run: bool,
        /// Serve /metrics and /healthz here
        #[arg(value_name = "ADDR:PORT|unix:PATH")]
        metrics: Endpoint,
        /// Post a message to this webhook of Slack, Mattermost or the like when something needs you; --notify-file keeps it secret
        #[arg(value_name = "URL")]
        notify: String,
        /// A file that holds the webhook's URL, in place of --notify, so that other users cannot read it
        #[arg(value_name = "FILE")]
        notify_file: PathBuf,
        /// The time between refreshes of each list [default: 24h]
        #[arg(value_name = "DURATION")]
        refresh: Period,
        /// Keep filtering while no daemon runs, until `bot-filter detach`
        persist: bool,
        /// The most bans in force at once [default: 262144]
        #[arg(value_name = "N")]
        max_bans: NonZeroU32,
        /// The form of the log on standard error [default: text]
        #[arg(value_name = "FORMAT", value_parser = keywords::<LogFormat>())]
        log_format: LogFormat,
    }
    FLEET {
        /// Share bans and allows through Redis or Valkey; `BOT_FILTER_FLEET_PASSWORD` may hold the password
        #[arg(value_name = "redis[s]://HOST")]
        fleet: String,
        /// A file that holds the password
        #[arg(value_name = "FILE")]
        fleet_password_file: PathBuf,
        /// The name that this host's bans carry [default: its host name]
        #[arg(value_name = "NAME")]
        fleet_name: String,
        /// Names the fleet's keys, so that several fleets can share a server [default: bot-filter]
        #[arg(value_name = "NAME")]
        fleet_prefix: String,
    }
    @file {
        state_dir: Option<PathBuf>,
        socket: Option<PathBuf>,
        lists: BTreeMap<String, Location>,
        catalog: Entries,
        policy: BTreeMap<String, PolicyValue>,
        rule: Vec<toml::Spanned<Rule>>,
    }
}

/// Whether a value of `--networks` is the word that turns them off.
pub fn is_none(location: &Location) -> bool {
    matches!(location, Location::File(path) if path.as_os_str().eq_ignore_ascii_case("none"))
}

pub fn is_switch(arg: &clap::Arg) -> bool {
    arg.get_value_parser().type_id() == std::any::TypeId::of::<bool>()
}

/// The part of the help that an option is in. `None` if there is no such option.
pub fn heading_of(key: &str) -> Option<String> {
    let command = <Options as clap::Args>::augment_args(clap::Command::new(""));
    let arg = command.get_arguments().find(|arg| arg.get_long() == Some(key))?;
    arg.get_help_heading().map(Into::into)
}

/// The environment variable that stands for an option.
pub fn variable(arg: &clap::Arg) -> String {
    let name = arg.get_long().unwrap_or_default();
    format!("BOT_FILTER_{}", name.replace('-', "_").to_ascii_uppercase())
}

impl Options {
    /// Gives each option its environment variable, and hides those outside `headings`.
    pub fn present(command: clap::Command, headings: &[&str]) -> clap::Command {
        command.mut_args(|mut arg| {
            let Some(heading) = arg.get_help_heading().filter(|_| !arg.is_global_set()) else {
                return arg;
            };
            let hidden = !headings.contains(&heading);
            if is_switch(&arg) {
                arg = (arg.num_args(0..=1).require_equals(true).default_missing_value("true"))
                    .value_parser(BoolishValueParser::new())
                    .value_name("BOOL")
                    .hide_possible_values(true);
            }
            let variable = variable(&arg);
            arg.env(variable).hide_env(true).ignore_case(true).hide(hidden)
        })
    }

    fn locations_mut(&mut self) -> impl Iterator<Item = &mut Location> {
        let named = [&mut self.allow, &mut self.block, &mut self.trusted_proxy, &mut self.list];
        let named = named.into_iter().flatten().flatten().map(|source| &mut source.location);
        let networks = self.networks.iter_mut().flatten().filter(|location| !is_none(location));
        let from = self.rule.iter_mut().flat_map(|rule| &mut rule.get_mut().from);
        named
            .chain(from)
            .chain(self.lists.values_mut())
            .chain(self.catalog.locations_mut())
            .chain(networks)
    }

    /// A file in `folder` whose name is also a selector wins.
    pub fn prefer_files(&mut self, folder: &Path) {
        for location in self.locations_mut() {
            if let Location::Selector(selector) = location
                && stalls::metadata(&folder.join(&selector.written))
                    .is_ok_and(|found| found.is_file())
            {
                *location = Location::File(selector.written.clone().into());
            }
        }
    }

    /// Makes each relative path start from the configuration file's folder.
    pub fn anchor(&mut self, folder: &Path) {
        self.prefer_files(folder);
        for location in self.locations_mut() {
            if let Location::File(path) = location {
                *path = folder.join(&*path);
            }
        }
        let robots = self.robots.iter_mut().flatten().map(|file| &mut file.path);
        let endpoints = [&mut self.listen, &mut self.metrics].into_iter().flatten();
        let sockets = endpoints.filter_map(|endpoint| match endpoint {
            Endpoint::Unix(path) => Some(path),
            Endpoint::Tcp(_) => None,
        });
        for path in robots.chain(sockets).chain(self.follow.iter_mut().flatten()).chain(
            [
                &mut self.fleet_password_file,
                &mut self.notify_file,
                &mut self.state_dir,
                &mut self.socket,
            ]
            .into_iter()
            .flatten(),
        ) {
            *path = folder.join(&*path);
        }
    }
}
