//! The history's unit of time.

use std::{fmt, str::FromStr};

use jiff::{Timestamp, civil, tz::Offset};

const SECONDS: i64 = 3600;

/// An hour of UTC, as the number of hours since 1970. It is written like `2026-12-20T10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hour(pub i64);

impl Hour {
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second().div_euclid(SECONDS))
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_second(self.0 * SECONDS).unwrap_or_default()
    }

    pub fn plus(self, hours: i64) -> Self {
        Self(self.0 + hours)
    }
}

impl fmt::Display for Hour {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.start().strftime("%Y-%m-%dT%H").fmt(out)
    }
}

impl FromStr for Hour {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::of(Offset::UTC.to_timestamp(text.parse::<civil::DateTime>()?)?))
    }
}
