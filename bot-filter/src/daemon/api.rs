//! What the commands and the daemon say to each other: a line of JSON each way.

use std::{
    collections::BTreeSet,
    fmt,
    io::{BufRead, BufReader, ErrorKind, Write},
    net::IpAddr,
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    config::{Settings, values::Period},
    http::Endpoint,
    kernel::{Count, InterfaceStatus},
    policy::{
        catalog::Category,
        ledger::{Entry, Kind},
        list::{List, Origin, Role, Standing},
        packets::Unverified,
        verdict::{Judgement, Verdict},
    },
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Status,
    Stats,
    Update { name: Option<String>, force: bool },
    Reload,
    Detach,
    Add { kind: Kind, prefixes: BTreeSet<IpNet>, period: Option<Period>, note: String },
    Lift { kind: Kind, prefixes: BTreeSet<IpNet> },
    Entries { most: usize },
    Why { address: IpAddr, user_agent: Option<String> },
    Site,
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
            origin: list.origin(),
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
}

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
pub struct Changed {
    pub changed: usize,
    pub skipped: Vec<Skipped>,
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
    pub finding: Finding,
    pub evidence: Vec<String>,
    pub entries: Vec<Entry>,
    pub undo: Option<String>,
}

/// What a snippet must agree with.
#[derive(Serialize, Deserialize)]
pub struct Site {
    pub listen: Option<Endpoint>,
    pub trusts_a_proxy: bool,
    pub tokens: Vec<String>,
    /// The mask, and the value for verified.
    pub marks: Option<(u32, u32)>,
}

impl From<&Settings> for Site {
    fn from(settings: &Settings) -> Self {
        let requesting = settings.catalog.crawlers.iter().filter(|crawler| !crawler.token_only);
        Self {
            listen: settings.fixed.listen.clone(),
            trusts_a_proxy: settings.lists.iter().any(|spec| spec.is_trusted_proxy()),
            tokens: requesting
                .flat_map(|crawler| crawler.aliases.iter().chain([&crawler.id]))
                .cloned()
                .collect(),
            marks: settings.packets.marks.map(|marks| (marks.bits(), marks.verified())),
        }
    }
}

/// A judgement, as it is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub address: IpAddr,
    pub verdict: Verdict,
    pub crawler: Option<String>,
    pub category: Option<Category>,
    pub method: Option<String>,
    pub reason: String,
}

impl Finding {
    pub fn new(address: IpAddr, Judgement { verdict, crawler, evidence }: &Judgement) -> Self {
        Self {
            address,
            verdict: *verdict,
            crawler: crawler.as_ref().map(|crawler| crawler.id.clone()),
            category: crawler.as_ref().map(|crawler| crawler.category),
            method: evidence.method().map(Into::into),
            reason: evidence.to_string(),
        }
    }
}

impl fmt::Display for Finding {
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

pub struct Client(UnixStream);

impl Client {
    /// `None` if no daemon is running.
    pub fn find(socket: &Path) -> Result<Option<Self>> {
        match UnixStream::connect(socket) {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| {
                format!(
                    "cannot open {}; run this as the daemon's user, with sudo",
                    socket.display()
                )
            }),
        }
    }

    pub fn connect(socket: &Path) -> Result<Self> {
        Self::find(socket)?.with_context(|| {
            format!(
                "no daemon answers at {}; start one with `bot-filter run`, or name its socket \
                 with --socket",
                socket.display()
            )
        })
    }

    pub fn ask<T: DeserializeOwned>(mut self, request: &Request) -> Result<T> {
        let patience = if matches!(request, Request::Update { .. }) { 300 } else { 30 };
        self.0.set_read_timeout(Some(Duration::from_secs(patience)))?;
        self.0.set_write_timeout(Some(Duration::from_secs(patience)))?;
        let mut reply = String::new();
        (self.0.write_all((serde_json::to_string(request)? + "\n").as_bytes()))
            .and_then(|()| BufReader::new(&self.0).read_line(&mut reply))
            .ok()
            .filter(|_| reply.ends_with('\n'))
            .context("the daemon did not answer; it has stopped or is frozen")?;
        serde_json::from_str::<Result<T, String>>(&reply)
            .context("the daemon is of another version; restart it")?
            .map_err(|error| anyhow!(error))
    }
}
