//! Looks at the host, and changes nothing on it.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use url::Url;

use super::{
    additions::{self, Addition},
    front::Front,
    installation::{Installation, UNIT, read_config},
    plan::{self, Daemon, Facts, State, WebServer},
    record::Record,
    sample::Sample,
    scans, uplinks,
};
use crate::{
    config::Settings,
    evidence::standalone::Standalone,
    http::Endpoint,
    kernel, logs,
    policy::{list::Role, request::callers::Caller},
    scan,
    system::{systemd, users},
    web_servers::{
        configuration::Configuration,
        page::Page,
        running::Running,
        server::{Server, tested_configuration},
        wiring::Wiring,
    },
};

/// 9812 is the usual port of the metrics, and the snippets of Caddy and Traefik take 9819.
const LISTEN_PORTS: [u16; 4] = [9811, 9813, 9814, 9815];

/// What the operator has said on the command line.
#[derive(Default)]
pub struct Answers {
    pub trusted_proxies: Vec<String>,
    pub is_direct: bool,
    pub url: Option<Url>,
}

pub struct Survey<'a> {
    installation: &'a Installation,
    answers: &'a Answers,
    /// The configuration file's text, if there is one.
    pub config: Option<String>,
    /// Downloads go here, so that the daemon's state folder stays as it is.
    scratch: TempDir,
}

impl<'a> Survey<'a> {
    pub fn new(installation: &'a Installation, answers: &'a Answers) -> Result<Self> {
        // This names the file and the line of a mistake in it.
        installation.settings()?;
        Ok(Self { installation, answers, config: read_config()?, scratch: TempDir::new()? })
    }

    pub fn state(&self, record: &Record) -> Result<State> {
        let (unit, status) = (systemd::show(UNIT)?, self.installation.status()?);
        ensure!(
            status.as_ref().map(|status| status.pid) == unit.main_process,
            "a daemon is starting, or was not started by the unit; wait for it, or stop it"
        );
        let daemon = match status {
            Some(status) if status.dry_run => Daemon::InADryRun,
            Some(_) => Daemon::Enforcing,
            None if kernel::unattended_interfaces().is_empty() => Daemon::Stopped,
            None => Daemon::LeftItsFilter,
        };
        let (written, added_keys) = (self.text().parse()?, record.added_keys());
        Ok(State { written, added_keys, daemon, is_enabled: unit.is_enabled })
    }

    /// Returns the facts, and the log files to replay.
    pub fn facts(&self, state: &State) -> Result<(Facts, Vec<PathBuf>)> {
        let settings = self.settings(&[])?;
        let listen = settings.fixed.listen.clone().map_or_else(free_endpoint, Ok)?;
        let running = Running::in_front();
        let configuration = running.as_ref().map(configuration_of).transpose()?.flatten();
        let web_server = match (&running, &configuration) {
            (Some(running), Some(configuration)) => self.wire(running, configuration, &listen)?,
            (Some(running), None) => WebServer::ByHand { program: running.program, because: None },
            (None, _) => WebServer::None,
        };
        let ids = running.iter().filter(|server| server.is_roots()).flat_map(Running::users);
        let untrusted = ids.filter(|id| !settings.callers.include(Caller::User(*id)));
        let (sample, front) = self.read_logs(&settings, configuration.as_ref())?;
        let swarm_rule = if state.may_add_a_swarm_rule() && !sample.files.is_empty() {
            // Behind a CDN, a swarm's addresses show only once the CDN is trusted.
            let proxies = plan::trusted_proxies(state, &front, &self.answers.trusted_proxies);
            scans::swarm_rule(&sample.files, self.settings(proxies.as_slice())?)?
        } else {
            None
        };
        let followed = followed(&settings);
        let mut unfollowed_logs = sample.readable.clone();
        unfollowed_logs.retain(|log| !state.may_add("follow") && !followed.contains(log));
        let uplinks = uplinks::find(&settings);
        let facts = Facts {
            unfiltered_because: uplinks.as_ref().err().map(|error| format!("{error:#}")),
            uplinks: uplinks.unwrap_or_default(),
            web_server,
            untrusted_users: untrusted.map(users::name_of).collect(),
            recipes: plan::recipes_for(&sample.requests)?,
            has_requests: !sample.requests.is_empty(),
            logs: sample.readable,
            unreadable_logs: sample.unreadable,
            unfollowed_logs,
            front,
            listen,
            swarm_rule,
        };
        Ok((facts, sample.files))
    }

