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

use super::rule_counts::{BLOCKED, RuleCounts, SPARED};
use crate::{
    control::RequestCount,
    policy::{
        decision::{Cause, Decision, Outcome},
        engine::{Answer, Visit},
        identity::{
            crawler::Crawler,
            verdict::{Judgement, Verdict},
        },
        request::Seen,
        time::{Bucket, Now, Rate},
    },
    system::sync::locked,
};
use bot_filter_formats::text::excerpt;

const LOG_RATE: Rate = Rate::new(20, 1);
/// A surge can last for weeks, and its lines must not fill the disk or crowd out a refusal's.
const CHALLENGE_LOG_RATE: Rate = Rate::new(20, 20);
/// Past this, a challenge's record would be gone within a minute or two, and take others with it.
const CHALLENGE_RECORD_RATE: Rate = Rate::new(2000, 10);
const WARNING_RATE: Rate = Rate::new(1, 600);
const WARN_FOR: SignedDuration = SignedDuration::from_hours(1);
const REMEMBERED_CLIENTS: usize = 16_384;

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
    challenge_lines: Bucket,
    challenge_records: Bucket,
    has_lost_records: bool,
    /// The requests that were left out since the last line.
    unlogged: u64,
}

impl LogBudget {
    /// If a line may be logged now, returns how many were left out before it.
    fn take_line(&mut self, is_a_challenge: bool, now: Now) -> Option<u64> {
        let taken = if is_a_challenge {
            self.challenge_lines.take(CHALLENGE_LOG_RATE, now.uptime)
        } else {
            self.lines.take(LOG_RATE, now.uptime)
        };
        if taken.is_err() {
            self.unlogged += 1;
            return None;
        }
        Some(std::mem::take(&mut self.unlogged))
    }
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
    pub rules: RuleCounts,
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
            rules: RuleCounts::default(),
            counts: Mutex::default(),
            log: Mutex::default(),
            faults: Mutex::default(),
            records: Cache::new(REMEMBERED_CLIENTS),
        }
    }

    pub fn note(&self, visit: &Visit, answer: &Answer, now: Now) {
        if answer.judgement.evidence.is_hidden_client() {
            self.note_fault(visit, &answer.judgement, now);
        }
        // A request that a log shows was not stopped, but in a dry run it would have been.
        let is_stopped = match visit.request.seen {
            Seen::AtCheck => true,
            Seen::InLog => answer.outcome.is_of_a_dry_run(),
            Seen::InLogAndAtCheck => false,
        };
        if let Some(rule) = answer.banned_by.as_ref().filter(|_| is_stopped) {
            self.rules.count(rule, BLOCKED);
        }
        if visit.request.seen == Seen::AtCheck {
            return self.note_answer(visit, answer, now);
        }
        // A logged request has had its answer, so all that can follow is a ban.
        match answer.decision.cause() {
            Some(Cause::Rule { ban: Some(_), .. }) => self.remember(visit, answer, now),
            Some(Cause::Rule { name, ban: None }) => self.rules.count(name, SPARED),
            _ => {}
        }
    }

    fn note_answer(&self, visit: &Visit, answer: &Answer, now: Now) {
        let (request, outcome, verdict) = (visit.request, answer.outcome, answer.judgement.verdict);
        let crawler = answer.judgement.crawler.as_ref().map_or("", |crawler| &crawler.id);
        self.count(crawler, verdict, outcome);
        let Some(cause) = answer.decision.cause() else { return };
        if let Cause::Rule { name, .. } = cause {
            self.rules.count(name, outcome.into());
        }
        let is_a_challenge =
            matches!(answer.decision, Decision::Challenge { .. } | Decision::Wait { .. });
        let mut log = locked(&self.log);
        let unlogged = log.take_line(is_a_challenge, now);
        let has_room = !is_a_challenge
            || log.challenge_records.take(CHALLENGE_RECORD_RATE, now.uptime).is_ok();
        log.has_lost_records |= !has_room;
        drop(log);
        if has_room {
            self.remember(visit, answer, now);
        }
        let Some(unlogged) = unlogged else { return };
        info!(
            action = %outcome,
            address = visit.client.map(|client| tracing::field::display(client.address)),
            %verdict,
            crawler,
            rule = cause.name(),
            host = excerpt(&request.host, 100),
            path = excerpt(request.target.split('?').next().unwrap_or_default(), 200),
            user_agent = excerpt(&String::from_utf8_lossy(&request.agent), 300),
            unlogged,
            "request"
        );
    }

    /// Keeps a request that did not pass, for `why`.
    fn remember(&self, visit: &Visit, answer: &Answer, now: Now) {
        let (Some(client), request) = (visit.client, visit.request) else { return };
        let record = Record {
            time: now.wall,
            host: excerpt(&request.host, 100).into(),
            target: excerpt(&request.target, 200).into(),
            agent: excerpt(&String::from_utf8_lossy(&request.agent), 200).into(),
            is_from_a_log: request.seen != Seen::AtCheck,
            is_dry_run: answer.outcome.is_of_a_dry_run(),
            claims: visit.claims.to_vec(),
            judgement: answer.judgement.clone(),
            decision: answer.decision.clone(),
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

    fn note_fault(&self, visit: &Visit, judgement: &Judgement, now: Now) {
        let Judgement { crawler, evidence, .. } = judgement;
        let crawler = crawler.as_ref().map_or("", |crawler| &crawler.id);
        let address = visit.client.map(|client| client.address);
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

    pub fn record(&self, address: IpAddr) -> Option<Arc<Record>> {
        self.records.get(&address)
    }

    /// Records are not stored, so they start with the daemon.
    pub fn records_since(&self) -> Timestamp {
        self.started
    }

    /// Whether there were so many clients that some records may have been forgotten.
    pub fn is_full(&self) -> bool {
        self.records.len() >= REMEMBERED_CLIENTS * 9 / 10 || locked(&self.log).has_lost_records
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
