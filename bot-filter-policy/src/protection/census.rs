//! Notices a proxy that nobody has named: it carries many browsers, and the site has almost no other
//! client.
//!
//! Other clients are counted by address and not by request. So a scraper that changes its User-Agent
//! cannot pass for a proxy by sending a lot.

use std::{
    hash::BuildHasher,
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use foldhash::fast::FixedState;
use ipnet::IpNet;

use crate::{address::subscriber, identity::crawler::Crawler};

/// A client that has been away for this long is forgotten.
const MEMORY: Duration = Duration::from_mins(30);
const MIN_BROWSERS: usize = 5;
/// A proxy has at least this many browsers for each client that is no proxy.
const BROWSERS_PER_OTHER_CLIENT: usize = 2;
const MAX_BROWSERS: usize = 64;
/// With this many other clients, nobody can pass for a proxy.
const CROWD: usize = MAX_BROWSERS / BROWSERS_PER_OTHER_CLIENT + 1;
const MAX_CLIENTS: usize = 128;

/// A request's User-Agent, if it counts as a browser's. A scanner that changes its User-Agent mostly
/// gets errors, so those are left out where the status is known.
#[inline]
pub fn browser<'a>(agent: &'a [u8], claims: &[Arc<Crawler>], status: u16) -> Option<&'a [u8]> {
    (claims.is_empty() && status < 400 && agent.starts_with(b"Mozilla/")).then_some(agent)
}

struct Sender {
    prefix: IpNet,
    last_seen: Duration,
    /// A hash of each of its User-Agents.
    browsers: Vec<u64>,
}

#[derive(Default)]
pub struct Census {
    senders: Mutex<Vec<Sender>>,
    /// While the site has a crowd, one request a second is enough to tell when it has gone. This
    /// is the second of the uptime at which the next one is wanted.
    rests_until: AtomicU64,
}

impl Census {
    /// Counts a browser's request, and returns whether its sender looks like a proxy.
    #[inline]
    pub fn is_like_a_proxy(&self, address: IpAddr, agent: &[u8], uptime: Duration) -> bool {
        let is_resting = uptime.as_secs() < self.rests_until.load(Ordering::Relaxed);
        !is_resting && self.count(subscriber(address), agent, uptime)
    }

    fn count(&self, prefix: IpNet, agent: &[u8], uptime: Duration) -> bool {
        // A request that finds another being counted is left out, so that it never waits.
        let Ok(mut senders) = self.senders.try_lock() else { return false };
        senders.retain(|sender| uptime < sender.last_seen + MEMORY);
        let index =
            senders.iter().position(|sender| sender.prefix == prefix).unwrap_or_else(|| {
                if senders.len() == MAX_CLIENTS {
                    senders.sort_unstable_by_key(|sender| std::cmp::Reverse(sender.last_seen));
                    senders.pop();
                }
                senders.push(Sender { prefix, last_seen: uptime, browsers: Vec::new() });
                senders.len() - 1
            });
        let (sender, browser) = (&mut senders[index], FixedState::default().hash_one(agent));
        sender.last_seen = uptime;
        if sender.browsers.len() < MAX_BROWSERS && !sender.browsers.contains(&browser) {
            sender.browsers.push(browser);
        }
        let browsers = sender.browsers.len();
        let others = || senders.iter().filter(|other| other.browsers.len() < MIN_BROWSERS);
        // Only recent clients make a crowd, so that the count starts again before it is forgotten.
        if others().filter(|other| uptime < other.last_seen + MEMORY / 2).count() >= CROWD {
            self.rests_until.store(uptime.as_secs() + 1, Ordering::Relaxed);
        }
        browsers >= MIN_BROWSERS && browsers >= others().count() * BROWSERS_PER_OTHER_CLIENT
    }
}
