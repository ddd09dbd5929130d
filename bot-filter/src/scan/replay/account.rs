//! Adds up whom a replay would have hit, and what it would have saved.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;
use strum::VariantArray;

use super::rows::{BanRow, ClientRow, CrawlerRow, ReplayReport, UnverifiedCrawlerRow};
use crate::{
    control::NetworkReport,
    outcomes::{CauseRow, Outcome, Outcomes, Sign, Stopped, may_be_a_real_crawler},
    policy::{
        identity::verdict::{Judgement, Verdict},
        networks::Networks,
        rules::{Rule, RuleAction},
    },
    scan::{
        batch::Request,
        tally::{Bloom, Heaviest, Load, MAX_DISTINCT_ADDRESSES, Top},
    },
    terminal::text::clipped,
};

const MAX_LISTED_BANS: usize = 100_000;
const TRACKED_CLIENTS: usize = 114_000;

/// What would have happened to a request in place of being served.
pub struct Stop {
    pub outcome: Outcome,
    /// The name of the rule, the list or the policy's key.
    pub cause: Arc<str>,
    /// The policy stops the crawler that is claimed, so the real one would be stopped too.
    pub is_meant_for_the_crawler: bool,
    /// The client solves the challenge, or waits its turn, and is then served.
    pub is_a_delay: bool,
}

/// The first request of a client that was stopped, or that earned a ban.
struct FirstHit {
    /// The index of its cause.
    cause: usize,
    target: Box<str>,
    agent: Box<str>,
    /// What its User-Agent says, unless that is a false claim.
    sign: Option<Sign>,
}

impl FirstHit {
    fn new(cause: usize, request: &Request, judgement: &Judgement) -> Self {
        let [target, agent] = [(&request.record.target, 80), (&request.record.agent, 200)].map(
            |(text, max_bytes)| {
                Box::<str>::from(String::from_utf8_lossy(&clipped(text, max_bytes)))
            },
        );
        let sign = Sign::in_agent(&agent).filter(|_| judgement.verdict != Verdict::Impostor);
        Self { cause, target, agent, sign }
    }
}

pub struct Account {
    outcomes: Outcomes,
    saved: Load,
    challenges_solved: u64,
    /// The rules, and then the other causes as they come up.
    causes: Vec<CauseRow>,
    rules: usize,
    bans: Vec<BanRow>,
    crawlers: BTreeMap<String, Stopped>,
    unverified_crawlers: BTreeMap<String, UnverifiedCrawlerRow>,
    clients: Heaviest<IpAddr, FirstHit>,
    /// The addresses that have shown each sign.
    signs: [Bloom; Sign::VARIANTS.len()],
}

impl Account {
    pub fn new(rules: &[Rule]) -> Self {
        let stopping = rules.iter().filter(|rule| rule.action != RuleAction::Allow);
        let causes: Vec<_> = stopping
            .map(|rule| CauseRow { rule: rule.name.clone(), ..CauseRow::default() })
            .collect();
        Self {
            outcomes: Outcomes::default(),
            saved: Load::default(),
            challenges_solved: 0,
            rules: causes.len(),
            causes,
            bans: Vec::new(),
            crawlers: BTreeMap::new(),
            unverified_crawlers: BTreeMap::new(),
            clients: Heaviest::new(TRACKED_CLIENTS, MAX_DISTINCT_ADDRESSES),
            signs: <_>::default(),
        }
    }

    fn index_of(&mut self, cause: &str) -> usize {
        self.causes.iter().position(|row| &*row.rule == cause).unwrap_or_else(|| {
            self.causes.push(CauseRow { rule: cause.into(), ..CauseRow::default() });
            self.causes.len() - 1
        })
    }

    pub fn note_sign(&mut self, request: &Request) {
        if let Some(sign) = request.sign {
            self.signs[sign as usize].add(request.client.address);
        }
    }

    pub fn looks_like_a_person(&self, address: IpAddr) -> bool {
        self.signs[Sign::Person as usize].has(address)
    }

