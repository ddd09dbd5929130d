//! The clock on which all passes earn their turns. It counts in turns, and can run slow.

use std::{collections::VecDeque, time::Duration};

/// The most turns that a pass can save.
pub const MAX_SAVED: f64 = 30.0;
/// The clock is marked each time that it has gone this far, so no pass gains more by rounding.
const STEP: f64 = 0.125;

#[derive(Clone, Copy)]
struct Mark {
    /// In seconds.
    uptime: f64,
    reading: f64,
}

pub struct Clock {
    latest: Mark,
    /// Enough of the past to tell what any pass has earned. It is never empty, and the oldest comes first.
    marks: VecDeque<Mark>,
}

impl Clock {
    pub fn new(uptime: Duration) -> Self {
        let latest = Mark { uptime: uptime.as_secs_f64(), reading: 0.0 };
        Self { latest, marks: [latest].into() }
    }

    /// `speed` is in turns a second.
    pub fn advance(&mut self, speed: f64, uptime: Duration) {
        let seconds = (uptime.as_secs_f64() - self.latest.uptime).max(0.0);
        self.latest.uptime += seconds;
        self.latest.reading += seconds * speed;
        if self.marks.back().is_none_or(|last| self.latest.reading - last.reading >= STEP) {
            self.marks.push_back(self.latest);
        }
        while self.marks.get(1).is_some_and(|next| next.reading < self.reading() - MAX_SAVED) {
            self.marks.pop_front();
        }
    }

    pub fn reading(&self) -> f64 {
        self.latest.reading
    }

    /// What it read that long ago. Before its first mark, it is taken to have run at full speed, so
    /// after a restart a pass has what its age gives it.
    pub fn reading_before(&self, age: Duration) -> f64 {
        let uptime = self.latest.uptime - age.as_secs_f64();
        let index = self.marks.partition_point(|mark| mark.uptime <= uptime);
        let after = self.marks.get(index).unwrap_or(&self.latest);
        let Some(before) = index.checked_sub(1).map(|index| self.marks[index]) else {
            return after.reading - (after.uptime - uptime);
        };
        if after.uptime <= before.uptime {
            return after.reading;
        }
        let progress = (uptime - before.uptime) / (after.uptime - before.uptime);
        before.reading + progress * (after.reading - before.reading)
    }
}
