//! How much of each rate limit has been used.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use crate::{
    identity::verdict::Verdict,
    rules::Counters,
    time::{Bucket, Now, Rate},
};

/// Who shares a limit. Each verdict has its own, so that an impostor cannot use up a crawler's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LimitKey {
    pub crawler: String,
    pub verdict: Verdict,
}

pub trait Meter {
    /// Lets one request through, or fails with the time to wait.
    fn admit(&self, key: LimitKey, rate: Rate, now: Now) -> Result<(), Duration>;

    /// Lends out what the rules have counted.
    fn with_counters<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T;
}

/// Counts each request that it admits.
#[derive(Default)]
pub struct Limits {
    buckets: Mutex<HashMap<LimitKey, Bucket>>,
    counters: Mutex<Counters>,
}

impl Meter for Limits {
    fn admit(&self, key: LimitKey, rate: Rate, now: Now) -> Result<(), Duration> {
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        buckets.entry(key).or_default().take(rate, now.uptime)
    }

    fn with_counters<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T {
        work(&mut self.counters.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Gives the same answer as its `Limits` would, and counts nothing.
pub struct Preview<'a>(pub &'a Limits);

impl Meter for Preview<'_> {
    fn admit(&self, key: LimitKey, rate: Rate, now: Now) -> Result<(), Duration> {
        let buckets = self.0.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        buckets.get(&key).copied().unwrap_or_default().take(rate, now.uptime)
    }

    fn with_counters<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T {
        self.0.with_counters(|counters| {
            counters.is_preview = true;
            let outcome = work(counters);
            counters.is_preview = false;
            outcome
        })
    }
}