    /// What stands in front of the web server now.
    pub fn front(&self) -> Result<Front> {
        // A web server whose files are broken still runs, and the followed logs are known without it.
        let configuration =
            Running::in_front().and_then(|running| configuration_of(&running).ok()?);
        Ok(self.read_logs(&self.settings(&[])?, configuration.as_ref())?.1)
    }

    /// What the settings, with these additions, would have done to the logs.
    pub fn replay(&self, logs: &[PathBuf], additions: &[Addition]) -> Result<Option<scan::Report>> {
        let settings = self.settings(additions)?;
        (!logs.is_empty()).then(|| scans::replay(logs, &settings)).transpose()
    }

    /// Whether the configuration file is still the one that was looked at.
    pub fn is_current(&self) -> Result<bool> {
        Ok(read_config()? == self.config)
    }

    pub fn text(&self) -> &str {
        self.config.as_deref().unwrap_or_default()
    }

    /// The settings for looking at logs. They include the proxies of the command line.
    pub fn settings(&self, additions: &[Addition]) -> Result<Settings> {
        let text = additions::add(self.text(), additions);
        let mut settings = self.installation.settings_with(&text, &self.answers.trusted_proxies)?;
        // An offline host downloads nothing, and has its lists only in the state folder.
        if !settings.offline {
            settings.fixed.state_dir = self.scratch.path().into();
        }
        // The table of networks is a large download, which would only add names to the findings.
        settings.networks = settings.needed_networks().to_vec();
        Ok(settings)
    }

    fn read_logs(
        &self,
        settings: &Settings,
        configuration: Option<&Configuration>,
    ) -> Result<(Sample, Front)> {
        let mut logs = configuration.map(Configuration::logs).unwrap_or_default();
        logs.extend(followed(settings));
        logs.sort();
        logs.dedup();
        let sample = Sample::of(&logs, &settings.logs);
        let real_ip = configuration.map(Configuration::real_ip).unwrap_or_default();
        if self.answers.is_direct || sample.requests.is_empty() && real_ip.proxies.is_empty() {
            return Ok((sample, Front::default()));
        }
        let mut standalone =
            Standalone::open(settings, |spec| spec.is_proxy() || spec.role == Role::Allow)?;
        standalone.fetch(|_| true)?;
        let lists = standalone.verifier.lists();
        let front = Front::find(&sample.requests, &real_ip, lists, &settings.catalog);
        Ok((sample, front))
    }

    fn wire(
        &self,
        running: &Running,
        configuration: &Configuration,
        listen: &Endpoint,
    ) -> Result<WebServer> {
        let program = running.program;
        let chosen = self.answers.url.clone().map(|url| Page::public(url).visited()).transpose()?;
        let by_init = || {
            let server = Server::of(running).context("no systemd unit of its own runs it")?;
            let wiring = Wiring::find(program, configuration, listen)?;
            let page =
                chosen.or_else(|| Page::find(&running.addresses(), &configuration.host_names()));
            let page = page.context(
                "it served no page to this host, so nothing could prove the wiring. Give init the \
                 site's address with --url",
            )?;
            anyhow::Ok(WebServer::ByInit { server, wiring, page: page.into() })
        };
        Ok(by_init().unwrap_or_else(|error| WebServer::ByHand {
            program,
            because: Some(format!("{error:#}")),
        }))
    }
}

fn configuration_of(&Running { program, .. }: &Running) -> Result<Option<Configuration>> {
    tested_configuration(program).with_context(|| {
        format!(
            "{program}'s configuration is broken already, so nothing was changed. Repair it, and run \
             init again"
        )
    })
}

fn followed(settings: &Settings) -> Vec<PathBuf> {
    settings.follow.iter().flat_map(|pattern| logs::matches(pattern)).collect()
}

fn free_endpoint() -> Result<Endpoint> {
    let addresses = LISTEN_PORTS.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let free = addresses.into_iter().find(|address| TcpListener::bind(address).is_ok());
    free.map(Endpoint::Tcp).context("the usual ports are taken; set `listen` in the configuration")
}
