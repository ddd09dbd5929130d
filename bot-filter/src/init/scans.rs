//! Runs `scan` on the web server's logs, and keeps the little of its report that `init` uses.

use std::{net::IpAddr, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{config::Settings, outcomes::Stopped, scan};

/// The fields are keys of `scan --json`.
#[derive(Serialize, Deserialize)]
pub struct Scanned {
    pub requests: u64,
    pub bytes: u64,
    pub findings: Vec<String>,
    pub swarm: Option<Swarm>,
    pub replay: Option<Replay>,
}

#[derive(Serialize, Deserialize)]
pub struct Swarm {
    pub rule: String,
}

#[derive(Serialize, Deserialize)]
pub struct Replay {
    pub rules: Vec<Stops>,
    pub other_causes: Vec<Stops>,
    pub bans_total: u64,
    pub requests_saved: u64,
    pub bytes_saved: u64,
    pub crawlers: Vec<Crawler>,
    pub unverified_crawlers: Vec<Crawler>,
    pub people: Vec<Client>,
    pub people_hit: u64,
    pub useful_clients: Vec<Client>,
    pub useful_clients_hit: u64,
    pub clients: Vec<Client>,
}

#[derive(Serialize, Deserialize)]
pub struct Stops {
    pub rule: String,
    #[serde(flatten)]
    pub stopped: Stopped,
    pub bans: u64,
    pub people: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Crawler {
    pub crawler: String,
}

#[derive(Serialize, Deserialize)]
pub struct Client {
    pub address: IpAddr,
    pub rule: String,
    pub user_agent: String,
}

/// The rule that holds the logs' swarm, if they have one.
pub fn swarm_rule(logs: &[PathBuf], mut settings: Settings) -> Result<Option<String>> {
    // A swarm claims no crawler, so there is nothing to verify.
    (settings.offline, settings.uses_dns) = (true, false);
    Ok(run(logs, &settings, false)?.swarm.map(|swarm| swarm.rule))
}

pub fn replay(logs: &[PathBuf], settings: &Settings) -> Result<Scanned> {
    run(logs, settings, true)
}

fn run(logs: &[PathBuf], settings: &Settings, replays: bool) -> Result<Scanned> {
    let (filter, top) = (&scan::Filter::default(), scan::Top(3));
    let job = scan::Job { logs, filter, top, replays, show_skipped: false, robots: None };
    Ok(serde_json::from_value(serde_json::to_value(scan::run(job, None, settings)?)?)?)
}
