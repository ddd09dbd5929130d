//! Counts, logs and remembers the answers to web servers, in bounded space.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use quick_cache::sync::Cache;
use tracing::{info, warn};

use crate::{
    control::RequestCount,
    formats::text::excerpt,
    policy::{
        decision::{Decision, Facts},
        identity::{
            crawler::Crawler,
            verdict::{Judgement, Verdict},
        },
        keyword::keyword,
        request::{Request, Seen},
        time::{Bucket, Now, Rate},
    },
    system::sync::locked,
};

const LOG_RATE: Rate = Rate::new(20, 1);
const WARNING_RATE: Rate = Rate::new(1, 600);
const WARN_FOR: SignedDuration = SignedDuration::from_hours(1);
const REMEMBERED_CLIENTS: usize = 16_384;

keyword! {
    /// What really happened to a request, which in a dry run is not what was decided.
    pub enum Outcome { Pass, Refuse, Limit, WouldRefuse }
}

impl Outcome {
    pub fn of(decision: &Decision, dry_run: bool) -> Self {
        match decision {
            Decision::Pass => Self::Pass,
            _ if dry_run => Self::WouldRefuse,
            Decision::Refuse(_) => Self::Refuse,
            Decision::Limit { .. } => Self::Limit,
        }
    }
}

/// The latest request from an address that did not pass.
pub struct Record {
    pub time: Timestamp,
    pub host: String,
    pub target: String,
    pub agent: String,
    /// If so, it had been answered already.
    pub is_from_a_log: bool,
    pub is_dry_run: bool,
    pub claims: Vec<Arc<Crawler>>,
    pub judgement: Judgement,
    pub decision: Decision,
}

#[derive(Default)]
struct LogBudget {
    lines: Bucket,
    /// The requests that were left out since the last line.
    unlogged: u64,
}

/// A fault of the set-up that hides who the client is.
#[derive(Default)]
struct Fault {
    warnings: Bucket,
    last_met: Timestamp,
}

/// How many of one crawler's requests had each verdict and outcome.
type CrawlerCounts = BTreeMap<(Verdict, Outcome), u64>;

pub struct Journal {
    started: Timestamp,
    /// By crawler, which is empty for requests that claim none.
    counts: Mutex<HashMap<String, CrawlerCounts>>,
    log: Mutex<LogBudget>,
    /// By the text that describes each.
    faults: Mutex<BTreeMap<String, Fault>>,
    records: Cache<IpAddr, Arc<Record>>,
}

impl Journal {
    pub fn new(started: Timestamp) -> Self {
        Self {
            started,
            counts: Mutex::default(),
            log: Mutex::default(),
            faults: Mutex::default(),
            records: Cache::new(REMEMBERED_CLIENTS),
        }
    }

    pub fn note(
        &self,
        request: &Request,
        facts: &Facts,
        decision: &Decision,
        outcome: Outcome,
        now: Now,
    ) {
        let Judgement { verdict, crawler, evidence } = facts.judgement;
        let crawler = crawler.as_ref().map_or("", |crawler| &crawler.id);
        let address = facts.client.map(|client| client.address);
        self.count(crawler, *verdict, outcome);
        if evidence.is_hidden_client() {
            self.note_fault(facts, now);
        }
        let Some(cause) = decision.cause() else { return };
        let host = excerpt(&request.host, 100);
        self.remember(request, facts, decision, outcome == Outcome::WouldRefuse, now);
        let Some(unlogged) = self.take_log_line(now) else { return };
        info!(
            action = %outcome,
            address = address.map(tracing::field::display),
            %verdict,
            crawler,
            rule = cause.name(),
            host,
            path = excerpt(request.target.split('?').next().unwrap_or_default(), 200),
            user_agent = excerpt(&String::from_utf8_lossy(&request.agent), 300),
            unlogged,
            "request"
        );
    }

    /// Keeps a request that did not pass, for `why`.
    pub fn remember(
        &self,
        request: &Request,
        facts: &Facts,
        decision: &Decision,
        is_dry_run: bool,
        now: Now,
    ) {
        let Some(client) = facts.client else { return };
        let record = Record {
            time: now.wall,
            host: excerpt(&request.host, 100).into(),
            target: excerpt(&request.target, 200).into(),
            agent: excerpt(&String::from_utf8_lossy(&request.agent), 200).into(),
            is_from_a_log: request.seen != Seen::AtCheck,
            is_dry_run,
            claims: facts.claims.to_vec(),
            judgement: facts.judgement.clone(),
            decision: decision.clone(),
        };
        self.records.insert(client.address, Arc::new(record));
    }

    fn count(&self, crawler: &str, verdict: Verdict, outcome: Outcome) {
        let mut counts = locked(&self.counts);
        // Looking first saves copying the name for each request.
        let row = match counts.get_mut(crawler) {
            Some(row) => row,
            None => counts.entry(crawler.into()).or_default(),
        };
        *row.entry((verdict, outcome)).or_default() += 1;
    }

    pub fn note_fault(&self, facts: &Facts, now: Now) {
        let Judgement { crawler, evidence, .. } = facts.judgement;
        let crawler = crawler.as_ref().map_or("", |crawler| &crawler.id);
        let address = facts.client.map(|client| client.address);
        let mut faults = locked(&self.faults);
        let fault = faults.entry(evidence.to_string()).or_default();
        fault.last_met = now.wall;
        if fault.warnings.take(WARNING_RATE, now.uptime).is_ok() {
            warn!(
                crawler,
                address = address.map(tracing::field::display),
                "a claim stays unknown: {evidence}"
            );
        }
    }

    /// If a line may be logged now, returns how many were left out before it.
    fn take_log_line(&self, now: Now) -> Option<u64> {
        let mut log = locked(&self.log);
        if log.lines.take(LOG_RATE, now.uptime).is_err() {
            log.unlogged += 1;
            return None;
        }
        Some(std::mem::take(&mut log.unlogged))
    }

    pub fn record(&self, address: IpAddr) -> Option<Arc<Record>> {
        self.records.get(&address)
    }

    /// Records are not stored, so they start with the daemon.
    pub fn records_since(&self) -> Timestamp {
        self.started
    }

    /// Whether there were so many clients that some records may have been forgotten.
    pub fn is_full(&self) -> bool {
        self.records.len() >= REMEMBERED_CLIENTS * 9 / 10
    }

    pub fn counts(&self) -> Vec<RequestCount> {
        let rows = BTreeMap::from_iter(locked(&self.counts).clone());
        let mut counts = Vec::new();
        for (crawler, row) in rows {
            counts.extend(row.into_iter().map(|((verdict, outcome), requests)| RequestCount {
                crawler: crawler.clone(),
                verdict,
                action: outcome.to_string(),
                requests,
            }));
        }
        counts
    }

    pub fn warnings(&self, now: Now) -> Vec<String> {
        let faults = locked(&self.faults);
        let recent =
            faults.iter().filter(|(_, fault)| now.wall.duration_since(fault.last_met) < WARN_FOR);
        recent.map(|(text, _)| format!("some claims stay unknown: {text}")).collect()
    }
}
