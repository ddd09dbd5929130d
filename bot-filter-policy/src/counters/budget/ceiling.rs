//! The bucket from which all that a budget serves is drawn.
//!
//! It holds half of the budget's N and refills at N a period, so no period has more than 1.5 N.

use std::time::Duration;

use crate::time::{Bucket, Rate};

#[derive(Clone, Copy)]
pub struct Ceiling {
    rate: Rate,
    bucket: Bucket,
    /// The bucket as it would be if nothing had been drawn since it last ran dry.
    undrawn: Bucket,
}

impl Ceiling {
    pub fn new(rate: Rate) -> Self {
        Self { rate, bucket: Bucket::default(), undrawn: Bucket::default() }
    }

    /// The time that it takes to fill.
    fn depth(&self) -> Duration {
        self.rate.interval() * (self.rate.count.get() / 2).max(1)
    }

    /// A surge starts with an empty bucket. Measuring against what it can have regained since then
    /// lets newcomers in at once if few others ask, and not only when it has filled again.
    fn capacity(&self, uptime: Duration) -> Duration {
        self.undrawn.level(self.depth(), uptime)
    }

    pub fn drain(&mut self, uptime: Duration) {
        self.bucket = Bucket::empty(self.depth(), uptime);
    }

    pub fn note_running_dry(&mut self) {
        self.undrawn = self.bucket;
    }

    /// From 0 to 1.
    pub fn fullness(&self, uptime: Duration) -> f64 {
        let (level, capacity) = (self.bucket.level(self.depth(), uptime), self.capacity(uptime));
        if level >= capacity { 1.0 } else { level.div_duration_f64(capacity) }
    }

    /// Draws one request if that leaves this share of the capacity, or fails with the time to wait.
    pub fn take(&mut self, share_to_leave: f64, uptime: Duration) -> Result<(), Duration> {
        let spare = self.capacity(uptime).saturating_sub(self.rate.interval());
        let depth = self.depth().saturating_sub(spare.mul_f64(share_to_leave));
        self.bucket.take_within(self.rate, depth, uptime)
    }

    pub fn give_back(&mut self) {
        self.bucket.give_back(self.rate);
    }
}
