//! How much of each limit and budget has been used, and how near each client is to a rule's ban.

mod budget;
mod budgets;
mod fair;
mod window;

use std::{
    net::IpAddr,
    num::NonZeroU32,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

pub use budget::{Applicant, Denial, FIRST_TURN, fifth_of, most_of, tenth_of};
pub use budgets::{BudgetOf, Budgets};
use foldhash::HashMap;
use ipnet::IpNet;
pub use window::{Hit, MAX_EXACT_COUNT, Reached, Window};

use self::fair::{Demand, SharedLimit};
use crate::{
    address::subscriber,
    bans::breaker::Breaker,
    identity::{passes::pass::Pass, verdict::Verdict},
    request::hosts::HostPattern,
    shards::{Shards, Value, locked},
    time::{Bucket, Now, Rate},
};

const TRACKED_CLIENTS: usize = 200_000;
const TRACKED_WAITING_CLIENTS: usize = 50_000;
pub const TIDY_INTERVAL: Duration = Duration::from_mins(10);

/// Whose requests a rule counts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counted {
    Prefix(IpNet),
    /// The requests from a prefix that can earn no ban.
    Apart(IpNet),
    Network(u32),
}

/// A rule's id, and whose requests are counted.
pub type CounterKey = (u64, Counted);

/// Whose requests a limit of the policy counts together: a crawler's id, a verdict, and the host whose
/// table holds the limit. Each verdict has its own, so that an impostor cannot use up a crawler's.
pub type CrawlerKey = (String, Verdict, Option<HostPattern>);

impl Value for Bucket {}

impl Value for u32 {}

pub struct Counters {
    crawlers: Mutex<HashMap<CrawlerKey, Bucket>>,
    windows: Shards<CounterKey, Window>,
    buckets: Shards<CounterKey, Bucket>,
    shared_limits: Shards<CounterKey, SharedLimit>,
    /// What each address asks of a shared limit.
    demands: Shards<CounterKey, Demand>,
    pub budgets: Budgets,
    /// How many of each client's waits a followed log has yet to show.
    waits: Shards<IpAddr, u32>,
    /// By rule.
    breakers: Mutex<HashMap<u64, Breaker>>,
    /// Until a breaker has tripped, no request has to take their lock.
    has_tripped: AtomicBool,
    /// The requests that the rules left alone because they showed only a CDN's or proxy's address.
    skipped: AtomicU64,
    /// The second of the uptime at which the tables are next tidied.
    next_tidying: AtomicU64,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            crawlers: Mutex::default(),
            windows: Shards::new(TRACKED_CLIENTS),
            buckets: Shards::new(TRACKED_CLIENTS),
            shared_limits: Shards::new(TRACKED_CLIENTS),
            demands: Shards::new(TRACKED_CLIENTS),
            budgets: Budgets::default(),
            waits: Shards::new(TRACKED_WAITING_CLIENTS),
            breakers: Mutex::default(),
            has_tripped: AtomicBool::default(),
            skipped: AtomicU64::default(),
            next_tidying: AtomicU64::default(),
        }
    }
}

impl Counters {
    /// Forgets the clients that have gone quiet. The others then fit in the processor's cache.
    pub fn tidy(&self, now: Now) {
        if now.uptime.as_secs() < self.next_tidying.load(Ordering::Relaxed) {
            return;
        }
        self.next_tidying.store((now.uptime + TIDY_INTERVAL).as_secs(), Ordering::Relaxed);
        self.windows.retain(|_, window| window.is_needed(now));
        self.buckets.retain(|_, bucket| !bucket.is_full(now.uptime));
    }

    pub fn skipped(&self) -> u64 {
        self.skipped.load(Ordering::Relaxed)
    }

    pub fn is_tripped(&self, rule: u64, now: Now) -> bool {
        self.has_tripped.load(Ordering::Relaxed)
            && locked(&self.breakers).get(&rule).is_some_and(|breaker| breaker.is_tripped(now))
    }
}

/// One request's use of the counters.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    pub counters: &'a Counters,
    /// It gives the same answers, and counts nothing.
    pub is_preview: bool,
    /// Its caller is not trusted, so it can earn no ban.
    pub is_apart: bool,
    pub now: Now,
}

