//! Moments and rates.

use std::{fmt, num::NonZeroU32, str::FromStr, time::Duration};

use anyhow::{Context, Result};
use jiff::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For people, other hosts and later boots.
    pub wall: Timestamp,
    /// For deadlines. It is the clock that the kernel programs read, and nobody can set it.
    pub uptime: Duration,
}

impl Now {
    pub fn after(self, period: Duration) -> Self {
        Self {
            wall: self.wall.saturating_add(period).unwrap_or(Timestamp::MAX),
            uptime: self.uptime + period,
        }
    }

    /// A time in the past becomes now.
    pub fn uptime_at(self, wall: Timestamp) -> Duration {
        self.uptime + wall.duration_since(self.wall).try_into().unwrap_or_default()
    }
}

/// `count` requests per `period`. They may come in one burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    pub count: NonZeroU32,
    pub period: Duration,
}

impl Rate {
    pub const fn new(count: u32, seconds: u64) -> Self {
        Self {
            count: NonZeroU32::new(count).expect("a rate is not zero"),
            period: Duration::from_secs(seconds),
        }
    }

    /// The time from one request to the next, at this rate.
    pub fn interval(self) -> Duration {
        self.period / self.count.get()
    }
}

impl FromStr for Rate {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let (count, period) = text.split_once('/')?;
            let period = humantime::parse_duration(period)
                .or_else(|_| humantime::parse_duration(&format!("1{}", period.trim())));
            let period = period.ok().filter(|period| (1..=86_400).contains(&period.as_secs()))?;
            Some(Self { count: count.trim().parse().ok()?, period })
        };
        read().with_context(|| {
            format!("{text:?} is not a rate; write one like 1/s, 30/m or 1/10s, over at most a day")
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.count, humantime::format_duration(self.period))
    }
}

/// The generic cell rate algorithm. It holds the moment at which the whole burst is free again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bucket(Duration);

impl Bucket {
    /// Fails with the time to wait.
    pub fn take(&mut self, rate: Rate, uptime: Duration) -> Result<(), Duration> {
        self.take_within(rate, rate.period, uptime)
    }

    /// The same, with a burst of as many requests as the rate permits in `depth`.
    pub fn take_within(
        &mut self,
        rate: Rate,
        depth: Duration,
        uptime: Duration,
    ) -> Result<(), Duration> {
        let next = self.0.max(uptime) + rate.interval();
        match next.saturating_sub(uptime + depth) {
            Duration::ZERO => self.0 = next,
            wait => return Err(wait),
        }
        Ok(())
    }

    /// Whether it is the same as a new one.
    pub fn is_full(self, uptime: Duration) -> bool {
        self.0 <= uptime
    }

    /// How much of a burst of this depth is free.
    pub fn level(self, depth: Duration, uptime: Duration) -> Duration {
        depth.saturating_sub(self.0.saturating_sub(uptime))
    }

    /// One that has no burst of this depth left.
    pub fn empty(depth: Duration, uptime: Duration) -> Self {
        Self(uptime + depth)
    }

    /// Uses up the burst, but for one request.
    pub fn leave_one(&mut self, rate: Rate, uptime: Duration) {
        self.0 = self.0.max(uptime + rate.period.saturating_sub(rate.interval()));
    }

    /// Undoes a `take`.
    pub fn give_back(&mut self, rate: Rate) {
        self.0 = self.0.saturating_sub(rate.interval());
    }
}
