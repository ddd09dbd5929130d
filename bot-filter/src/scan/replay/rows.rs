//! What a replay reports. The fields are the keys of `replay` in `scan --json`.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    control::NetworkReport,
    outcomes::{CauseRow, Outcomes, Sign, Stopped},
    presentation::Extent,
    scan::tally::Load,
};

#[derive(Serialize)]
pub struct BanRow {
    pub prefix: IpNet,
    pub rule: Arc<str>,
    pub at: Timestamp,
}

#[derive(Serialize)]
pub struct CrawlerRow {
    pub crawler: String,
    #[serde(flatten)]
    pub stopped: Stopped,
}

#[derive(Serialize)]
pub struct UnverifiedCrawlerRow {
    pub crawler: String,
    #[serde(flatten)]
    pub stopped: Stopped,
    /// Why its first claim that was hit could not be verified.
    pub because: String,
}

#[derive(Clone, Serialize)]
pub struct ClientRow {
    pub address: IpAddr,
    /// Of its requests that were stopped.
    #[serde(flatten)]
    pub load: Load,
    /// What first hit it, and that request's target and User-Agent.
    pub rule: Arc<str>,
    pub example: String,
    pub user_agent: String,
    pub network: Option<NetworkReport>,
    pub looks_like: Option<Sign>,
}

#[derive(Serialize)]
pub struct ReplayReport {
    /// The ways in which requests are taken to reach the daemon: `listen`, `follow` or both.
    pub assumes: Vec<&'static str>,
    pub outcomes: Outcomes,
    /// Each rule that can stop a request, in order.
    pub rules: Vec<CauseRow>,
    /// The blocklists and the keys of the policy that stopped any.
    pub other_causes: Vec<CauseRow>,
    pub bans: Vec<BanRow>,
    pub bans_total: u64,
    /// The challenges that went to clients which look like people. Those are taken to solve them, and
    /// no others are.
    pub challenges_solved: u64,
    /// The verified crawlers that would have been hit.
    pub crawlers: Vec<CrawlerRow>,
    /// The crawlers that would have been hit, and that may be real although nothing verified them.
    pub unverified_crawlers: Vec<UnverifiedCrawlerRow>,
    /// The stopped requests and their bytes, apart from those that a verified claim would have spared,
    /// and those that were only held up.
    pub requests_saved: u64,
    pub bytes_saved: u64,
    pub clients: Vec<ClientRow>,
    pub clients_hit: Extent,
    pub people: Vec<ClientRow>,
    pub people_hit: u64,
    /// The clients that are no browsers, and that look wanted.
    pub useful_clients: Vec<ClientRow>,
    pub useful_clients_hit: u64,
    /// The requests that the rules left alone because they showed only a CDN's address.
    pub skipped: u64,
}
