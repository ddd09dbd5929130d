//! What became of requests, as a replay and the history both count it.

mod signs;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
pub use signs::Sign;

use crate::policy::{
    decision::{Cause, Decision},
    identity::{
        crawler::Category,
        verdict::{Judgement, Verdict},
    },
    keyword::keyword,
};

/// What an impostor's ban is counted under.
pub const IMPOSTOR: &str = "impostor";

keyword! {
    /// `Drop` is a request from an address that was banned or blocklisted at the time.
    pub enum Outcome { Pass, Refuse, Limit, Drop, Challenge, Wait }
}

impl Outcome {
    pub fn of(decision: &Decision) -> Self {
        match decision {
            Decision::Pass => Self::Pass,
            Decision::Refuse(Cause::Banned | Cause::Blocklist(_)) => Self::Drop,
            Decision::Refuse(_) => Self::Refuse,
            Decision::Limit { .. } => Self::Limit,
            Decision::Challenge { .. } => Self::Challenge,
            Decision::Wait { .. } => Self::Wait,
        }
    }

    /// Whether the client got a challenge's page, to solve or to wait on.
    pub fn is_a_challenge(self) -> bool {
        matches!(self, Self::Challenge | Self::Wait)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Stopped {
    pub refuse: u64,
    pub limit: u64,
    pub drop: u64,
    pub challenge: u64,
    pub wait: u64,
}

impl Stopped {
    pub fn add(&mut self, outcome: Outcome, requests: u64) {
        match outcome {
            Outcome::Pass => {}
            Outcome::Refuse => self.refuse += requests,
            Outcome::Limit => self.limit += requests,
            Outcome::Drop => self.drop += requests,
            Outcome::Challenge => self.challenge += requests,
            Outcome::Wait => self.wait += requests,
        }
    }

    pub fn total(self) -> u64 {
        self.refuse + self.limit + self.drop + self.challenge + self.wait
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
    /// The clients that looked like people. Each counts under one cause only.
    pub people: u64,
}

/// Whether a site gains no visitors from such a crawler, and so loses nothing by refusing it.
pub fn brings_no_visitors(category: Category) -> bool {
    matches!(category, Category::AiTraining | Category::Seo)
}

/// Whether the claim may be true, and of a crawler that the site would miss. A scraping tool that
/// gives its name and that nothing can verify is just what the rules are for.
pub fn may_be_a_real_crawler(judgement: &Judgement) -> bool {
    judgement.verdict == Verdict::Unknown
        && judgement.crawler.as_ref().is_some_and(|crawler| {
            crawler.has_a_method(true) || !brings_no_visitors(crawler.category)
        })
}
