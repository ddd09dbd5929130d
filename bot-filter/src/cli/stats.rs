//! `stats`: the kernel's counters.

use anyhow::Result;

use super::{Context, output::table};
use crate::daemon::api::{Request, Stats};

pub fn run(context: &Context) -> Result<()> {
    context.output.report(&context.ask(&Request::Stats)?, describe)
}

fn describe(stats: &Stats) -> String {
    if stats.counters.is_empty() {
        return "No packet has reached a guarded port yet.".into();
    }
    let rows = stats.counters.iter().map(|count| {
        [
            count.source.clone(),
            count.action.clone(),
            count.packets.to_string(),
            count.bytes.to_string(),
        ]
    });
    table(["SOURCE", "ACTION", "PACKETS>", "BYTES>"], rows)
}
