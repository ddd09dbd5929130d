//! Counts packets, and logs a sample of the refused ones.
#![expect(unsafe_code, reason = "aya hands out mutable map values as pointers")]

use aya_log_ebpf::{
    info,
    macro_support::{Level, level_enabled},
};
use bot_filter_common::counters::{Action, Source};

use crate::{
    family::Family,
    maps::{COUNTERS, NEXT_LOG, now_ns},
};

const LOG_INTERVAL_NS: u64 = 100_000_000;

#[inline(always)]
pub fn count(source: Source, action: Action, bytes: u64) {
    count_in(source.slot(action), bytes);
}

#[inline(always)]
pub fn count_in(slot: u32, bytes: u64) {
    if let Some(counter) = COUNTERS.get_ptr_mut(slot) {
        // SAFETY: the value is this CPU's own.
        let counter = unsafe { &mut *counter };
        counter.packets += 1;
        counter.bytes += bytes;
    }
}

#[inline(always)]
pub fn log_sample(source: Source, address: impl Family) {
    if level_enabled(Level::Info) {
        log_if_due(source.0, &address.mapped().octets());
    }
}

#[inline(never)]
fn log_if_due(source: u8, address: &[u8; 16]) {
    let Some(due) = NEXT_LOG.get_ptr_mut(0) else {
        return;
    };
    // SAFETY: the value is this CPU's own.
    let due = unsafe { &mut *due };
    let now = now_ns();
    if now >= *due {
        *due = now + LOG_INTERVAL_NS;
        info!((), "{} {:i}", source, *address);
    }
}
