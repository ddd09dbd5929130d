//! Counts, logs and remembers the answers to web servers, in bounded space.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Mutex,
};

use clap::ValueEnum;
use jiff::Timestamp;
use quick_cache::sync::Cache;
use tracing::{info, warn};

use super::{api::RequestCount, gate::Cause, locked};
use crate::{
    http::Question,
    policy::{
        keyword::keyword,
        time::{Bucket, Now, Rate},
        verdict::{Evidence, Judgement, Verdict},
    },
    text::excerpt,
};

const LOG_RATE: Rate = Rate::new(20, 1);
const WARNING_RATE: Rate = Rate::new(1, 600);
const REMEMBERED_CLIENTS: usize = 16_384;

keyword! {
    pub enum Outcome { Pass, Refuse, Limit, WouldRefuse }
}

pub struct Journal {
    /// By crawler, verdict and outcome.
    counts: Mutex<HashMap<String, [[u64; 4]; 5]>>,
    /// With the number of lines left out since the last.
    log: Mutex<(Bucket, u64)>,
    /// Each fault of the set-up that has hidden a client, and when it was last met.
    faults: Mutex<BTreeMap<String, (Bucket, Timestamp)>>,
    pub refusals: Cache<IpAddr, (Timestamp, Judgement, Cause)>,
}

impl Default for Journal {
    fn default() -> Self {
        Self {
            counts: Mutex::default(),
            log: Mutex::default(),
            faults: Mutex::default(),
            refusals: Cache::new(REMEMBERED_CLIENTS),
        }
    }
}

impl Journal {
    pub fn note(
        &self,
        question: &Question,
        address: Option<IpAddr>,
        judgement: &Judgement,
        cause: Option<&Cause>,
        outcome: Outcome,
        now: Now,
    ) {
        let Judgement { verdict, crawler, evidence } = judgement;
        let crawler = crawler.as_ref().map_or("", |crawler| &crawler.id);
        let mut counts = locked(&self.counts);
        let row = if let Some(row) = counts.get_mut(crawler) {
            row
        } else {
            counts.entry(crawler.into()).or_default()
        };
        row[*verdict as usize][outcome as usize] += 1;
        drop(counts);

        if matches!(
            evidence,
            Evidence::NoClient
                | Evidence::Local
                | Evidence::TrustedProxy(_)
                | Evidence::UntrustedCdn(_)
        ) {
            let mut faults = locked(&self.faults);
            let (warnings, last_met) = faults.entry(evidence.to_string()).or_default();
            *last_met = now.wall;
            if warnings.take(WARNING_RATE, now.uptime).is_ok() {
                warn!(
                    crawler,
                    address = address.map(tracing::field::display),
                    "a claim stays unknown: {evidence}"
                );
            }
        }
        let Some(cause) = cause else { return };
        if let Some(address) = address {
            self.refusals.insert(address, (now.wall, judgement.clone(), cause.clone()));
        }
        let mut log = locked(&self.log);
        if log.0.take(LOG_RATE, now.uptime).is_err() {
            log.1 += 1;
            return;
        }
        let unlogged = std::mem::take(&mut log.1);
        drop(log);
        info!(
                    action = %outcome,
                    address = address.map(tracing::field::display),
                    %verdict,
                    crawler,
                    rule = match cause {
                        Cause::Banned => "ban",
        Cause::Robots => "robots.txt",
                        Cause::Blocklist(name) | Cause::Policy { key: name, .. } => name,
                    },
                    host = excerpt(&question.host, 100),
                    path = excerpt(question.target.split('?').next().unwrap_or_default(), 200),
                    user_agent = excerpt(&String::from_utf8_lossy(&question.agent), 300),
                    unlogged,
                    "request"
                );
    }

    pub fn counts(&self) -> Vec<RequestCount> {
        let mut counts = Vec::new();
        for (crawler, row) in BTreeMap::from_iter(locked(&self.counts).clone()) {
            for (&verdict, outcomes) in Verdict::value_variants().iter().zip(row) {
                let counted = Outcome::value_variants()
                    .iter()
                    .zip(outcomes)
                    .filter(|(_, requests)| *requests > 0);
                counts.extend(counted.map(|(action, requests)| RequestCount {
                    crawler: crawler.clone(),
                    verdict,
                    action: action.to_string(),
                    requests,
                }));
            }
        }
        counts
    }

    /// The faults met in the last hour.
    pub fn warnings(&self, now: Now) -> Vec<String> {
        let faults = locked(&self.faults);
        let recent = faults
            .iter()
            .filter(|(_, (_, last_met))| now.wall.duration_since(*last_met).as_hours() == 0);
        recent.map(|(fault, _)| format!("some claims stay unknown: {fault}")).collect()
    }
}
