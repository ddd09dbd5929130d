//! Adds a scan up, in memory that does not grow with the log.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    net::IpAddr,
    sync::Arc,
};

use clap::ValueEnum;
use jiff::Timestamp;
use serde::Serialize;

use crate::policy::{
    catalog::{Category, Crawler},
    verdict::{Evidence, Judgement, Verdict},
};

const TRACKED_IMPOSTORS: usize = 50_000;
const SHOWN_IMPOSTORS: usize = 20;
const BROWSER_WORDS: usize = 1 << 19;
const MOST_PERIODS: usize = 120;
/// Each divides the next, so periods merge exactly.
const PERIOD_SECONDS: [i64; 7] =
    [3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400, 364 * 86_400, 364_000 * 86_400];

pub struct Claim {
    pub address: IpAddr,
    pub crawlers: Vec<Arc<Crawler>>,
    pub time: Option<Timestamp>,
    pub status: u16,
    pub bytes: u64,
    pub target: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ByVerdict {
    pub verified: u64,
    pub impostor: u64,
    pub unknown: u64,
    pub exempt: u64,
}

impl ByVerdict {
    fn add(&mut self, verdict: Verdict, amount: u64) {
        let count = match verdict {
            Verdict::Verified => &mut self.verified,
            Verdict::Impostor => &mut self.impostor,
            Verdict::Exempt => &mut self.exempt,
            Verdict::Unknown | Verdict::None => &mut self.unknown,
        };
        *count = count.saturating_add(amount);
    }

    pub fn each(self) -> [(Verdict, u64); 4] {
        [
            (Verdict::Verified, self.verified),
            (Verdict::Unknown, self.unknown),
            (Verdict::Exempt, self.exempt),
            (Verdict::Impostor, self.impostor),
        ]
    }

    pub fn total(self) -> u64 {
        self.each().iter().map(|(_, count)| count).sum()
    }
}

#[derive(Serialize)]
pub struct CrawlerRow {
    pub crawler: String,
    pub category: Category,
    #[serde(flatten)]
    pub requests: ByVerdict,
    pub bytes: ByVerdict,
    /// Of its first `unknown` request.
    pub unknown_because: Option<String>,
}

#[derive(Serialize)]
pub struct Impostor {
    pub address: IpAddr,
    pub crawler: String,
    pub requests: u64,
    pub browser_traffic: bool,
    pub reason: String,
}

/// Requests of a verified crawler that have something wrong in common.
#[derive(Serialize)]
pub struct Incident {
    pub crawler: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub requests: u64,
    pub example: String,
}

#[derive(Serialize)]
pub struct Period {
    pub start: Timestamp,
    #[serde(flatten)]
    pub requests: ByVerdict,
}

#[derive(Serialize)]
pub struct Report {
    pub warnings: Vec<String>,
    pub lines: u64,
    pub skipped: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub crawlers: Vec<CrawlerRow>,
    pub impostors: Vec<Impostor>,
    pub turned_away: Vec<Incident>,
    pub robots_violations: Vec<Incident>,
    pub period_seconds: i64,
    pub periods: Vec<Period>,
    pub note: &'static str,
}

#[derive(Default)]
pub struct Tally {
    pub lines: u64,
    pub skipped: u64,
    pub warnings: Vec<String>,
    verdicts: [u64; 5],
    hidden: Vec<(Evidence, u64)>,
    crawlers: BTreeMap<String, CrawlerRow>,
    impostors: HashMap<IpAddr, Impostor>,
    /// A Bloom filter of the addresses that sent a browser's User-Agent.
    browsers: Vec<u64>,
    turned_away: BTreeMap<(String, u16), Incident>,
    violations: BTreeMap<String, Incident>,
    period: usize,
    periods: BTreeMap<i64, ByVerdict>,
}

fn browser_bits(address: IpAddr) -> (usize, u64) {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(address);
    (
        (hash >> 40) as usize % BROWSER_WORDS,
        (0..6).fold(0, |bits, nth| bits | 1 << ((hash >> (nth * 6)) % 64)),
    )
}

impl Tally {
    pub fn note_hidden(&mut self, evidence: Option<Evidence>) {
        let Some(evidence) = evidence else { return };
        match self.hidden.iter_mut().find(|(known, _)| *known == evidence) {
            Some((_, count)) => *count += 1,
            None => self.hidden.push((evidence, 1)),
        }
    }

    pub fn add_visitor(&mut self, address: IpAddr, agent: &[u8]) {
        self.verdicts[Verdict::None as usize] += 1;
        if agent.starts_with(b"Mozilla/") {
            let (word, bits) = browser_bits(address);
            self.browsers.resize(BROWSER_WORDS, 0);
            self.browsers[word] |= bits;
        }
    }

