//! Adds a scan up, in memory that does not grow with the log.

mod bloom;
mod crawlers;
mod faults;
mod heaviest;
mod others;
mod rows;
mod timeline;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

pub use bloom::Bloom;
pub use crawlers::{CrawlerRow, Crawlers};
pub use faults::{Fault, Incident, turns_away};
pub use heaviest::{Heaviest, Load};
use jiff::Timestamp;
pub use others::{AddressKind, AddressRow, LEADERS, Others, Tables};
pub use rows::{MAX_DISTINCT_ADDRESSES, PathRow, Top};
use strum::VariantArray;
pub use timeline::{Period, Timeline};

use super::batch::{Request, names_a_browser};
use crate::policy::identity::{
    crawler::Crawler,
    verdict::{Evidence, Judgement, Verdict},
};

/// These capacities are just under the sizes at which a hash table doubles.
const TRACKED_IMPOSTORS: usize = 57_000;

/// An impostor's first claim, and why it was false.
pub struct FalseClaim {
    pub crawler: Arc<Crawler>,
    pub reason: Arc<str>,
}

pub struct Tally {
    loads: [Load; Verdict::VARIANTS.len()],
    pub span: Option<(Timestamp, Timestamp)>,
    pub crawlers: Crawlers,
    pub others: Others,
    pub impostors: Heaviest<IpAddr, FalseClaim>,
    /// Most impostors are false for the same reason as the one before, and share its text.
    last_reason: Option<(Evidence, Arc<str>)>,
    /// The addresses that sent a browser's User-Agent.
    pub browsers: Bloom,
    pub claims_over_time: Timeline,
    pub all_over_time: Timeline,
    /// The requests for robots.txt that got 5xx, whoever sent them.
    pub robots_errors: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            loads: <_>::default(),
            span: None,
            crawlers: Crawlers::default(),
            others: Others::default(),
            impostors: Heaviest::new(TRACKED_IMPOSTORS, MAX_DISTINCT_ADDRESSES),
            last_reason: None,
            browsers: Bloom::default(),
            claims_over_time: Timeline::new(3600),
            all_over_time: Timeline::new(60),
            robots_errors: 0,
        }
    }
}

impl Tally {
    pub fn add(&mut self, request: &Request, judgement: &Judgement) {
        let (record, address, verdict) =
            (&request.record, request.client.address, judgement.verdict);
        self.loads[verdict as usize].add(record.bytes);
        if let Some(time) = record.time {
            let (first, last) = self.span.get_or_insert((time, time));
            (*first, *last) = (time.min(*first), time.max(*last));
            self.all_over_time.add(time, verdict);
        }
        if record.status >= 500 && record.path() == b"/robots.txt" {
            self.robots_errors += 1;
        }
        if verdict != Verdict::Verified {
            self.others.add(request);
        }
        let Some(crawler) = &judgement.crawler else {
            if names_a_browser(record) {
                self.browsers.add(address);
            }
            return;
        };
        self.crawlers.add(crawler, record, judgement);
        if let Some(time) = record.time {
            self.claims_over_time.add(time, verdict);
        }
        if verdict == Verdict::Impostor {
            self.impostors.add(&address, record.bytes, || {
                let evidence = &judgement.evidence;
                self.last_reason.take_if(|(last, _)| last != evidence);
                let new = || (evidence.clone(), evidence.to_string().into());
                let reason = self.last_reason.get_or_insert_with(new).1.clone();
                (address, FalseClaim { crawler: crawler.clone(), reason })
            });
        }
    }

    pub fn total(&self) -> Load {
        Load {
            requests: self.loads.iter().map(|load| load.requests).sum(),
            bytes: self.loads.iter().fold(0, |sum, load| load.bytes.saturating_add(sum)),
        }
    }

    pub fn traffic(&self) -> BTreeMap<Verdict, Load> {
        Verdict::VARIANTS.iter().copied().zip(self.loads).collect()
    }
}
