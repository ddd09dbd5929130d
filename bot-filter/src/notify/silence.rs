//! Tells a web server that has stopped asking from one that has no visitors.

use jiff::{SignedDuration, Timestamp};

use crate::policy::time::Now;

/// A hint lasts 4 s, so a server that serves anyone asks far more often than this.
const SILENCE_WHILE_SERVING: SignedDuration = SignedDuration::from_mins(1);
const MIN_SERVED: usize = 10;
/// With no log, a quiet site looks the same. Scanners alone bring a public one more than this.
const SILENCE_WITH_NO_LOG: SignedDuration = SignedDuration::from_hours(1);

/// The requests that followed logs show to have been served. A server turns some others away before
/// it asks.
#[derive(Clone, Copy, Default)]
pub struct Served {
    requests: usize,
    /// The latest ones' times, in no order. They are the log's own, since a buffered line comes late.
    latest: [Option<Timestamp>; MIN_SERVED],
}

impl Served {
    pub fn note(&mut self, status: u16, time: Option<Timestamp>) {
        if (200..300).contains(&status) {
            self.latest[self.requests % MIN_SERVED] = time;
            self.requests += 1;
        }
    }
}

pub struct Silence {
    /// Any value that changes when the server asks.
    last_asked: u64,
    since: Now,
    served_before: usize,
}

impl Silence {
    pub fn new(now: Now) -> Self {
        Self { last_asked: 0, since: now, served_before: 0 }
    }

    /// Returns whether the server has stopped asking. `served` is `None` if no log is followed.
    pub fn update(&mut self, last_asked: u64, served: Option<Served>, now: Now) -> bool {
        if last_asked != self.last_asked {
            let served_before = served.map_or(0, |served| served.requests);
            *self = Self { last_asked, since: now, served_before };
        }
        let length = now.uptime.saturating_sub(self.since.uptime);
        let Some(Served { requests, latest }) = served else {
            return length >= SILENCE_WITH_NO_LOG.unsigned_abs();
        };
        let is_late =
            |latest: Timestamp| latest.duration_since(self.since.wall) >= SILENCE_WHILE_SERVING;
        // Both clocks must agree, since a log's time zone can be wrong.
        requests >= self.served_before + MIN_SERVED
            && latest.iter().all(|time| time.is_some_and(is_late))
            && length >= SILENCE_WHILE_SERVING.unsigned_abs()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(seconds: u64) -> Now {
        Now { wall: Timestamp::UNIX_EPOCH, uptime: Duration::ZERO }
            .after(Duration::from_secs(seconds))
    }

    #[test]
    fn only_requests_that_were_served_in_the_silence_show_a_fault() {
        for (status, made_at, lines, expected) in
            [(200, 300, 10, true), (200, 300, 9, false), (400, 300, 10, false), (200, 3, 99, false)]
        {
            let (mut silence, mut served) = (Silence::new(at(0)), Served::default());
            (0..lines).for_each(|_| served.note(status, Some(at(made_at).wall)));
            assert_eq!(silence.update(0, Some(served), at(9000)), expected);
            assert!(!silence.update(9001, Some(served), at(9001)));
        }
    }

    #[test]
    fn hinted_requests_and_one_long_download_are_no_fault() {
        let (mut silence, mut served) = (Silence::new(at(0)), Served::default());
        for made_at in [3; 20].into_iter().chain([90]) {
            served.note(200, Some(at(made_at).wall));
        }
        assert!(!silence.update(0, Some(served), at(100)));
    }

    #[test]
    fn with_no_log_it_takes_an_hour() {
        let mut silence = Silence::new(at(0));
        let found = [(5, 5), (5, 3604), (5, 3605), (3606, 3606)]
            .map(|(asked, now)| silence.update(asked, None, at(now)));
        assert_eq!(found, [false, false, true, false]);
    }
}
