//! Reads the two clocks.

use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};

use crate::policy::time::Now;

pub fn now() -> Now {
    let uptime = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
    Now { wall: Timestamp::now(), uptime: uptime.expect("Linux always has a monotonic clock") }
}
