//! Turns flags, the environment and the configuration file into settings, once.

pub mod advice;
mod key_files;
mod lists;
pub mod options;
pub mod origins;
mod rules;
pub mod unit;
pub mod values;

use std::{
    env,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, eaccess, geteuid, gethostname};

use self::{
    options::Options,
    origins::Setting,
    values::{Account, LogFormat},
};
use crate::{
    fleet::Server,
    formats::logs::{Choice, FieldKey, Part},
    http::Endpoint,
    kernel::Installation,
    policy::{
        actions::RequestPolicy,
        bans::strikes::AutomaticBans,
        identity::catalog::{Catalog, META_LIST},
        list::{ListSpec, Location},
        packets::{Attach, ConnectionLimit, PacketPolicy, Unverified},
        policy::Policy,
        request::{callers::TrustedCallers, hosts::HostPattern},
        robots::{self, Robots},
        rules::Per,
    },
    system::{files, stalls},
};

const SYSTEM_CONFIG: &str = "/etc/bot-filter/config.toml";
const SYSTEM_STATE: &str = "/var/lib/bot-filter";
const SYSTEM_SOCKET: &str = "/run/bot-filter/control.sock";

/// The options that go before or after any command.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Paths {
    /// The configuration file [default: /etc/bot-filter/config.toml, if it exists]
    #[arg(
        long,
        global = true,
        help_heading = options::GLOBAL,
        env = "BOT_FILTER_CONFIG",
        value_name = "FILE",
        display_order = 100
    )]
    config: Option<PathBuf>,
    /// Where caches and bans are kept [default: /var/lib/bot-filter; without root, ~/.local/state/bot-filter]
    #[arg(
        long,
        global = true,
        help_heading = options::GLOBAL,
        env = "BOT_FILTER_STATE_DIR",
        value_name = "DIR",
        display_order = 100
    )]
    state_dir: Option<PathBuf>,
    /// The daemon's control socket [default: /run/bot-filter/control.sock]
    #[arg(
        long,
        global = true,
        help_heading = options::GLOBAL,
        env = "BOT_FILTER_SOCKET",
        value_name = "PATH",
        display_order = 100
    )]
    socket: Option<PathBuf>,
}

impl Paths {
    pub fn config_file(&self) -> Option<&Path> {
        self.config
            .as_deref()
            .or_else(|| Some(Path::new(SYSTEM_CONFIG)).filter(|path| path.exists()))
    }

    /// Whether the file is the one that the packaged unit reads.
    pub fn is_the_units(&self) -> bool {
        self.config_file() == Some(Path::new(SYSTEM_CONFIG))
    }

    /// The file's options, and the same as they were written.
    fn read(&self) -> Result<(Options, toml::Table)> {
        let Some(path) = self.config_file() else {
            return Ok(Default::default());
        };
        let bytes =
            stalls::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut options: Options = toml::from_str(&text)
            .map_err(|error| with_fix(&text, error))
            .with_context(|| path.display().to_string())?;
        for rule in &mut options.rule {
            let line = text[..rule.span().start].matches('\n').count() + 1;
            rule.get_mut().place = format!("{}, line {line}", path.display());
        }
        options.anchor(&std::path::absolute(files::folder_of(path))?);
        let written: toml::Table = text.parse()?;
        // A comment in another encoding does no harm, but a value would silently match nothing.
        anyhow::ensure!(
            !written.to_string().contains(char::REPLACEMENT_CHARACTER),
            "{}: a value is not UTF-8; save the file as UTF-8",
            path.display()
        );
        Ok((options, written))
    }

    /// Where to find the daemon. A broken configuration file does not stand in the way.
    pub fn socket(&self) -> PathBuf {
        if let Some(chosen) = self.socket.clone().or_else(|| self.read().ok()?.0.socket) {
            return chosen;
        }
        let own = default_socket();
        let system_runs = Path::new(SYSTEM_SOCKET).exists();
        if system_runs && !own.exists() { SYSTEM_SOCKET.into() } else { own }
    }
}

/// Names the fix for the mistakes whose errors puzzle those who are new to TOML.
fn with_fix(text: &str, error: toml::de::Error) -> anyhow::Error {
    // An option that is added at the end of the file lands in its last table.
    let file: toml::Table = text.parse().unwrap_or_default();
    let tables = file.iter().filter_map(|(name, value)| {
        let last = value.as_array().and_then(|tables| tables.last());
        Some((name, last.unwrap_or(value).as_table()?))
    });
    let mut keys = tables.flat_map(|(name, table)| table.keys().map(move |key| (name, key)));
    if let Some((table, key)) = keys.find(|(_, key)| origins::is_option(key)) {
        return anyhow::anyhow!(
            "{error}`{key}` is inside [{table}]; move it above the first table"
        );
    }
    let message = error.message();
    if message.ends_with("expected a sequence") {
        anyhow::anyhow!("{error}This key takes a list; put its value in [brackets]")
    } else if message.starts_with("invalid type: map") {
        anyhow::anyhow!("{error}If the name holds a dot, put it in quotes, like \"bigsur.ai\"")
    } else {
        error.into()
    }
}

fn may_use(system_folder: &Path) -> bool {
    geteuid().is_root() || eaccess(system_folder, AccessFlags::W_OK).is_ok()
}

fn default_state_dir() -> PathBuf {
    let own = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    (own.filter(|_| !may_use(Path::new(SYSTEM_STATE))))
        .map_or(SYSTEM_STATE.into(), |own| own.join("bot-filter"))
}

fn default_socket() -> PathBuf {
    if may_use(files::folder_of(Path::new(SYSTEM_SOCKET))) {
        return SYSTEM_SOCKET.into();
    }
    default_state_dir().join("control.sock")
}

/// What a reload cannot change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub installation: Installation,
    pub log_format: LogFormat,
    pub listen: Option<Endpoint>,
    pub metrics: Option<Endpoint>,
    pub fleet: Option<Server>,
    /// This host's name, which its bans carry.
    pub host: String,
}

#[derive(Debug)]
pub struct Settings {
    pub fixed: Fixed,
    pub interfaces: Vec<String>,
    pub packets: PacketPolicy,
    pub policy: Policy,
    pub callers: TrustedCallers,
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
        self.fixed = running.fixed.clone();
        for setting in self.written.iter_mut().filter(|setting| setting.needs_a_restart()) {
            if let Some(old) = running.written.iter().find(|old| old.key == setting.key) {
                if old.value != setting.value {
                    self.awaiting_restart.push(old.key.clone());
                }
                *setting = old.clone();
            }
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
        files
    }

    /// Reads the files that the daemon would otherwise find broken only later.
    pub fn check_files(&self) -> Result<()> {
        self.read_robots()?;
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
                actions: RequestPolicy::new(
                    options.policy.clone().into_iter().chain(flagged),
                    &catalog,
                    uses_dns,
                )?,
                rules,
                enforce_robots: options.enforce_robots.clone().unwrap_or_default(),
                automatic_bans: Some(automatic_bans)
                    .filter(|_| options.ban_impostors == Some(true)),
            },
            callers: trusted_callers(&options)?,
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
