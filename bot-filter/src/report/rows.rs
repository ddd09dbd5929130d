//! The finished report. Its fields are the keys of `report --json`.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    control::NetworkReport,
    history::{CauseKind, Event, PacketCount},
    outcomes::{CauseRow, Outcomes, Sign, Stopped},
    policy::identity::{crawler::Category, verdict::Verdict},
    presentation::Step,
};

#[derive(Serialize)]
pub struct Report {
    /// The start of the first hour, or of the daemon's first run in this time if that is later.
    pub since: Timestamp,
    pub until: Timestamp,
    pub hours_recorded: usize,
    /// Addresses are kept for less long than totals.
    pub clients_since: Timestamp,
    /// Whether the daemon is in a dry run now.
    pub is_dry_run: bool,
    pub warnings: Vec<String>,
    pub next_steps: Vec<Step>,
    #[serde(flatten)]
    pub totals: TotalRows,
    #[serde(flatten)]
    pub clients: ClientRows,
}

#[derive(Default, Serialize)]
pub struct TotalRows {
    pub requests: u64,
    pub bytes: u64,
    /// What really happened. A request that only a dry run would have stopped has passed.
    pub outcomes: Outcomes,
    pub bans_total: u64,
    pub challenges_solved: u64,
    pub dry_run: DryRun,
    pub rules: Vec<RuleRow>,
    /// The blocklists, the keys of the policy, robots.txt, and the bans that no rule made.
    pub other_causes: Vec<RuleRow>,
    /// The verified crawlers that were stopped, and first those that a site would miss most.
    pub crawlers: Vec<CrawlerRow>,
    /// The crawlers that were stopped, and that may be real although nothing verified them.
    pub unverified_crawlers: Vec<CrawlerRow>,
    /// The requests that passed, by verified crawler.
    pub crawlers_served: BTreeMap<String, u64>,
    pub hosts: Vec<HostRow>,
    pub verdicts: BTreeMap<Verdict, Traffic>,
    pub packets: Vec<PacketCount>,
    pub events: Vec<Event>,
    pub downtime: Vec<Downtime>,
    pub timeline: Vec<HourRow>,
}

/// The time between two runs of the daemon.
#[derive(Serialize)]
pub struct Downtime {
    pub from: Timestamp,
    pub until: Timestamp,
    /// If so, `from` is its last save, and it may have run for up to a minute longer.
    pub crashed: bool,
}

/// What would have been stopped, but for a dry run.
#[derive(Default, Serialize)]
pub struct DryRun {
    #[serde(flatten)]
    pub stopped: Stopped,
    pub bans: u64,
    pub bytes: u64,
}

/// A cause that has been in a dry run for a part of the time has two.
#[derive(Serialize)]
pub struct RuleRow {
    pub cause: CauseKind,
    #[serde(flatten)]
    pub counts: CauseRow,
    pub solved: u64,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct CrawlerRow {
    pub crawler: String,
    pub category: Category,
    pub cause: CauseKind,
    pub rule: String,
    #[serde(flatten)]
    pub stopped: Stopped,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
    pub stopped: u64,
    pub would_stop: u64,
}

#[derive(Serialize)]
pub struct HostRow {
    pub host: String,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Serialize)]
pub struct HourRow {
    pub start: Timestamp,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Serialize)]
pub struct ClientRows {
    /// One row for each prefix and rule, and first those that look wanted.
    pub bans: Vec<BanRow>,
    pub clients: Vec<ClientRow>,
    pub clients_hit: u64,
    pub people: Vec<ClientRow>,
    pub people_hit: u64,
    /// The clients that are no browsers, and that look wanted.
    pub useful_clients: Vec<ClientRow>,
    pub useful_clients_hit: u64,
    /// Some hour had more clients or bans than it keeps.
    pub is_a_sample: bool,
}

#[derive(Clone, Serialize)]
pub struct ClientRow {
    pub address: IpAddr,
    #[serde(flatten)]
    pub stopped: Stopped,
    pub banned: bool,
    /// What else has stopped it, in words.
    pub also_by: Vec<String>,
    /// The rest is of one request: the one that earned its ban, or else its latest.
    pub cause: CauseKind,
    pub rule: String,
    pub at: Timestamp,
    pub host: String,
    pub example: String,
    pub user_agent: String,
    pub network: Option<NetworkReport>,
    pub looks_like: Option<Sign>,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct BanRow {
    pub prefix: IpNet,
    /// The client that earned it.
    pub address: IpAddr,
    pub rule: String,
    /// Of the latest.
    pub at: Timestamp,
    pub times: u64,
    pub reason: String,
    /// These are `None` if the sample has no request of that client's.
    pub example: Option<String>,
    pub user_agent: Option<String>,
    pub network: Option<NetworkReport>,
    pub looks_like: Option<Sign>,
    pub dry_run: bool,
}
