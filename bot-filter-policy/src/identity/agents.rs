//! The catalog's signing agents. A name that a client sends is only ever looked up here, never fetched.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use url::{Host, Url};

use crate::{identity::crawler::Crawler, list::Location};

pub const WELL_KNOWN_PATH: &str = "/.well-known/http-message-signatures-directory";

#[derive(Debug)]
pub struct Agent {
    /// As the catalog has it.
    pub name: Arc<str>,
    url: Url,
    pub directory: Location,
    /// Those that sign under this name. There is at least one.
    pub crawlers: Vec<Arc<Crawler>>,
}

impl Agent {
    pub fn is_of(&self, crawler: &Crawler) -> bool {
        self.crawlers.iter().any(|own| own.id == crawler.id)
    }

    /// Where several crawlers share the name, the User-Agent says which one this is.
    pub fn crawler(&self, claims: &[Arc<Crawler>]) -> &Arc<Crawler> {
        let is_claimed = |own: &&Arc<Crawler>| claims.iter().any(|claim| claim.id == own.id);
        self.crawlers.iter().find(is_claimed).unwrap_or(&self.crawlers[0])
    }
}

#[derive(Debug, Default)]
pub struct Agents(Vec<Agent>);

impl Agents {
    pub fn new(crawlers: &[Arc<Crawler>]) -> Result<Self> {
        let mut agents = Self::default();
        for crawler in crawlers {
            agents.add(crawler).with_context(|| format!("crawler {:?}", crawler.id))?;
        }
        Ok(agents)
    }

    fn add(&mut self, crawler: &Arc<Crawler>) -> Result<()> {
        ensure!(
            crawler.key_directory.is_none() || !crawler.signature_agents.is_empty(),
            "`key-directory` needs `signature-agents`, such as [\"https://agent.example\"]"
        );
        for name in &crawler.signature_agents {
            let url = Url::parse(name).ok().filter(|url| url.origin().is_tuple());
            let url = url.with_context(|| {
                format!(
                    "{name:?} is not a signature agent; write it like \"https://agent.example\""
                )
            })?;
            let directory = match &crawler.key_directory {
                Some(chosen) => chosen.clone(),
                None if url.path() == "/" => Location::Url(url.join(WELL_KNOWN_PATH)?),
                None => Location::Url(url.clone()),
            };
            ensure!(
                is_private_in_transit(&directory),
                "the key directory {directory} must be an https URL or a file"
            );
            let Some(known) = self.0.iter_mut().find(|known| known.url == url) else {
                let crawlers = vec![crawler.clone()];
                self.0.push(Agent { name: name.as_str().into(), url, directory, crawlers });
                continue;
            };
            ensure!(
                known.directory == directory,
                "{} also signs as {name}; give both the same `key-directory`",
                known.crawlers[0].id
            );
            known.crawlers.push(crawler.clone());
        }
        Ok(())
    }

    pub fn all(&self) -> &[Agent] {
        &self.0
    }

    /// Each once.
    pub fn directories(&self) -> Vec<&Location> {
        let mut directories = Vec::new();
        for agent in &self.0 {
            if !directories.contains(&&agent.directory) {
                directories.push(&agent.directory);
            }
        }
        directories
    }

    /// A name with no path stands for its whole origin, since newer signers send their directory's URL.
    pub fn find(&self, name: &str) -> Option<&Agent> {
        let url = Url::parse(name).ok()?;
        let origin = url.origin();
        let is_the_origin =
            |agent: &&Agent| agent.url.path() == "/" && agent.url.origin() == origin;
        self.0.iter().find(|agent| agent.url == url).or_else(|| self.0.iter().find(is_the_origin))
    }
}

/// Whoever can change a directory on its way can sign as its agent.
fn is_private_in_transit(directory: &Location) -> bool {
    match directory {
        Location::File(_) => true,
        Location::Url(url) => match url.host() {
            _ if url.scheme() == "https" => true,
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        },
        Location::Inline(_) | Location::Selector(_) => false,
    }
}
