//! Reads the clocks.

use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};

use crate::policy::time::Now;

pub fn now() -> Now {
    let uptime = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
    Now { wall: Timestamp::now(), uptime: uptime.expect("Linux always has a monotonic clock") }
}

/// The processor time that this thread has used. Unlike the clocks, it does not count waiting.
pub fn thread_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}
