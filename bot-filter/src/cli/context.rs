//! What every command starts from: the global options, the settings and the way to the daemon.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::output::Output;
use crate::{
    config::{
        Invocation, Paths, Settings,
        options::Options,
        origins::{Origin, Setting},
    },
    control::{Call, ControlClient},
    kernel, networks,
    policy::networks::Networks,
};

pub const ERROR: u8 = 2;

#[derive(clap::Args)]
pub struct Context {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub output: Output,
    #[arg(skip)]
    pub given: Vec<Setting>,
}

impl Context {
    pub fn hidden_by_the_unit(&self, settings: &Settings) -> Vec<String> {
        if self.paths.is_the_units() {
            crate::config::unit::ask_systemd(settings)
        } else {
            Vec::new()
        }
    }

    pub fn invocation(&self, flags: Options) -> Invocation {
        Invocation { paths: self.paths.clone(), flags, given: self.given.clone() }
    }

    pub fn settings(&self, flags: Options) -> Result<Settings> {
        self.invocation(flags).settings()
    }

    /// The daemon loads no table that it does not need, but `scan` or `check` may have cached one.
    pub fn cached_networks(&self) -> Networks {
        let open =
            |settings: Settings| networks::open_all(&settings.networks, &settings.fixed.state_dir);
        let sources = self.settings(Options::default()).and_then(open).unwrap_or_default();
        networks::combine(&sources, false)
    }

    /// The options that are on the command line, by their keys in the file.
    pub fn flags(&self) -> impl Iterator<Item = &str> {
        let given = self.given.iter().filter(|setting| setting.origin == Origin::Flag);
        given.map(|setting| setting.key.split('.').next().unwrap_or_default())
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Call) -> Result<T> {
        let socket = self.paths.socket();
        match ControlClient::find(&socket)? {
            Some(daemon) => daemon.ask(request),
            None => Err(no_daemon(&socket)),
        }
    }
}

fn no_daemon(socket: &Path) -> anyhow::Error {
    let (socket, filtered) = (socket.display(), kernel::unattended_interfaces());
    if filtered.is_empty() {
        return anyhow!(
            "no daemon answers at {socket}; start one with `bot-filter run`, or name its socket \
             with --socket"
        );
    }
    anyhow!(
        "no daemon answers at {socket}, but the filter and its bans are still in force on {}. \
         Start the daemon with `systemctl start bot-filter` or `bot-filter run --persist`, or \
         remove the filter with `bot-filter detach`",
        filtered.join(", ")
    )
}
