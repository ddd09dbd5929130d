//! The packaged bot-filter: its unit, its configuration file and its daemon.

use std::{
    fs::{self, File, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;

use crate::{
    config::{Invocation, Paths, Settings, options::Options},
    control::{Call, ControlClient, Status},
    system::{files, systemd},
};

pub const UNIT: &str = "bot-filter.service";
pub const FOLDER: &str = "/etc/bot-filter";
pub const CONFIG: &str = crate::config::SYSTEM_CONFIG;
pub const PINS_FOLDER: &str = "/sys/fs/bpf/bot-filter";

/// While it exists, no other `init` runs.
pub struct Installation {
    paths: Paths,
    _lock: File,
}

impl Installation {
    pub fn lock(paths: &Paths) -> Result<Self> {
        ensure!(
            paths.config.as_ref().is_none_or(|config| config == Path::new(CONFIG))
                && paths.state_dir.is_none()
                && paths.socket.is_none(),
            "init sets up the systemd unit, which reads {CONFIG}; leave out --config, --state-dir \
             and --socket"
        );
        ensure!(geteuid().is_root(), "init needs root; run it with sudo");
        let is_installed = systemd::show(UNIT).is_ok_and(|unit| unit.is_installed);
        ensure!(
            is_installed && Path::new(FOLDER).is_dir(),
            "init needs systemd, and the unit that bot-filter's packages install. Install one, or \
             set the host up by hand, as the manual's setting-up.md shows"
        );
        let lock = File::open(FOLDER).with_context(|| format!("cannot open {FOLDER}"))?;
        ensure!(lock.try_lock().is_ok(), "another `bot-filter init` is running; let it finish");
        Ok(Self { paths: paths.clone(), _lock: lock })
    }

    pub fn settings(&self) -> Result<Settings> {
        settings(self.paths.clone(), Options::default())
    }

    /// The settings that the file would give if it held this text, with more trusted proxies.
    pub fn settings_with(&self, text: &str, proxies: &[String]) -> Result<Settings> {
        // Its relative paths start from its own folder.
        let mut draft = tempfile::NamedTempFile::new_in(FOLDER)?;
        draft.write_all(text.as_bytes())?;
        let paths = Paths { config: Some(draft.path().into()), ..self.paths.clone() };
        let mut trusted = paths.read()?.0.trusted_proxy.unwrap_or_default();
        for proxy in proxies {
            trusted.push(proxy.parse()?);
        }
        settings(paths, Options { trusted_proxy: Some(trusted), ..Options::default() })
    }

    /// `None` if no daemon runs.
    pub fn status(&self) -> Result<Option<Status>> {
        let daemon = ControlClient::find(&self.paths.socket())?;
        daemon.map(|daemon| daemon.ask(&Call::Status)).transpose()
    }

    pub fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        let daemon = ControlClient::find(&self.paths.socket())?;
        daemon.context("the daemon is not running; `sudo bot-filter init` starts it")?.ask(call)
    }
}

fn settings(paths: Paths, flags: Options) -> Result<Settings> {
    Invocation { paths, flags, given: Vec::new() }.settings()
}

/// `None` if there is no file, as after unpacking the tarball.
pub fn read_config() -> Result<Option<String>> {
    match fs::read_to_string(CONFIG) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(error).with_context(|| format!("cannot edit {CONFIG}; save it as UTF-8"))
        }
        read => read.map(Some).with_context(|| format!("cannot read {CONFIG}")),
    }
}

/// A link stays a link, and the file keeps its owner and its mode, since it may hold a password.
pub fn write_config(text: &str) -> Result<()> {
    let path = fs::canonicalize(CONFIG).unwrap_or(CONFIG.into());
    let earlier = fs::metadata(&path).ok();
    files::replace(&path, |file| {
        let mode = earlier.as_ref().map_or(0o644, MetadataExt::mode);
        file.set_permissions(Permissions::from_mode(mode))?;
        if let Some(earlier) = &earlier {
            fchown(&*file, Some(earlier.uid()), Some(earlier.gid()))?;
        }
        Ok(file.write_all(text.as_bytes())?)
    })
}