    pub fn add(&mut self, request: &Request, judgement: &Judgement, stop: Option<&Stop>) {
        let (record, address) = (&request.record, request.client.address);
        let Some(stop) = stop else {
            self.outcomes.pass += 1;
            return;
        };
        self.outcomes.stopped.add(stop.outcome, 1);
        let cause = self.index_of(&stop.cause);
        let row = &mut self.causes[cause];
        row.stopped.add(stop.outcome, 1);
        if stop.is_a_delay {
            self.challenges_solved += u64::from(stop.outcome == Outcome::Challenge);
        } else if stop.is_meant_for_the_crawler || !may_be_a_real_crawler(judgement) {
            row.bytes = row.bytes.saturating_add(record.bytes);
            self.saved.add(record.bytes);
        }
        self.add_to_its_crawler(judgement, stop.outcome);
        let first = || (address, FirstHit::new(cause, request, judgement));
        self.clients.add(&address, record.bytes, first);
    }

    fn add_to_its_crawler(&mut self, judgement: &Judgement, outcome: Outcome) {
        let Some(crawler) = &judgement.crawler else { return };
        if judgement.verdict == Verdict::Verified {
            self.crawlers.entry(crawler.id.clone()).or_default().add(outcome, 1);
        } else if may_be_a_real_crawler(judgement) {
            let row = self.unverified_crawlers.entry(crawler.id.clone()).or_insert_with(|| {
                UnverifiedCrawlerRow {
                    crawler: crawler.id.clone(),
                    stopped: Stopped::default(),
                    because: judgement.evidence.to_string(),
                }
            });
            row.stopped.add(outcome, 1);
        }
    }

    /// `request` is the one being replayed when the ban begins.
    pub fn add_ban(
        &mut self,
        rule: &str,
        prefix: IpNet,
        at: Timestamp,
        request: &Request,
        judgement: &Judgement,
    ) {
        let (index, address) = (self.index_of(rule), request.client.address);
        // A ban hits its client even if the log has no later request from it.
        if prefix.contains(&address) {
            self.clients.include(address, || FirstHit::new(index, request, judgement));
        }
        self.causes[index].bans += 1;
        if self.bans.len() < MAX_LISTED_BANS {
            self.bans.push(BanRow { prefix, rule: self.causes[index].rule.clone(), at });
        }
    }

    pub fn finish(mut self, networks: &Networks, top: Top) -> ReplayReport {
        let (hit, clients_hit) = self.clients.finish();
        let (mut clients, mut people, mut useful_clients) = (Vec::new(), Vec::new(), Vec::new());
        let mut useful_clients_hit = 0;
        for (address, load, first) in hit {
            let shown =
                Sign::VARIANTS.iter().copied().find(|sign| self.signs[*sign as usize].has(address));
            let looks_like = shown.or(first.sign);
            let cause = &mut self.causes[first.cause];
            let rule = cause.rule.clone();
            let list_in = |rows: &mut Vec<ClientRow>| {
                if rows.len() < top.rows() {
                    let (example, user_agent) = (first.target.to_string(), first.agent.to_string());
                    let network = NetworkReport::new(networks.find(address));
                    rows.push(ClientRow {
                        address,
                        load,
                        rule: rule.clone(),
                        example,
                        user_agent,
                        network,
                        looks_like,
                    });
                }
            };
            list_in(&mut clients);
            if looks_like == Some(Sign::Person) {
                cause.people += 1;
                list_in(&mut people);
            } else if looks_like.is_some() {
                useful_clients_hit += 1;
                list_in(&mut useful_clients);
            }
        }
        let crawler = |(crawler, stopped)| CrawlerRow { crawler, stopped };
        ReplayReport {
            assumes: Vec::new(),
            outcomes: self.outcomes,
            bans_total: self.causes.iter().map(|row| row.bans).sum(),
            challenges_solved: self.challenges_solved,
            requests_saved: self.saved.requests,
            bytes_saved: self.saved.bytes,
            people_hit: self.causes.iter().map(|row| row.people).sum(),
            other_causes: self.causes.split_off(self.rules),
            rules: self.causes,
            bans: self.bans,
            crawlers: self.crawlers.into_iter().map(crawler).collect(),
            unverified_crawlers: self.unverified_crawlers.into_values().collect(),
            clients,
            clients_hit,
            people,
            useful_clients,
            useful_clients_hit,
            skipped: 0,
        }
    }
}
