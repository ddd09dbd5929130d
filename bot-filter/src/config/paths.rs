//! Finds the configuration file, the state folder and the socket.

use std::{
    env,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, eaccess, geteuid};

use super::options;
use crate::system::files;

pub const SYSTEM_CONFIG: &str = "/etc/bot-filter/config.toml";

const SYSTEM_STATE: &str = "/var/lib/bot-filter";

pub const SYSTEM_SOCKET: &str = "/run/bot-filter/control.sock";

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
    pub config: Option<PathBuf>,
    /// Where caches and bans are kept [default: /var/lib/bot-filter; without root, ~/.local/state/bot-filter]
    #[arg(
        long,
        global = true,
        help_heading = options::GLOBAL,
        env = "BOT_FILTER_STATE_DIR",
        value_name = "DIR",
        display_order = 100
    )]
    pub state_dir: Option<PathBuf>,
    /// The daemon's control socket [default: /run/bot-filter/control.sock]
    #[arg(
        long,
        global = true,
        help_heading = options::GLOBAL,
        env = "BOT_FILTER_SOCKET",
        value_name = "PATH",
        display_order = 100
    )]
    pub socket: Option<PathBuf>,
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
}

fn may_use(system_folder: &Path) -> bool {
    geteuid().is_root() || eaccess(system_folder, AccessFlags::W_OK).is_ok()
}

pub fn default_state_dir() -> PathBuf {
    let own = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    (own.filter(|_| !may_use(Path::new(SYSTEM_STATE))))
        .map_or(SYSTEM_STATE.into(), |own| own.join("bot-filter"))
}

pub fn default_socket() -> PathBuf {
    if may_use(files::folder_of(Path::new(SYSTEM_SOCKET))) {
        return SYSTEM_SOCKET.into();
    }
    default_state_dir().join("control.sock")
}
