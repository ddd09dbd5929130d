//! Adds up whom a replay would have hit, and what it would have saved.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    formats::text::excerpt,
    policy::{
        identity::verdict::{Judgement, Verdict},
        keyword::keyword,
        rules::{Rule, RuleAction},
    },
    scan::{
        batch::Request,
        tally::{Bloom, Extent, Heaviest, Load, MAX_DISTINCT_ADDRESSES, Top},
    },
};

const MAX_LISTED_BANS: usize = 100_000;
const TRACKED_CLIENTS: usize = 114_000;

keyword! {
    /// `Drop` is a request from an address that was banned or blocklisted at the time.
    pub enum Outcome { Pass, Refuse, Limit, Drop }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Stopped {
    pub refuse: u64,
    pub limit: u64,
    pub drop: u64,
}

impl Stopped {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Pass => {}
            Outcome::Refuse => self.refuse += 1,
            Outcome::Limit => self.limit += 1,
            Outcome::Drop => self.drop += 1,
        }
    }

    pub fn total(self) -> u64 {
        self.refuse + self.limit + self.drop
    }
}

#[derive(Default, Serialize)]
pub struct Outcomes {
    pub pass: u64,
    #[serde(flatten)]
    pub stopped: Stopped,
}

#[derive(Default, Serialize)]
pub struct CauseRow {
    pub rule: Arc<str>,
    #[serde(flatten)]
    pub stopped: Stopped,
    pub bans: u64,
    pub bytes: u64,
    /// The clients that it was the first to hit, and that looked like people.
    pub people: u64,
}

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

#[derive(Clone, Serialize)]
pub struct ClientRow {
    pub address: IpAddr,
    /// Of its requests that were stopped.
    #[serde(flatten)]
    pub load: Load,
    /// What first hit it, and that request's target.
    pub rule: Arc<str>,
    pub example: String,
}

#[derive(Serialize)]
pub struct ReplayReport {
    pub outcomes: Outcomes,
    /// Each rule that can stop a request, in order.
    pub rules: Vec<CauseRow>,
    /// The blocklists and the keys of the policy that stopped any.
    pub other_causes: Vec<CauseRow>,
    pub bans: Vec<BanRow>,
    pub bans_total: u64,
    /// The verified crawlers that would have been hit.
    pub crawlers: Vec<CrawlerRow>,
    pub bytes_saved: u64,
    pub clients: Vec<ClientRow>,
    pub clients_hit: Extent,
    pub people: Vec<ClientRow>,
    pub people_hit: u64,
    /// The requests that the rules left alone because they showed only a CDN's address.
    pub skipped: u64,
}

pub struct Effects {
    outcomes: Outcomes,
    /// The rules, and then the other causes as they come up.
    causes: Vec<CauseRow>,
    rules: usize,
    bans: Vec<BanRow>,
    crawlers: BTreeMap<String, Stopped>,
    /// Each with the place of its first cause, and its first target.
    clients: Heaviest<IpAddr, (usize, Box<str>)>,
    people: Bloom,
}

impl Effects {
    pub fn new(rules: &[Rule]) -> Self {
        let stopping = rules.iter().filter(|rule| rule.action != RuleAction::Allow);
        let causes: Vec<_> = stopping
            .map(|rule| CauseRow { rule: rule.name.clone(), ..CauseRow::default() })
            .collect();
        Self {
            outcomes: Outcomes::default(),
            rules: causes.len(),
            causes,
            bans: Vec::new(),
            crawlers: BTreeMap::new(),
            clients: Heaviest::new(TRACKED_CLIENTS, MAX_DISTINCT_ADDRESSES),
            people: Bloom::default(),
        }
    }

    fn place_of(&mut self, cause: &str) -> usize {
        self.causes.iter().position(|row| &*row.rule == cause).unwrap_or_else(|| {
            self.causes.push(CauseRow { rule: cause.into(), ..CauseRow::default() });
            self.causes.len() - 1
        })
    }

    pub fn add(
        &mut self,
        request: &Request,
        judgement: &Judgement,
        outcome: Outcome,
        cause: Option<&str>,
    ) {
        let (record, address) = (&request.record, request.client.address);
        if request.looks_like_a_person {
            self.people.add(address);
        }
        let Some(cause) = cause else {
            self.outcomes.pass += 1;
            return;
        };
        self.outcomes.stopped.add(outcome);
        let place = self.place_of(cause);
        let row = &mut self.causes[place];
        row.stopped.add(outcome);
        row.bytes = row.bytes.saturating_add(record.bytes);
        if let (Verdict::Verified, Some(crawler)) = (judgement.verdict, &judgement.crawler) {
            self.crawlers.entry(crawler.id.clone()).or_default().add(outcome);
        }
        let example = || excerpt(&String::from_utf8_lossy(&record.target), 80).into();
        self.clients.add(&address, record.bytes, || (address, (place, example())));
    }

    pub fn add_ban(&mut self, rule: &str, prefix: IpNet, at: Timestamp) {
        let place = self.place_of(rule);
        self.causes[place].bans += 1;
        if self.bans.len() < MAX_LISTED_BANS {
            self.bans.push(BanRow { prefix, rule: self.causes[place].rule.clone(), at });
        }
    }

    pub fn finish(mut self, skipped: u64, top: Top) -> ReplayReport {
        let (hit, clients_hit) = self.clients.finish();
        let (mut clients, mut people) = (Vec::new(), Vec::new());
        for (address, load, (place, example)) in hit {
            let is_person = self.people.has(address);
            self.causes[place].people += u64::from(is_person);
            let row = ClientRow {
                address,
                load,
                rule: self.causes[place].rule.clone(),
                example: example.into(),
            };
            if is_person && people.len() < top.rows() {
                people.push(row.clone());
            }
            if clients.len() < top.rows() {
                clients.push(row);
            }
        }
        let crawler = |(crawler, stopped)| CrawlerRow { crawler, stopped };
        ReplayReport {
            outcomes: self.outcomes,
            bans_total: self.causes.iter().map(|row| row.bans).sum(),
            bytes_saved: self.causes.iter().fold(0, |sum, row| row.bytes.saturating_add(sum)),
            people_hit: self.causes.iter().map(|row| row.people).sum(),
            other_causes: self.causes.split_off(self.rules),
            rules: self.causes,
            bans: self.bans,
            crawlers: self.crawlers.into_iter().map(crawler).collect(),
            clients,
            clients_hit,
            people,
            skipped,
        }
    }
}
