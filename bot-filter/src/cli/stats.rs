//! `stats`: the kernel's counters.

use anyhow::Result;

use super::{Context, output::table};
use crate::daemon::api::{Request, Stats};

pub fn run(context: &Context) -> Result<()> {
    context.output.report(&context.ask(&Request::Stats)?, describe)
}

fn describe(stats: &Stats) -> String {
    let packets = stats.counters.iter().map(|count| {
        [
            count.source.clone(),
            count.action.clone(),
            count.packets.to_string(),
            count.bytes.to_string(),
        ]
    });
    let requests = stats.requests.iter().map(|count| {
        let crawler = if count.crawler.is_empty() { "-" } else { &count.crawler };
        [
            crawler.into(),
            count.verdict.to_string(),
            count.action.clone(),
            count.requests.to_string(),
        ]
    });
    let packets = table(["SOURCE", "ACTION", "PACKETS>", "BYTES>"], packets);
    let requests = table(["CRAWLER", "VERDICT", "ACTION", "REQUESTS>"], requests);
    match (stats.counters.is_empty(), stats.requests.is_empty()) {
        (true, true) => "Nothing has been counted yet.".into(),
        (false, true) => packets,
        (true, false) => requests,
        (false, false) => format!("{packets}\n\n{requests}"),
    }
}
