//! Every option, defined once for the flags, the environment, the configuration file and the help.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;
use serde::Deserialize;

use super::values::{LogFormat, NameServer, NamedSource, Period, PolicyFlag, RobotsFile};
use crate::http::Endpoint;
use crate::policy::{
    catalog::{Category, Entries},
    list::Location,
    packets::{Attach, MarkMask, Ports, Unverified},
    requests::Treatment,
};

pub const PACKETS: &str = "Packets";
pub const LISTS: &str = "Lists and DNS";
pub const DAEMON: &str = "Daemon";
pub const REQUESTS: &str = "Requests";
pub const FLEET: &str = "Fleet";
pub const HEADINGS: &[&str] = &[PACKETS, LISTS, REQUESTS, DAEMON, FLEET];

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
        #[arg(value_name = "ACTION")]
        unverified: Unverified,
        /// The crawler lists that count as verified [default: all but the shared ones; under drop, google-common]
        #[arg(value_name = "LIST", value_delimiter = ',')]
        verified: Vec<String>,
        /// Drop the addresses of this prefix, file or URL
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
        #[arg(value_name = "MODE")]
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
        /// What a verdict, category or crawler gets: allow, refuse, or a limit such as "seo=limit 1/s"
        #[arg(long = "policy", value_name = "NAME=ACTION", value_delimiter = ',')]
        #[serde(skip)]
        policy_flags: Vec<PolicyFlag>,
        /// Refuse the verified crawlers of these categories when they break a rule that is a day old
        #[arg(value_name = "CATEGORY", value_delimiter = ',')]
        enforce_robots: Vec<Category>,
        /// Ban an impostor that keeps asking
        ban_impostors: bool,
        /// The impostor requests within 10 minutes that earn a ban [default: 100]
        #[arg(value_name = "N")]
        ban_after: NonZeroU32,
        /// The length of a first ban; each repeat doubles it, up to a day [default: 10m]
        #[arg(value_name = "DURATION")]
        ban_for: Period,
        /// Stop banning for 10 minutes when more bans than this come in a minute [default: 100]
        #[arg(value_name = "N")]
        ban_breaker: NonZeroU32,
    }
    DAEMON {
        /// Count and log what would be dropped or refused, and let it through
        dry_run: bool,
        /// Serve /metrics and /healthz here
        #[arg(value_name = "ADDR:PORT|unix:PATH")]
        metrics: Endpoint,
        /// The time between refreshes of each list [default: 24h]
        #[arg(value_name = "DURATION")]
        refresh: Period,
        /// Keep filtering while no daemon runs, until `bot-filter detach`
        persist: bool,
        /// The most bans in force at once [default: 262144]
        #[arg(value_name = "N")]
        max_bans: NonZeroU32,
        /// The form of the log on standard error [default: text]
        #[arg(value_name = "FORMAT")]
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
    }
    @file {
        state_dir: Option<PathBuf>,
        socket: Option<PathBuf>,
        lists: BTreeMap<String, Location>,
        catalog: Entries,
        policy: BTreeMap<String, Treatment>,
    }
}

impl Options {
    /// Gives each option its environment variable, and hides those outside `headings`.
    pub fn present(command: clap::Command, headings: &[&str]) -> clap::Command {
        command.mut_args(|mut arg| {
            let Some(heading) = arg.get_help_heading().filter(|_| !arg.is_global_set()) else {
                return arg;
            };
            let hidden = !headings.contains(&heading);
            if arg.get_value_parser().type_id() == std::any::TypeId::of::<bool>() {
                arg = (arg.num_args(0..=1).require_equals(true).default_missing_value("true"))
                    .value_parser(BoolishValueParser::new())
                    .value_name("BOOL")
                    .hide_possible_values(true);
            }
            let variable = format!(
                "BOT_FILTER_{}",
                arg.get_long().unwrap_or_default().replace('-', "_").to_ascii_uppercase()
            );
            arg.env(variable).hide_env(true).ignore_case(true).hide(hidden)
        })
    }

    /// Makes each relative path start from the configuration file's folder.
    pub fn anchor(&mut self, folder: &Path) {
        let named = [&mut self.allow, &mut self.block, &mut self.trusted_proxy];
        let named = named.into_iter().flatten().flatten().map(|source| &mut source.location);
        let locations = named.chain(self.lists.values_mut()).chain(self.catalog.locations_mut());
        let files = locations.filter_map(|location| match location {
            Location::File(path) => Some(path),
            _ => None,
        });
        let robots = self.robots.iter_mut().flatten().map(|file| &mut file.path);
        for path in files.chain(robots).chain(
            [&mut self.fleet_password_file, &mut self.state_dir, &mut self.socket]
                .into_iter()
                .flatten(),
        ) {
            *path = folder.join(&*path);
        }
    }
}
