//! `stats`: the kernel's counters.

use anyhow::Result;

use super::{context::Context, output::table, rates::Rates};
use crate::control::{Call, Stats};

pub fn run(context: &Context) -> Result<()> {
    context.output.report(&context.ask(&Call::Stats)?, describe)
}

/// Each second, a line for each counter, or one line of JSON.
pub fn watch(context: &Context) -> Result<()> {
    let mut rates = Rates::default();
    loop {
        let (stats, time) = (context.ask(&Call::Stats)?, jiff::Timestamp::now());
        rates.record(&stats);
        let packets = rates.packets.iter().map(|([source, action], [packets, bytes])| {
            format!(
                "{time:.0} source={source} action={action} packets={} bytes={} packets/s={} \
                 bytes/s={}",
                packets.total,
                bytes.total,
                packets.rate(),
                bytes.rate()
            )
        });
        let requests = rates.requests.iter().map(|([crawler, verdict, action], requests)| {
            format!(
                "{time:.0} crawler={crawler} verdict={verdict} action={action} requests={} \
                 requests/s={}",
                requests.total,
                requests.rate()
            )
        });
        let rules = rates.rules.iter().map(|([rule, action], count)| {
            format!(
                "{time:.0} rule={rule} action={action} count={} count/s={}",
                count.total,
                count.rate()
            )
        });
        let lines = packets.chain(requests).chain(rules).reduce(|all, line| all + "\n" + &line);
        context.output.report(&stats, |_| lines.unwrap_or(format!("{time:.0} packets=0")))?;
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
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
    let violations = (stats.robots_violations.iter()).map(|count| {
        [count.crawler.clone(), count.requests.to_string(), count.in_grace.to_string()]
    });
    let rules = stats.rules.iter().filter(|count| count.count > 0);
    let rules =
        rules.map(|count| [count.rule.clone(), count.action.clone(), count.count.to_string()]);
    let row = |(name, requests): (&String, &u64)| [name.clone(), requests.to_string()];
    let tables = [
        table(["SOURCE", "ACTION", "PACKETS>", "BYTES>"], packets),
        table(["CRAWLER", "VERDICT", "ACTION", "REQUESTS>"], requests),
        table(["RULE", "ACTION", "COUNT>"], rules),
        table(["CRAWLER", "AGAINST ROBOTS.TXT>", "OF A NEW RULE>"], violations),
        table(["SIGNATURE", "REQUESTS>"], stats.signatures.results.iter().map(row)),
        table(["UNKNOWN AGENT", "REQUESTS>"], stats.signatures.unknown_agents.iter().map(row)),
    ];
    let with_rows = tables.into_iter().filter(|table| table.lines().count() > 1);
    with_rows
        .reduce(|all, table| all + "\n\n" + &table)
        .unwrap_or("Nothing has been counted yet.".into())
}
