//! One hour's totals. They name no client.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    events::Event,
    stop::{CauseKind, Stop},
};
use crate::policy::identity::{crawler::Category, verdict::Verdict};

/// Stands for the hosts that have no rows of their own.
pub const OTHER_HOSTS: &str = "*";
/// A client chooses its `Host`, so only the busiest hosts have rows, up to this many between them.
const MAX_ROWS_OF_NAMED_HOSTS: usize = 200;
/// The most events, and the most runs.
const MAX_EVENTS: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub runs: Vec<Run>,
    pub requests: Vec<RequestCount>,
    pub crawlers: Vec<CrawlerCount>,
    pub packets: Vec<PacketCount>,
    pub bans: Vec<BanCount>,
    pub solved: Vec<SolvedCount>,
    pub events: Vec<Event>,
}

/// One life of the daemon. The time between two of them is in no count.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run {
    pub started: Timestamp,
    /// The time of its latest save.
    pub until: Timestamp,
    /// It has stopped in good order, so `until` is its end.
    pub has_ended: bool,
}

/// The requests that are counted together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// It is empty if only a log has shown the requests, and that names no host.
    pub host: String,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RequestCount {
    pub group: Group,
    pub requests: u64,
    /// Only a followed log shows them.
    pub bytes: u64,
}

/// The requests of a crawler that is verified, or that may be real.
#[derive(Clone, Serialize, Deserialize)]
pub struct CrawlerCount {
    pub crawler: String,
    pub category: Category,
    pub verified: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    pub requests: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PacketCount {
    pub source: String,
    pub action: String,
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BanCount {
    pub cause: CauseKind,
    pub name: String,
    pub dry_run: bool,
    pub bans: u64,
}

/// The new passes that have come to a rule.
#[derive(Clone, Serialize, Deserialize)]
pub struct SolvedCount {
    pub rule: String,
    pub solved: u64,
}

/// Adds `more` to `rows`, and makes one row of those that have the same key.
pub(super) fn merge<Row, Key: Ord>(
    rows: &mut Vec<Row>,
    more: Vec<Row>,
    key: impl Fn(&Row) -> Key,
    add: impl Fn(&mut Row, Row),
) {
    let mut merged = BTreeMap::<Key, Row>::new();
    for row in std::mem::take(rows).into_iter().chain(more) {
        match merged.get_mut(&key(&row)) {
            Some(sum) => add(sum, row),
            None => drop(merged.insert(key(&row), row)),
        }
    }
    rows.extend(merged.into_values());
}

impl Totals {
    /// Whether nothing has been counted.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
            && self.packets.is_empty()
            && self.bans.is_empty()
            && self.solved.is_empty()
            && self.events.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        self.add_requests(more.requests);
        self.fold_the_quietest_hosts();
        merge(
            &mut self.crawlers,
            more.crawlers,
            |row| (row.crawler.clone(), row.verified, row.stop.clone()),
            |sum, row| sum.requests += row.requests,
        );
        merge(
            &mut self.packets,
            more.packets,
            |row| (row.source.clone(), row.action.clone()),
            |sum, row| {
                (sum.packets, sum.bytes) = (sum.packets + row.packets, sum.bytes + row.bytes);
            },
        );
        merge(
            &mut self.bans,
            more.bans,
            |row| (row.cause, row.name.clone(), row.dry_run),
            |sum, row| sum.bans += row.bans,
        );
        merge(
            &mut self.solved,
            more.solved,
            |row| row.rule.clone(),
            |sum, row| {
                sum.solved += row.solved;
            },
        );
        merge(&mut self.runs, more.runs, |run| run.started, |run, later| *run = later);
        self.runs.drain(..self.runs.len().saturating_sub(MAX_EVENTS));
        self.events.extend(more.events);
        self.events.truncate(MAX_EVENTS);
    }

    fn add_requests(&mut self, more: Vec<RequestCount>) {
        merge(
            &mut self.requests,
            more,
            |row| row.group.clone(),
            |sum, row| {
                sum.requests += row.requests;
                // A log's line can claim any size.
                sum.bytes = sum.bytes.saturating_add(row.bytes);
            },
        );
    }

    /// Every request stays counted, under its verdict and its stop.
    fn fold_the_quietest_hosts(&mut self) {
        let mut hosts: Vec<Vec<RequestCount>> = (self.requests)
            .chunk_by(|one, next| one.group.host == next.group.host)
            .map(<[RequestCount]>::to_vec)
            .collect();
        hosts.sort_by_key(|rows| Reverse(rows.iter().map(|row| row.requests).sum::<u64>()));
        let mut named_rows = 0;
        for rows in hosts.iter_mut().filter(|rows| rows[0].group.host != OTHER_HOSTS) {
            named_rows += rows.len();
            if named_rows > MAX_ROWS_OF_NAMED_HOSTS {
                for row in rows {
                    row.group.host = OTHER_HOSTS.into();
                }
            }
        }
        self.requests.clear();
        self.add_requests(hosts.concat());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests_to(hosts: impl Iterator<Item = (String, u64)>) -> Totals {
        let row = |(host, requests)| RequestCount {
            group: Group { host, verdict: Verdict::None, stop: None },
            requests,
            bytes: requests * 10,
        };
        Totals { requests: hosts.map(row).collect(), ..Totals::default() }
    }

    #[test]
    fn invented_hosts_take_bounded_room_and_push_no_busy_host_out() {
        let mut hour = Totals::default();
        for round in 0..20 {
            let invented = (0..1000).map(|number| (format!("a{round}-{number}.example"), 1));
            hour.add(requests_to(invented.chain([("example.com".into(), 5)])));
        }
        assert_eq!(hour.requests.len(), MAX_ROWS_OF_NAMED_HOSTS + 1);
        let real = hour.requests.iter().find(|row| row.group.host == "example.com").unwrap();
        assert_eq!((real.requests, real.bytes), (100, 1000));
        assert_eq!(hour.requests.iter().map(|row| row.requests).sum::<u64>(), 20_100);
    }
}
