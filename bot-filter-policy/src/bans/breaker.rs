//! Stops automatic bans for a while when they look more like a fault than like abuse.

use std::{num::NonZeroU32, time::Duration};

use crate::time::{Bucket, Now, Rate};

const COOLDOWN: Duration = Duration::from_mins(10);
pub const TOO_MANY_BANS: &str = "more bans came in a minute than --ban-breaker permits";

#[derive(Default)]
pub struct Breaker {
    bans: Bucket,
    /// The uptime until which it is tripped.
    tripped_until: Duration,
}

impl Breaker {
    pub fn is_tripped(&self, now: Now) -> bool {
        now.uptime < self.tripped_until
    }

    /// Counts a ban, and returns whether it may start. A rush keeps the breaker tripped while it lasts.
    pub fn admit(&mut self, max_per_minute: NonZeroU32, now: Now) -> bool {
        let rate = Rate { count: max_per_minute, period: Duration::from_mins(1) };
        if self.bans.take(rate, now.uptime).is_err() {
            self.tripped_until = now.uptime + COOLDOWN;
        }
        !self.is_tripped(now)
    }
}
