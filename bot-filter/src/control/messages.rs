//! The calls, and the daemon's answers to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    path::PathBuf,
};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Paths, Settings, origins::Setting, values::Period},
    http::Endpoint,
    kernel::{Count, InterfaceStatus},
    key_directories::DirectoryStatus,
    logs::FileStatus,
    networks::SourceStatus,
    policy::{
        bans::{
            changes::Sample,
            ledger::{Entry, Kind},
        },
        identity::{
            crawler::Category,
            verdict::{Judgement, Verdict},
        },
        list::{List, Origin, Role, Standing},
        networks::Owner,
        packets::Unverified,
        rules::RuleAction,
    },
};

/// What a command asks of the daemon, which refuses a call that it understands only in part.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Call {
    Status,
    Stats,
    Update { name: Option<String>, force: bool },
    UpdateNetworks { force: bool },
    UpdateKeys,
    Reload,
    Detach,
    AddEntries(NewEntries),
    LiftEntries { kind: Kind, prefixes: BTreeSet<IpNet>, only_with_note: Option<String> },
    Entries { most: usize },
    Why { address: IpAddr, user_agent: Option<String>, host: Option<String> },
    SaveHistory,
    TestWebhook,
    Site,
    Configuration,
    StartProbes,
    FinishProbes,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewEntries {
    pub kind: Kind,
    pub prefixes: BTreeSet<IpNet>,
    pub period: Option<Period>,
    pub note: String,
    pub keep_longer: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub interfaces: Vec<InterfaceStatus>,
    pub ports: Vec<String>,
    /// What is in force, which is `tag` while `drop` waits for a list.
    pub unverified: Unverified,
    pub dry_run: bool,
    pub listen: Option<Endpoint>,
    pub bans: BanStatus,
    pub fleet: Option<FleetStatus>,
    pub lists: Vec<ListStatus>,
    /// Empty unless the settings need the tables of networks.
    pub networks: Vec<SourceStatus>,
    pub key_directories: Vec<DirectoryStatus>,
    pub rules: Vec<RuleStatus>,
    /// The requests that the rules left alone because they showed only a CDN's address.
    pub rules_skipped: u64,
    /// The packets that the kernel has dropped for any ban. It cannot see the requests in them.
    pub banned_packets: u64,
    pub follow: Vec<FileStatus>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ListStatus {
    pub name: String,
    pub role: Role,
    pub standing: Standing,
    pub sources: Vec<String>,
    pub prefixes: usize,
    pub origin: Option<Origin>,
    pub fetched_at: Option<Timestamp>,
    pub fresh: bool,
    pub error: Option<String>,
}

impl From<&List> for ListStatus {
    fn from(list: &List) -> Self {
        Self {
            name: list.spec.name.clone(),
            role: list.spec.role,
            standing: list.spec.standing,
            sources: list.spec.locations.iter().map(ToString::to_string).collect(),
            prefixes: list.published(),
            origin: list.origin().filter(|_| list.published() > 0 || !list.spec.has_selectors()),
            fetched_at: list.snapshot.as_ref().and_then(|snapshot| snapshot.fetched_at),
            fresh: list.is_fresh(Timestamp::now()),
            error: list.error.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stats {
    pub counters: Vec<Count>,
    pub requests: Vec<RequestCount>,
    pub robots_violations: Vec<ViolationCount>,
    pub rules: Vec<RuleCount>,
    pub signatures: SignatureCounts,
}

/// Signed requests.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignatureCounts {
    /// By `verified`, or the name of the failure.
    pub results: BTreeMap<String, u64>,
    /// The most common names that the catalog does not have. Nothing shows that they are true.
    pub unknown_agents: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct RuleCount {
    pub rule: String,
    /// A request's outcome; or `ban`, `would-ban`, `blocked`, `solved` or, from a log, `spared`.
    pub action: String,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RuleStatus {
    pub name: String,
    pub action: String,
    /// Whether the rule has its own `dry-run`.
    pub dry_run: bool,
    /// In a dry run, these three are what it would have done.
    pub requests: u64,
    pub bans: u64,
    /// The requests that its bans stopped at `/check`.
    pub blocked: u64,
    /// Why its bans have stopped, if they have.
    pub breaker: Option<String>,
    /// `None` unless it is a budget.
    pub over_budget: Option<bool>,
    /// `None` unless it is a challenge or a budget.
    pub challenges: Option<Challenges>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Challenges {
    /// In a dry run, those that it would have shown.
    pub shown: u64,
    /// The new passes that have come, from the script or the button.
    pub solved: u64,
    pub waits: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ViolationCount {
    pub crawler: String,
    pub requests: u64,
    /// Those against a rule that was less than a day old.
    pub in_grace: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RequestCount {
    /// Empty for requests that claim none.
    pub crawler: String,
    pub verdict: Verdict,
    pub action: String,
    pub requests: u64,
}

#[derive(Serialize, Deserialize)]
pub struct BanStatus {
    pub in_force: usize,
    pub capacity: usize,
    pub overflows: u64,
    /// Why automatic bans have stopped, if they have.
    pub breaker: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FleetStatus {
    pub server: String,
    pub connected: bool,
    /// Since this host last had nothing to send or to read.
    pub lag_seconds: f64,
    /// Changes that wait to be sent.
    pub pending: usize,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entries {
    pub bans: Vec<Entry>,
    pub allows: Vec<Entry>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ChangeReport {
    pub changed: usize,
    pub skipped: Vec<Skipped>,
    /// The entries that new ones took the place of.
    pub replaced: Sample,
    /// The entries that `--keep-longer` or `unban --note` left as they were.
    pub kept: Sample,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Skipped {
    pub prefix: IpNet,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub summary: String,
    pub blocked: bool,
    /// Each is `None` if the daemon does not do that job.
    pub packets: Option<String>,
    pub requests: Option<String>,
    #[serde(flatten)]
    pub judgement: JudgementReport,
    pub evidence: Vec<String>,
    pub entries: Vec<Entry>,
    pub undo: Option<String>,
    /// The rule that stops the address, banned it, or refused its latest request.
    pub rule: Option<String>,
    /// When the records of refused requests start.
    pub records_since: Option<Timestamp>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Configuration {
    pub file: Option<String>,
    pub settings: Vec<Setting>,
    /// Whether a reload would change a setting, or fail.
    pub file_has_changed: bool,
}

impl Configuration {
    pub fn new(paths: &Paths, settings: &Settings) -> Self {
        Self {
            file: paths.config_file().map(|path| path.display().to_string()),
            settings: settings.written.clone(),
            file_has_changed: false,
        }
    }
}

/// Where a report finds the history, and what it needs to know of the settings.
#[derive(Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct SavedHistory {
    pub state_dir: PathBuf,
    pub dry_run: bool,
    /// The rules that can stop a request, each with whether it is in a dry run.
    pub rules: Vec<(String, bool)>,
    pub sees_requests: bool,
    pub follows_a_log: bool,
    /// The web server is not asking now.
    pub is_unasked: bool,
    /// Why the latest is missing, if it is.
    pub warning: Option<String>,
}

impl SavedHistory {
    pub fn new(settings: &Settings, warning: Option<String>) -> Self {
        let rules = settings.policy.rules.all().iter();
        let rules = rules.filter(|rule| rule.action != RuleAction::Allow);
        Self {
            state_dir: std::path::absolute(&settings.fixed.state_dir).unwrap_or_default(),
            dry_run: settings.packets.dry_run,
            rules: rules
                .map(|rule| (rule.name.to_string(), settings.is_in_a_dry_run(rule)))
                .collect(),
            sees_requests: settings.fixed.listen.is_some() || !settings.follow.is_empty(),
            follows_a_log: !settings.follow.is_empty(),
            is_unasked: false,
            warning,
        }
    }
}

/// What a snippet must agree with.
#[derive(Serialize, Deserialize)]
pub struct SnippetSettings {
    pub listen: Option<Endpoint>,
    pub trusts_a_proxy: bool,
    /// The mask, and the value for verified.
    pub marks: Option<(u32, u32)>,
}

impl From<&Settings> for SnippetSettings {
    fn from(settings: &Settings) -> Self {
        Self {
            listen: settings.fixed.listen.clone(),
            trusts_a_proxy: settings.trusts_a_proxy(),
            marks: settings.packets.marks.map(|marks| (marks.bits(), marks.verified())),
        }
    }
}

/// A judgement, as it is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct JudgementReport {
    pub address: IpAddr,
    pub verdict: Verdict,
    pub crawler: Option<String>,
    pub category: Option<Category>,
    pub method: Option<String>,
    pub reason: String,
    pub network: Option<NetworkReport>,
}

/// Who runs an address, as it is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct NetworkReport {
    pub asn: Option<u32>,
    pub name: Option<String>,
    pub country: Option<String>,
}

impl NetworkReport {
    /// `None` if no table knows the address.
    pub fn new(Owner { asn, name, country }: Owner) -> Option<Self> {
        let name = Some(name.to_owned()).filter(|name| !name.is_empty());
        let country = country.map(|country| country.to_string());
        (asn.is_some() || country.is_some()).then_some(Self { asn, name, country })
    }
}

impl fmt::Display for NetworkReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or_default();
        let network = self.asn.map(|asn| format!("AS{asn} {name}").trim_end().to_owned());
        out.write_str(
            &network.into_iter().chain(self.country.clone()).collect::<Vec<_>>().join(", "),
        )
    }
}

impl JudgementReport {
    pub fn new(address: IpAddr, Judgement { verdict, crawler, evidence }: &Judgement) -> Self {
        Self {
            address,
            verdict: *verdict,
            crawler: crawler.as_ref().map(|crawler| crawler.id.clone()),
            category: crawler.as_ref().map(|crawler| crawler.category),
            method: evidence.method().map(Into::into),
            reason: evidence.to_string(),
            network: None,
        }
    }
}

impl fmt::Display for JudgementReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { address, verdict, reason, .. } = self;
        match &self.crawler {
            Some(crawler) => write!(out, "{address}: {verdict} {crawler}: {reason}"),
            None if *verdict == Verdict::None => {
                write!(out, "{address}: none (not a crawler): {reason}")
            }
            None => write!(out, "{address}: {verdict}: {reason}"),
        }
    }
}
