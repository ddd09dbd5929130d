//! Counts each request once for the history, whether `/check` sees it, a followed log, or both.
//!
//! Only `/check` knows what a request got, and only a log knows its bytes. A hint keeps some requests
//! from `/check`, and a dropped connection keeps some from the log. So `/check` counts what it sees,
//! and leaves a note by which the line adds its bytes to the same row. A line with no note counts
//! as a request of its own.

use std::{hash::BuildHasher, net::IpAddr, sync::Arc};

use foldhash::{HashMap, fast::RandomState};
use quick_cache::unsync::Cache;
use smallvec::SmallVec;

use crate::{
    history::{CrawlerCount, Group, OTHER_HOSTS, RequestCount, Stop, Totals},
    outcomes::may_be_a_real_crawler,
    policy::{
        identity::verdict::{Judgement, Verdict},
        request::{
            Request, hosts,
            path::{Path, before_query},
        },
    },
};

/// Past this many between two saves, a new host gets no row of its own.
const MAX_ROWS: usize = 2048;
const MAX_HOST_BYTES: usize = 100;
/// Only the requests that are in progress, or that no followed log records, have a note for long.
const MAX_NOTES: usize = 32_768;
/// Past this many in one note, a request's bytes go to the row of the request before it.
const MAX_RUNS: usize = 16;

/// The tables go by a keyed 64-bit hash, so that counting a request copies none of its text.
type Hash = u64;

#[derive(Clone)]
struct Row {
    group: Arc<Group>,
    requests: u64,
    bytes: u64,
}

/// Requests that came one after another and went to the same row.
struct Run {
    lines: u32,
    hash: Hash,
    group: Arc<Group>,
}

/// The requests for one path from one client that wait for their lines, oldest first.
type Note = SmallVec<[Run; 1]>;

/// A request, and what it got.
#[derive(Clone, Copy)]
pub struct AnsweredRequest<'a> {
    pub request: &'a Request<'a>,
    pub judgement: &'a Judgement,
    pub stop: Option<Stop<&'a str>>,
}

pub struct Tally {
    hasher: RandomState,
    rows: HashMap<Hash, Row>,
    crawlers: HashMap<Hash, CrawlerCount>,
    notes: Cache<Hash, Note>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            rows: HashMap::default(),
            crawlers: HashMap::default(),
            notes: Cache::new(MAX_NOTES),
        }
    }
}

impl Tally {
    /// Counts a request that no log will show, or a line that has no note.
    pub fn add(&mut self, counted: AnsweredRequest, bytes: u64) {
        let (_, row) = self.count(counted);
        row.bytes = row.bytes.saturating_add(bytes);
    }

    /// Counts a request whose line may follow. `direct_client` is `None` behind a proxy, since the log
    /// may then show either address.
    pub fn add_and_expect_its_line(
        &mut self,
        counted: AnsweredRequest,
        direct_client: Option<IpAddr>,
    ) {
        let (hash, row) = self.count(counted);
        let run = Run { lines: 1, hash, group: row.group.clone() };
        let key = self.note_key(counted.request, direct_client);
        let mut note = self.notes.remove(&key).map(|(_, note)| note).unwrap_or_default();
        let is_full = note.len() == MAX_RUNS;
        match note.last_mut() {
            Some(last) if last.hash == hash || is_full => last.lines = last.lines.saturating_add(1),
            _ => note.push(run),
        }
        self.notes.insert(key, note);
    }

    /// Adds a line's bytes to its request's row. Returns false if `/check` has not counted the request.
    pub fn add_line_of_a_counted(&mut self, request: &Request, client: IpAddr, bytes: u64) -> bool {
        if self.notes.is_empty() {
            return false;
        }
        let mut keys =
            [Some(client), None].into_iter().map(|client| self.note_key(request, client));
        let key = keys.find(|key| self.notes.contains_key(key));
        let Some((key, mut note)) = key.and_then(|key| self.notes.remove(&key)) else {
            return false;
        };
        let (hash, group) = (note[0].hash, note[0].group.clone());
        note[0].lines -= 1;
        note.retain(|run| run.lines > 0);
        if !note.is_empty() {
            self.notes.insert(key, note);
        }
        let row = self.rows.entry(hash).or_insert(Row { group, requests: 0, bytes: 0 });
        row.bytes = row.bytes.saturating_add(bytes);
        true
    }

    /// Returns what has been counted since the last call.
    pub fn take(&mut self) -> Totals {
        let count = |Row { group, requests, bytes }| RequestCount {
            group: Arc::unwrap_or_clone(group),
            requests,
            bytes,
        };
        Totals {
            requests: std::mem::take(&mut self.rows).into_values().map(count).collect(),
            crawlers: std::mem::take(&mut self.crawlers).into_values().collect(),
            ..Totals::default()
        }
    }

    fn note_key(&self, request: &Request, client: Option<IpAddr>) -> Hash {
        let path = Path::resolved(before_query(&request.target));
        self.hasher.hash_one((client, path.as_bytes()))
    }

    fn count(&mut self, counted: AnsweredRequest) -> (Hash, &mut Row) {
        self.count_crawler(counted);
        let AnsweredRequest { request, judgement: &Judgement { verdict, .. }, stop } = counted;
        let mut host = &*request.host;
        let mut hash = self.hasher.hash_one((host, verdict, stop));
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&hash) {
            host = OTHER_HOSTS;
            hash = self.hasher.hash_one((host, verdict, stop));
        }
        let row = self.rows.entry(hash).or_insert_with(|| {
            let group = Group { host: name_of(host), verdict, stop: stop.map(Stop::owned) };
            Row { group: Arc::new(group), requests: 0, bytes: 0 }
        });
        row.requests += 1;
        (hash, row)
    }

    fn count_crawler(&mut self, AnsweredRequest { judgement, stop, .. }: AnsweredRequest) {
        let Some(crawler) = &judgement.crawler else { return };
        let verified = judgement.verdict == Verdict::Verified;
        if verified || stop.is_some() && may_be_a_real_crawler(judgement) {
            let hash = self.hasher.hash_one((&crawler.id, verified, stop));
            let first = || CrawlerCount {
                crawler: crawler.id.clone(),
                category: crawler.category,
                verified,
                stop: stop.map(Stop::owned),
                requests: 0,
            };
            self.crawlers.entry(hash).or_insert_with(first).requests += 1;
        }
    }
}

/// The host in lower case and without its port, if it is a name at all.
fn name_of(host: &str) -> String {
    let bare = hosts::bare(host.as_bytes());
    if bare.len() > MAX_HOST_BYTES || !hosts::is_well_formed(bare) {
        return OTHER_HOSTS.into();
    }
    String::from_utf8_lossy(bare).to_ascii_lowercase()
}