    pub fn add_claim(
        &mut self,
        claim: &Claim,
        Judgement { verdict, crawler, evidence }: &Judgement,
    ) {
        self.verdicts[*verdict as usize] += 1;
        let Some(crawler) = crawler else { return };
        let row = self.crawlers.entry(crawler.id.clone()).or_insert_with(|| CrawlerRow {
            crawler: crawler.id.clone(),
            category: crawler.category,
            requests: ByVerdict::default(),
            bytes: ByVerdict::default(),
            unknown_because: None,
        });
        row.requests.add(*verdict, 1);
        row.bytes.add(*verdict, claim.bytes);
        match verdict {
            Verdict::Unknown => _ = row.unknown_because.get_or_insert_with(|| evidence.to_string()),
            Verdict::Impostor => self.add_impostor(claim.address, crawler, evidence),
            Verdict::Verified if matches!(claim.status, 403 | 500..600) => {
                let first = || Incident {
                    crawler: crawler.id.clone(),
                    status: Some(claim.status),
                    requests: 0,
                    example: claim.target.clone(),
                };
                self.turned_away
                    .entry((crawler.id.clone(), claim.status))
                    .or_insert_with(first)
                    .requests += 1;
            }
            _ => {}
        }
        if let Some(time) = claim.time {
            self.add_to_period(time.as_second(), *verdict, 1);
            while self.periods.len() > MOST_PERIODS {
                self.period += 1;
                for (start, counts) in std::mem::take(&mut self.periods) {
                    counts
                        .each()
                        .into_iter()
                        .for_each(|(verdict, count)| self.add_to_period(start, verdict, count));
                }
            }
        }
    }

    pub fn add_violation(&mut self, claim: &Claim, crawler: &Crawler) {
        let first = || Incident {
            crawler: crawler.id.clone(),
            status: None,
            requests: 0,
            example: claim.target.clone(),
        };
        self.violations.entry(crawler.id.clone()).or_insert_with(first).requests += 1;
    }

    fn add_to_period(&mut self, second: i64, verdict: Verdict, count: u64) {
        self.periods
            .entry(second - second.rem_euclid(PERIOD_SECONDS[self.period]))
            .or_default()
            .add(verdict, count);
    }

    fn add_impostor(&mut self, address: IpAddr, crawler: &Crawler, evidence: &Evidence) {
        if self.impostors.len() == TRACKED_IMPOSTORS {
            // Forgets the quieter half.
            let mut counts: Vec<u64> =
                self.impostors.values().map(|impostor| impostor.requests).collect();
            let median = *counts.select_nth_unstable(TRACKED_IMPOSTORS / 2).1;
            self.impostors.retain(|_, impostor| impostor.requests > median);
        }
        let first = || Impostor {
            address,
            crawler: crawler.id.clone(),
            requests: 0,
            browser_traffic: false,
            reason: evidence.to_string(),
        };
        self.impostors.entry(address).or_insert_with(first).requests += 1;
    }

    pub fn report(mut self) -> Report {
        let (read, hidden) =
            (self.lines - self.skipped, self.hidden.iter().map(|(_, count)| count).sum::<u64>());
        if let Some((cause, _)) =
            self.hidden.iter().max_by_key(|(_, count)| count).filter(|_| hidden * 2 > read)
        {
            let warning = format!(
                "{hidden} of {read} requests do not show their client, so their claims stay \
                 unknown: {cause}. The log must hold X-Forwarded-For or the client's own address."
            );
            self.warnings.insert(0, warning);
        }
        let mut crawlers: Vec<_> = self.crawlers.into_values().collect();
        crawlers.sort_by_key(|row| Reverse(row.requests.total()));
        let mut impostors: Vec<_> = self.impostors.into_values().collect();
        impostors.sort_by_key(|impostor| (Reverse(impostor.requests), impostor.address));
        impostors.truncate(SHOWN_IMPOSTORS);
        for impostor in &mut impostors {
            let (word, bits) = browser_bits(impostor.address);
            impostor.browser_traffic =
                self.browsers.get(word).is_some_and(|word| word & bits == bits);
        }
        let period = |(start, requests)| {
            Some(Period { start: Timestamp::from_second(start).ok()?, requests })
        };
        Report {
            warnings: self.warnings,
            lines: self.lines,
            skipped: self.skipped,
            verdicts: Verdict::value_variants().iter().copied().zip(self.verdicts).collect(),
            crawlers,
            impostors,
            turned_away: self.turned_away.into_values().collect(),
            robots_violations: self.violations.into_values().collect(),
            period_seconds: PERIOD_SECONDS[self.period],
            periods: self.periods.into_iter().filter_map(period).collect(),
            note: "Old lines are judged by today's lists and DNS: an address that a crawler has \
                   since given up shows as an impostor.",
        }
    }
}
