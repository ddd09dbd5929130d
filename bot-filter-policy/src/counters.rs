//! How much of each limit has been used, and how near each client is to a rule's ban.

use std::{
    num::NonZeroU32,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use ipnet::IpNet;

use crate::{
    bans::breaker::Breaker,
    identity::verdict::Verdict,
    shards::{Shards, locked},
    time::{Bucket, Now, Rate},
};

const TRACKED_CLIENTS: usize = 200_000;
const GROUPS: usize = 8;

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

/// The requests of the latest period, in up to eight groups of equal size.
///
/// A group leaves the window with its first request, so the count is never too high. It is exact
/// for a rate of up to eight, and otherwise lacks less than an eighth of the rate.
#[derive(Clone, Copy, Default)]
struct Window {
    /// When each group began, in milliseconds, oldest first.
    starts: [u64; GROUPS],
    count: u32,
}

impl Window {
    /// Counts a request, unless it would be the last that the rate names. Then it fails with the
    /// time until there is room.
    fn add(&mut self, rate: Rate, at: Duration) -> Result<(), Duration> {
        let [at, period] =
            [at, rate.period].map(|time| u64::try_from(time.as_millis()).unwrap_or(0));
        #[expect(clippy::cast_possible_truncation, reason = "it is eight")]
        let group_size = rate.count.get().div_ceil(GROUPS as u32);
        while self.count > 0 && self.starts[0] + period <= at {
            self.starts.rotate_left(1);
            self.count = self.count.saturating_sub(group_size);
        }
        if self.count + 1 >= rate.count.get() {
            let oldest = if self.count == 0 { at } else { self.starts[0].min(at) };
            return Err(Duration::from_millis(oldest + period - at));
        }
        if self.count.is_multiple_of(group_size) {
            self.starts[(self.count / group_size) as usize] = at;
        }
        self.count += 1;
        Ok(())
    }
}

pub struct Counters {
    /// The limits of `[policy]`, by crawler. Each verdict has its own, so that an impostor cannot
    /// use up a crawler's.
    crawlers: Mutex<HashMap<(String, Verdict), Bucket>>,
    windows: Shards<CounterKey, Window>,
    buckets: Shards<CounterKey, Bucket>,
    /// By rule.
    breakers: Mutex<HashMap<u64, Breaker>>,
    /// Until a breaker has tripped, no request has to take their lock.
    has_tripped: AtomicBool,
    /// The requests that the rules left alone because they showed only a CDN's or proxy's address.
    skipped: AtomicU64,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            crawlers: Mutex::default(),
            windows: Shards::new(TRACKED_CLIENTS),
            buckets: Shards::new(TRACKED_CLIENTS),
            breakers: Mutex::default(),
            has_tripped: AtomicBool::default(),
            skipped: AtomicU64::default(),
        }
    }
}

impl Counters {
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
    pub now: Now,
}

impl Meter<'_> {
    fn update<V: Copy + Default, T>(
        self,
        table: &Shards<CounterKey, V>,
        key: CounterKey,
        change: impl FnOnce(&mut V) -> T,
    ) -> T {
        if self.is_preview { change(&mut table.get(&key)) } else { table.update(key, change) }
    }

    /// For a limit of `[policy]`: lets one request through, or fails with the time to wait.
    pub fn admit_crawler(self, id: &str, verdict: Verdict, rate: Rate) -> Result<(), Duration> {
        let mut buckets = locked(&self.counters.crawlers);
        let stored = buckets.entry((id.into(), verdict)).or_default();
        let bucket = if self.is_preview { &mut stored.clone() } else { stored };
        bucket.take(rate, self.now.uptime)
    }

    /// For a rule's limit: lets one request through, or fails with the time to wait.
    pub fn admit(self, key: CounterKey, rate: Rate) -> Result<(), Duration> {
        self.update(&self.counters.buckets, key, |bucket| bucket.take(rate, self.now.uptime))
    }

    /// For a ban's `after`: fails if this request, which is `age` old, is the one that it names.
    pub fn count(self, key: CounterKey, rate: Rate, age: Duration) -> Result<(), Duration> {
        // A log line may be older than the machine's uptime, but not by more than the period.
        let at = (self.now.uptime + rate.period).saturating_sub(age);
        self.update(&self.counters.windows, key, |window| window.add(rate, at))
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
            counters.windows.remove(&key);
        } else {
            counters.has_tripped.store(true, Ordering::Relaxed);
        }
        may_start
    }

    pub fn note_skipped(self) {
        self.counters.skipped.fetch_add(u64::from(!self.is_preview), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_window_is_never_early_and_at_most_an_eighth_late(
            count in 1..40_u32,
            gaps in vec(0..900_u64, 0..200),
        ) {
            let (rate, mut window) = (Rate::new(count, 10), Window::default());
            let (mut at, mut counted) = (0, Vec::new());
            for gap in gaps {
                at += gap;
                counted.retain(|earlier| earlier + 10_000 > at);
                let with_this = u32::try_from(counted.len()).unwrap() + 1;
                if window.add(rate, Duration::from_millis(at)).is_ok() {
                    prop_assert!(with_this < count + count.div_ceil(8) - 1);
                    counted.push(at);
                } else {
                    prop_assert!(with_this >= count);
                }
            }
        }
    }
}
