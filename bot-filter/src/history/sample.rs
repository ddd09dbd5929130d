//! One hour's sample of the clients that were stopped or banned, with their addresses.

use std::{cmp::Reverse, collections::HashMap, hash::Hash, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    stop::{CauseKind, Decided},
    totals::merge,
};
use crate::{outcomes::Sign, policy::identity::verdict::Verdict};

/// The most clients, and the most bans, that an hour keeps.
const MAX_ROWS: usize = 400;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    pub clients: Vec<Client>,
    pub bans: Vec<Ban>,
    /// Whether some found no room.
    pub is_partial: bool,
}

/// The requests of one address that were stopped in the same way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    /// It is zero if the address has only earned a ban, with requests that had been served.
    pub requests: u64,
    pub looks_like: Option<Sign>,
    pub latest: Arc<StoppedRequest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoppedRequest {
    pub at: Timestamp,
    pub address: IpAddr,
    pub host: String,
    pub target: String,
    pub agent: String,
    /// If so, it had been answered already.
    pub from_a_log: bool,
    /// The ids of the crawlers that it named.
    pub claims: Vec<String>,
    pub verdict: Verdict,
    /// The claim that was judged.
    pub crawler: Option<String>,
    pub evidence: String,
    pub decided: Decided,
}

impl StoppedRequest {
    /// Whether it tells more than `other`, of the same address. The later one does, but what led to a
    /// ban tells more than what that ban has kept out since.
    pub fn outranks(&self, other: &Self) -> bool {
        let is_kept_out = |request: &Self| {
            matches!(request.decided.stop.cause, CauseKind::Ban | CauseKind::RuleBan)
        };
        (!is_kept_out(self), self.at) >= (!is_kept_out(other), other.at)
    }
}

/// A ban that a rule or an impostor's strikes have made.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ban {
    pub at: Timestamp,
    pub prefix: IpNet,
    /// The client that earned it.
    pub address: IpAddr,
    /// Or `impostor`.
    pub rule: String,
    pub reason: String,
    pub dry_run: bool,
}

impl Client {
    pub fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.looks_like = Sign::strongest(self.looks_like, other.looks_like);
        if other.latest.at >= self.latest.at {
            self.latest = other.latest;
        }
    }

    /// Those whom the site may want come first, then those who earned a ban, and then the busiest.
    fn importance(&self) -> (bool, bool, u64) {
        let may_be_wanted = self.looks_like.is_some() || self.latest.verdict == Verdict::Verified;
        (may_be_wanted, self.latest.decided.earned_a_ban, self.requests)
    }
}

impl Sample {
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty() && self.bans.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        let key = |client: &Client| (client.latest.address, client.latest.decided.stop.clone());
        merge(&mut self.clients, more.clients, key, Client::add);
        self.bans.extend(more.bans);
        self.is_partial |= more.is_partial || self.clients.len().max(self.bans.len()) > MAX_ROWS;
        self.clients.sort_by_key(|client| Reverse(client.importance()));
        share_the_room(&mut self.clients, |client| client.latest.decided.stop.name.clone());
        share_the_room(&mut self.bans, |ban| ban.rule.clone());
    }
}

/// Keeps the first rows of each cause in turn, so that one rule's swarm cannot push out the few
/// whom another rule has stopped.
fn share_the_room<Row, Cause: Eq + Hash>(rows: &mut Vec<Row>, cause_of: impl Fn(&Row) -> Cause) {
    let mut seen = HashMap::<Cause, usize>::new();
    let mut with_turns: Vec<(usize, Row)> = Vec::new();
    for row in rows.drain(..) {
        let turn = seen.entry(cause_of(&row)).or_default();
        *turn += 1;
        with_turns.push((*turn, row));
    }
    with_turns.sort_by_key(|(turn, _)| *turn);
    rows.extend(with_turns.into_iter().take(MAX_ROWS).map(|(_, row)| row));
}