impl Meter<'_> {
    fn update<V: Value, T>(
        self,
        table: &Shards<CounterKey, V>,
        key: CounterKey,
        change: impl FnOnce(&mut V) -> T,
    ) -> T {
        if self.is_preview { change(&mut table.get(&key)) } else { table.update(key, change) }
    }

    /// For a limit of `[policy]`: lets one request through, or fails with the time to wait.
    pub fn admit_crawler(self, key: CrawlerKey, rate: Rate) -> Result<(), Duration> {
        let mut buckets = locked(&self.counters.crawlers);
        let stored = buckets.entry(key).or_default();
        let bucket = if self.is_preview { &mut stored.clone() } else { stored };
        bucket.take(rate, self.now.uptime)
    }

    /// For a rule's limit: lets one request through, or fails with the time to wait.
    pub fn admit(self, key: CounterKey, rate: Rate) -> Result<(), Duration> {
        self.update(&self.counters.buckets, key, |bucket| bucket.take(rate, self.now.uptime))
    }

    /// The same for a limit that `client` shares with others.
    pub fn admit_fairly(self, key: CounterKey, client: IpAddr, rate: Rate) -> Result<(), Duration> {
        let own = self.add_demand((key.0, Counted::Prefix(subscriber(client))), rate);
        let uptime = self.now.uptime;
        self.update(&self.counters.shared_limits, key, |limit| limit.take(rate, own, uptime))
    }

    /// Counts a request, and returns about how many its address has sent in the last period.
    pub fn add_demand(self, own: CounterKey, rate: Rate) -> f64 {
        self.update(&self.counters.demands, own, |demand| demand.add(rate, self.now.uptime))
    }

    /// For a budget: see [`budget::Budget::admit`].
    pub fn draw(
        self,
        rule: BudgetOf,
        who: Applicant,
        count: impl FnOnce() -> bool,
    ) -> Result<bool, Denial> {
        self.counters.budgets.update(rule, self.now.uptime, |budget| {
            let budget =
                if self.is_preview { &mut budget.preview(self.now.uptime) } else { budget };
            budget.admit(who, count, self.now)
        })
    }

    /// Undoes `draw`.
    pub fn give_back_to(self, rule: BudgetOf, who: Option<Applicant>) {
        if !self.is_preview {
            let budgets = &self.counters.budgets;
            budgets.update(rule, self.now.uptime, |budget| budget.give_back(who, self.now));
        }
    }

    /// Counts a pass as a solved challenge, if it is new.
    pub fn note_pass(self, rule: &Arc<str>, pass: Pass) {
        self.counters.budgets.note_pass(rule, pass, self.now);
    }

    /// A log shows only a 429, so it is told here that one of this client's was a wait.
    pub fn note_wait(self, client: IpAddr) {
        self.counters.waits.update(client, |waits| *waits = waits.saturating_add(1));
    }

    /// Whether a logged 429 may be one of those.
    pub fn take_wait(self, client: IpAddr) -> bool {
        let waits = &self.counters.waits;
        let has_waited = waits.get(&client) > 0;
        if has_waited {
            waits.update(client, |waits| *waits = waits.saturating_sub(1));
        }
        has_waited
    }

    /// Undoes `admit`, or `admit_fairly` if the limit is shared.
    pub fn give_back(self, key: CounterKey, rate: Rate, is_shared: bool) {
        if is_shared {
            self.update(&self.counters.shared_limits, key, |limit| limit.bucket.give_back(rate));
        } else {
            self.update(&self.counters.buckets, key, |bucket| bucket.give_back(rate));
        }
    }

    /// For a ban's `after`: counts the request, unless it brings the count to `ceiling`.
    pub fn count(self, key: CounterKey, rate: Rate, ceiling: u32, hit: Hit) -> Result<(), Reached> {
        self.update(&self.counters.windows, key, |window| window.add(rate, ceiling, hit, self.now))
    }

    /// Undoes `count`.
    pub fn uncount(self, key: CounterKey, rate: Rate, hit: Hit) {
        self.update(&self.counters.windows, key, |window| window.remove(rate, hit));
    }

    /// Returns whether the rule's breaker lets a ban start. If so, the client's count starts again.
    pub fn start_ban(self, key: CounterKey, max_per_minute: NonZeroU32) -> bool {
        let (rule, counters) = (key.0, self.counters);
        if counters.is_tripped(rule, self.now) {
            return false;
        }
        if self.is_preview {
            return true;
        }
        let may_start =
            locked(&counters.breakers).entry(rule).or_default().admit(max_per_minute, self.now);
        if may_start {
            counters.windows.update(key, |window| window.restart(self.now));
        } else {
            counters.has_tripped.store(true, Ordering::Relaxed);
        }
        may_start
    }

    pub fn note_skipped(self) {
        self.counters.skipped.fetch_add(u64::from(!self.is_preview), Ordering::Relaxed);
    }
}
