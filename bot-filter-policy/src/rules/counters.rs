//! What the rules remember of their clients, in tables of a fixed size.

use std::{net::IpAddr, num::NonZeroU32, time::Duration};

use foldhash::HashMap;
use ipnet::IpNet;
use quick_cache::unsync::Cache;

use super::Per;
use crate::{
    bans::strikes::{Breaker, Trip},
    time::{Bucket, Now, Rate},
};

/// When a table is full, a client that came once makes way before one that keeps coming.
const TRACKED_CLIENTS: usize = 200_000;
const TRACKED_CRAWLER_PREFIXES: usize = 32_768;
const GROUPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    Prefix(IpNet),
    /// The requests from a prefix that can earn no ban.
    Apart(IpNet),
    Network(u32),
}

/// A rule's id, and whose requests are counted.
pub type Key = (u64, Who);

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
    windows: Cache<Key, Window>,
    buckets: Cache<Key, Bucket>,
    breakers: HashMap<u64, Breaker>,
    /// The subscribers and subnets in which DNS has verified a crawler. The kernel knows only the
    /// crawlers that have a list, so a ban there would drop one.
    crawlers: Cache<IpNet, ()>,
    /// The requests that the rules left alone because they showed only a CDN's or proxy's address.
    pub skipped: u64,
    /// While this is set, nothing is counted.
    pub is_preview: bool,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            windows: Cache::new(TRACKED_CLIENTS),
            buckets: Cache::new(TRACKED_CLIENTS),
            breakers: HashMap::default(),
            crawlers: Cache::new(TRACKED_CRAWLER_PREFIXES),
            skipped: 0,
            is_preview: false,
        }
    }
}

fn update<V: Copy + Default, T>(
    table: &mut Cache<Key, V>,
    key: Key,
    is_preview: bool,
    change: impl FnOnce(&mut V) -> T,
) -> T {
    if is_preview {
        return change(&mut table.peek(&key).copied().unwrap_or_default());
    }
    if let Some(mut value) = table.get_mut(&key) {
        return change(&mut value);
    }
    let mut value = V::default();
    let outcome = change(&mut value);
    table.insert(key, value);
    outcome
}

impl Counters {
    /// For a limit: lets one request through, or fails with the time to wait.
    pub fn admit(&mut self, key: Key, rate: Rate, now: Now) -> Result<(), Duration> {
        update(&mut self.buckets, key, self.is_preview, |bucket| bucket.take(rate, now.uptime))
    }

    /// For a ban's `after`: fails if this request, which is `age` old, is the one that it names.
    pub fn count(&mut self, key: Key, rate: Rate, now: Now, age: Duration) -> Result<(), Duration> {
        // A log line may be older than the machine's uptime, but not by more than the period.
        let at = (now.uptime + rate.period).saturating_sub(age);
        update(&mut self.windows, key, self.is_preview, |window| window.add(rate, at))
    }

    /// Returns whether the rule's breaker lets a ban start. If so, the client's count starts again.
    pub fn start_ban(&mut self, key: Key, max_per_minute: NonZeroU32, now: Now) -> bool {
        if self.is_preview {
            return true;
        }
        let may_start =
            self.breakers.entry(key.0).or_default().admit(max_per_minute, false, now).is_ok();
        if may_start {
            self.windows.remove(&key);
        }
        may_start
    }

    pub fn trip(&self, rule: u64, now: Now) -> Option<Trip> {
        self.breakers.get(&rule)?.trip(now)
    }

    pub fn note_skipped(&mut self) {
        self.skipped += u64::from(!self.is_preview);
    }

    pub fn note_crawler(&mut self, address: IpAddr) {
        for per in [Per::Address, Per::Subnet] {
            if self.crawlers.get(&per.prefix(address)).is_none() {
                self.crawlers.insert(per.prefix(address), ());
            }
        }
    }

    pub fn holds_a_crawler(&self, prefix: IpNet) -> bool {
        !self.crawlers.is_empty() && self.crawlers.peek(&prefix).is_some()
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
