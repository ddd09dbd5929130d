//! Turns the kernel's sampled drop events into lines of the daemon's log.

use bot_filter_common::counters::Source;

use super::counters::Sources;
use crate::policy::{address::address, packets::PacketPolicy};

pub struct DropLog {
    sources: Sources,
    action: &'static str,
}

impl DropLog {
    pub fn new(sources: &Sources, policy: &PacketPolicy) -> Self {
        Self {
            sources: sources.clone(),
            action: if policy.dry_run { "would-drop" } else { "drop" },
        }
    }
}

impl log::Log for DropLog {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let event = record.args().to_string();
        if let Some((row, sender)) = event.split_once(' ')
            && let (Ok(row), Some(address)) = (row.parse(), address(sender))
        {
            tracing::info!(action = self.action, source = &self.sources[Source(row)], %address, "packet");
        }
    }

    fn flush(&self) {}
}
