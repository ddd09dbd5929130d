//! Counts and logs the answers to web servers, in bounded space.

use std::{collections::BTreeMap, sync::Mutex};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::rule_counts::{BLOCKED, Mode, RuleCounts, SPARED};
use crate::{
    control::RequestCount,
    policy::{
        decision::{Cause, Decision, Outcome},
        engine::{Answer, Visit},
        identity::{
            crawler::Category,
            verdict::{Judgement, Verdict},
        },
        request::{Seen, path::before_query},
        time::{Bucket, Now, Rate},
    },
    system::sync::locked,
};
use bot_filter_formats::text::excerpt;

const LOG_RATE: Rate = Rate::new(20, 1);
/// A surge can last for weeks, and its lines must not fill the disk or crowd out a refusal's.
const CHALLENGE_LOG_RATE: Rate = Rate::new(20, 20);
const WARNING_RATE: Rate = Rate::new(1, 600);
const WARN_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
struct LogBudget {
    lines: Bucket,
    challenge_lines: Bucket,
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

#[derive(Default)]
pub struct Journal {
    pub rules: RuleCounts,
    /// By crawler, which is empty for requests that claim none.
    counts: Mutex<HashMap<String, CrawlerCounts>>,
    log: Mutex<LogBudget>,
    /// By the text that describes each.
    faults: Mutex<BTreeMap<String, Fault>>,
    /// When each verified search crawler was last refused or limited.
    turned_away: Mutex<BTreeMap<String, Timestamp>>,
}

impl Journal {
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
        let mode = Mode::of(answer.outcome.is_of_a_dry_run());
        if let Some(rule) = answer.banned_by.as_ref().filter(|_| is_stopped) {
            self.rules.count(rule, mode, BLOCKED);
        }
        if visit.request.seen == Seen::AtCheck {
            return self.note_answer(visit, answer, now);
        }
        // A logged request has had its answer, so all that can follow is a ban.
        if let Some(Cause::Rule { name, ban: None }) = answer.decision.cause() {
            self.rules.count(name, mode, SPARED);
        }
    }

    fn note_answer(&self, visit: &Visit, answer: &Answer, now: Now) {
        let (request, outcome, verdict) = (visit.request, answer.outcome, answer.judgement.verdict);
        let crawler = answer.judgement.crawler.as_ref().map_or("", |crawler| &crawler.id);
        self.count(crawler, verdict, outcome);
        let Some(cause) = answer.decision.cause() else { return };
        if let Cause::Rule { name, .. } = cause {
            self.rules.count(name, Mode::of(outcome.is_of_a_dry_run()), outcome.into());
        }
        if verdict == Verdict::Verified
            && !outcome.is_of_a_dry_run()
            && answer.judgement.crawler.as_ref().is_some_and(|own| own.category == Category::Search)
        {
            locked(&self.turned_away).insert(crawler.into(), now.wall);
        }
        let is_a_challenge =
            matches!(answer.decision, Decision::Challenge { .. } | Decision::Wait { .. });
        let Some(unlogged) = locked(&self.log).take_line(is_a_challenge, now) else { return };
        info!(
            action = %outcome,
            address = visit.client.map(|client| tracing::field::display(client.address)),
            %verdict,
            crawler,
            rule = cause.name(),
            host = excerpt(&request.host, 100),
            path = excerpt(before_query(&request.target), 200),
            user_agent = excerpt(&String::from_utf8_lossy(&request.agent), 300),
            unlogged,
            "request"
        );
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

    /// The verified search crawlers that were refused or limited in the last hour.
    pub fn turned_away(&self, now: Now) -> Vec<String> {
        let mut crawlers = locked(&self.turned_away);
        crawlers.retain(|_, latest| now.wall.duration_since(*latest) < WARN_FOR);
        crawlers.keys().cloned().collect()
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
