//! What a good pass says of its holder.

use std::time::Duration;

use jiff::Timestamp;

/// How a pass was earned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    Solved,
    /// It took no work, so it ends sooner and its turns come more slowly.
    Button,
}

impl PassKind {
    pub fn lifetime(self) -> Duration {
        match self {
            Self::Solved => Duration::from_hours(7 * 24),
            Self::Button => Duration::from_hours(1),
        }
    }
}

/// Every pass that is made from one challenge has the same `id` and `issued`, and so the same turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    pub id: u64,
    /// When its challenge was shown.
    pub issued: Timestamp,
    pub kind: PassKind,
}

/// Another host of the fleet may have issued it, by a clock that is a little ahead.
const MAX_LEAD: Duration = Duration::from_mins(5);

impl Pass {
    pub fn age(self, now: Timestamp) -> Duration {
        now.duration_since(self.issued).try_into().unwrap_or_default()
    }

    /// The time until it ends. `None` if it has ended, or is from the future.
    pub fn time_left(self, now: Timestamp) -> Option<Duration> {
        if self.issued > now && self.issued.duration_since(now).unsigned_abs() > MAX_LEAD {
            return None;
        }
        self.kind.lifetime().checked_sub(self.age(now)).filter(|left| !left.is_zero())
    }
}
