//! Finds the logged requests that `/check` was not asked about, and names their sites.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use super::view::View;
use crate::{
    formats::{logs::Record, text::excerpt},
    policy::{
        identity::crawler::Crawler,
        list::ListSpec,
        request::{Seen, asked::AskedRequests, hosts},
        rules::hints::{HINT_LIFETIME, Hint},
        time::Now,
    },
    system::sync::locked,
};

/// When a web server gives up on a stalled daemon, its line can be read before its question. So a
/// line with no partner is paired again after this time.
const HOLD_FOR: Duration = Duration::from_secs(1);
/// A line that finds no room is taken to have been asked about.
const MAX_HELD: usize = 8192;
/// A few requests can go unasked on any site, such as while the daemon starts.
const MIN_REQUESTS_TO_WARN: u64 = 10;
const WARN_FOR: SignedDuration = SignedDuration::from_hours(1);
/// A client chooses its `Host`, so the table is bounded.
const MAX_SITES: usize = 32;

struct Held {
    record: Record<'static>,
    file: PathBuf,
    since: Duration,
}

#[derive(Default)]
pub struct Unasked {
    held: VecDeque<Held>,
    /// Until this uptime, a web server may still act on a hint from before a reload.
    hints_end: Duration,
    pub sites: Sites,
}

impl Unasked {
    pub fn note_reload(&mut self, now: Now) {
        self.hints_end = now.uptime + HINT_LIFETIME + HOLD_FOR;
    }

    /// Says where a logged request has been seen, or else holds it for [`Self::release`].
    pub fn sort(
        &mut self,
        view: &View,
        asked: &Mutex<AskedRequests>,
        (file, record): (&Path, &Record),
        claims: &[Arc<Crawler>],
        now: Now,
    ) -> Option<Seen> {
        let request = record.request(Seen::InLog);
        let could_be_hinted = Hint::of(&request, claims, &view.settings.policy.rules).is_some();
        if could_be_hinted || was_asked(view, asked, record, now) || self.held.len() >= MAX_HELD {
            return Some(Seen::InLogAndAtCheck);
        }
        let record = record.clone().into_owned();
        self.held.push_back(Held { record, file: file.into(), since: now.uptime });
        None
    }

    /// Returns the next request that has been held long enough, and where it has been seen.
    pub fn release(
        &mut self,
        view: &View,
        asked: &Mutex<AskedRequests>,
        now: Now,
    ) -> Option<(Record<'static>, Seen)> {
        let Held { record, file, since } =
            self.held.pop_front_if(|held| held.since + HOLD_FOR <= now.uptime)?;
        if was_asked(view, asked, &record, now) {
            return Some((record, Seen::InLogAndAtCheck));
        }
        // A server turns a malformed request away before it asks, and a proxy's address has no
        // partner if only the web server was told of the client. Neither shows a missing snippet.
        let was_served = (200..300).contains(&record.status);
        if was_served && since >= self.hints_end && !is_a_proxy(view, client_of(view, &record)) {
            self.sites.count(&file, &record.host, now.wall);
        }
        Some((record, Seen::InLog))
    }
}

fn client_of(view: &View, record: &Record) -> IpAddr {
    record.client(view.all_lists()).address
}

fn was_asked(view: &View, asked: &Mutex<AskedRequests>, record: &Record, now: Now) -> bool {
    let target = String::from_utf8_lossy(&record.target);
    locked(asked).pair(client_of(view, record), &target, now.uptime)
}

fn is_a_proxy(view: &View, address: IpAddr) -> bool {
    view.all_lists().holder(address.into(), ListSpec::is_proxy).is_some()
}

/// A log, and a host in it.
type Site = (PathBuf, String);

/// For each site, how many requests were not asked about, and when the latest was.
#[derive(Clone, Default)]
pub struct Sites(BTreeMap<Site, (u64, Timestamp)>);

impl Sites {
    fn count(&mut self, file: &Path, host: &[u8], now: Timestamp) {
        self.0.retain(|_, (_, latest)| now.duration_since(*latest) < WARN_FOR);
        let host = String::from_utf8_lossy(hosts::bare(host)).to_ascii_lowercase();
        let site = (file.to_owned(), excerpt(&host, 100).to_owned());
        if self.0.len() >= MAX_SITES
            && !self.0.contains_key(&site)
            && let Some((rarest, _)) = self.0.iter().min_by_key(|(_, (requests, _))| *requests)
        {
            self.0.remove(&rarest.clone());
        }
        let (requests, latest) = self.0.entry(site).or_default();
        (*requests, *latest) = (*requests + 1, now);
    }

    /// Those with enough requests, and recent ones, to be worth a warning.
    fn current(&self, now: Timestamp) -> impl Iterator<Item = (&Site, &(u64, Timestamp))> {
        self.0.iter().filter(move |(_, (requests, latest))| {
            *requests >= MIN_REQUESTS_TO_WARN && now.duration_since(*latest) < WARN_FOR
        })
    }

    /// A host is empty if its log does not name it.
    pub fn hosts(&self, now: Timestamp) -> impl Iterator<Item = String> {
        self.current(now).map(|((_, host), _)| host.clone())
    }

    pub fn warnings(&self, now: Timestamp) -> Vec<String> {
        let mut warnings = Vec::new();
        for ((file, host), (requests, latest)) in self.current(now) {
            let site = if host.is_empty() { "a site".into() } else { format!("{host:?}") };
            warnings.push(format!(
                "{site} in {} served {requests} requests without asking /check, the latest at \
                 {latest:.0}. The log counts those for bans, but nothing can refuse or limit them; \
                 give that site the snippet",
                file.display()
            ));
        }
        warnings
    }
}
