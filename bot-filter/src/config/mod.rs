//! Turns flags, the environment and the configuration file into settings, once.

mod lists;
pub mod options;
pub mod values;

use std::{
    env, fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, eaccess, geteuid, gethostname};

use self::{options::Options, values::LogFormat};
use crate::{
    files,
    fleet::Server,
    http::Endpoint,
    kernel::Installation,
    lists::download::file_up_to,
    policy::{
        bans::AutomaticBans,
        catalog::Catalog,
        list::ListSpec,
        packets::{Attach, ConnectionLimit, PacketPolicy, Unverified},
        requests::RequestPolicy,
    },
    robots::{self, Robots},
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
        env = "BOT_FILTER_CONFIG",
        value_name = "FILE",
        display_order = 100
    )]
    config: Option<PathBuf>,
    /// Where caches and bans are kept [default: /var/lib/bot-filter; without root, ~/.local/state/bot-filter]
    #[arg(
        long,
        global = true,
        env = "BOT_FILTER_STATE_DIR",
        value_name = "DIR",
        display_order = 100
    )]
    state_dir: Option<PathBuf>,
    /// The daemon's control socket [default: /run/bot-filter/control.sock]
    #[arg(
        long,
        global = true,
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

    fn read(&self) -> Result<Options> {
        let Some(path) = self.config_file() else {
            return Ok(Options::default());
        };
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut options: Options = toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .with_context(|| path.display().to_string())?;
        options.anchor(files::folder_of(path));
        Ok(options)
    }

    /// Where to find the daemon. A broken configuration file does not stand in the way.
    pub fn socket(&self) -> PathBuf {
        if let Some(chosen) = self.socket.clone().or_else(|| self.read().ok()?.socket) {
            return chosen;
        }
        let own = default_socket();
        let system_runs = Path::new(SYSTEM_SOCKET).exists();
        if system_runs && !own.exists() { SYSTEM_SOCKET.into() } else { own }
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
    pub requests: RequestPolicy,
    pub robots: Vec<values::RobotsFile>,
    pub enforce_robots: Vec<crate::policy::catalog::Category>,
    pub automatic_bans: Option<AutomaticBans>,
    pub catalog: Arc<Catalog>,
    pub lists: Vec<Arc<ListSpec>>,
    pub offline: bool,
    pub uses_dns: bool,
    pub resolver: Option<std::net::SocketAddr>,
    pub refresh: Duration,
}

impl Settings {
    pub fn read_robots(&self) -> Result<Vec<Robots>> {
        let read = |path: &Path| {
            let robots = Robots::parse(&file_up_to(path, robots::MOST_BYTES)?)?;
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

    pub fn warnings(&self, ephemeral_ports: &std::ops::RangeInclusive<u16>) -> Vec<String> {
        let mut warnings = self.packets.warnings(ephemeral_ports);
        if self.robots.is_empty() && !self.enforce_robots.is_empty() {
            warnings.push("--enforce-robots does nothing without --robots".into());
        }
        warnings.extend(self.requests.warnings(&self.catalog));
        if self.automatic_bans.is_some() && self.fixed.listen.is_none() {
            warnings.push(
                "--ban-impostors does nothing without --listen, since only a web server sees the \
                 User-Agent"
                    .into(),
            );
        }
        warnings
    }
}

/// What the command line said, kept so that a reload can lay it over the file again.
#[derive(Clone)]
pub struct Invocation {
    pub paths: Paths,
    pub flags: Options,
}

impl Invocation {
    pub fn settings(&self) -> Result<Settings> {
        let options = self.flags.clone().over(self.paths.read()?);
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
            most_a_minute: options.ban_breaker.unwrap_or(100.try_into()?),
        };
        Ok(Settings {
            robots: options.robots.clone().unwrap_or_default(),
            enforce_robots: options.enforce_robots.clone().unwrap_or_default(),
            requests: RequestPolicy::new(
                options.policy.clone().into_iter().chain(flagged),
                &catalog,
            )?,
            automatic_bans: Some(automatic_bans).filter(|_| options.ban_impostors == Some(true)),
            fixed: self.fixed(&options)?,
            interfaces,
            packets: packet_policy(&options)?,
            lists: lists::specs(&options, &catalog)?,
            catalog: Arc::new(catalog),
            offline: options.offline.unwrap_or_default(),
            uses_dns: options.no_dns != Some(true),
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
                .map(|url| Server::new(url, options.fleet_password_file.clone()))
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
