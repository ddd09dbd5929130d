//! The report's tables, for the terminal and the web page alike.

use std::cmp::Reverse;

use super::{
    rows::{BanRow, ClientRow, CrawlerRow, Report, RuleRow, Traffic},
    sentences::{in_words, minute},
};
use crate::{
    history::OTHER_HOSTS,
    policy::address::shown,
    presentation::{Cell, Extent, Section, words::VERDICTS},
    terminal::table::or_dash,
};

/// Leaves out the columns that are empty in every row, apart from the first.
fn compact(
    title: &str,
    headings: &[&'static str],
    rows: impl Iterator<Item = Vec<Cell>>,
) -> Section {
    let rows: Vec<Vec<Cell>> = rows.collect();
    let has_a_value = |cell: &Cell| cell.number != Some(0) && cell.text != "-";
    let kept: Vec<usize> = (0..headings.len())
        .filter(|column| *column == 0 || rows.iter().any(|row| has_a_value(&row[*column])))
        .collect();
    let headings: Vec<&str> = kept.iter().map(|column| headings[*column]).collect();
    let narrowed = |row: &Vec<Cell>| kept.iter().map(|column| row[*column].clone()).collect();
    Section::new(title, &headings, rows.iter().map(narrowed))
}

fn with_dry_run(what: String, dry_run: bool) -> Cell {
    Cell::text(if dry_run { what + " (dry run)" } else { what })
}

fn crawlers(title: &str, rows: &[CrawlerRow]) -> Section {
    let cells = rows.iter().map(|row| {
        let what = with_dry_run(in_words(row.stopped), row.dry_run);
        vec![Cell::text(&row.crawler), what, Cell::text(row.cause.short_name(&row.rule))]
    });
    compact(title, &["CRAWLER", "REQUESTS", "BY"], cells).of(Extent::exactly(rows.len()), "case")
}

fn clients(title: &str, rows: &[ClientRow], total: u64) -> Section {
    let cells = rows.iter().map(|row| {
        let what = [in_words(row.stopped), if row.banned { "banned" } else { "" }.into()];
        let what: Vec<String> = what.into_iter().filter(|part| !part.is_empty()).collect();
        let mut causes = vec![row.cause.short_name(&row.rule)];
        causes.extend_from_slice(&row.also_by);
        vec![
            Cell::text(row.address.to_string()),
            with_dry_run(what.join(", "), row.dry_run),
            Cell::text(causes.join(", ")),
            Cell::text(&row.example),
            Cell::text(or_dash(row.looks_like)),
            Cell::text(or_dash(row.network.as_ref())),
            Cell::text(&row.user_agent),
        ]
    });
    let headings = ["ADDRESS", "REQUESTS", "BY", "PATH", "LOOKS LIKE", "NETWORK", "USER-AGENT"];
    compact(title, &headings, cells).of(Extent { total, ..Extent::exactly(0) }, "client")
}

pub fn harm(report: &Report) -> [Section; 4] {
    let (totals, hit) = (&report.totals, &report.clients);
    [
        crawlers("Verified crawlers that were hit", &totals.crawlers),
        crawlers("Unverified crawlers that were hit", &totals.unverified_crawlers),
        clients("Hit clients that look like people", &hit.people, hit.people_hit),
        clients("Hit clients that look useful", &hit.useful_clients, hit.useful_clients_hit),
    ]
}

/// A dry run's bans come first, since they wait for a decision.
pub fn bans(report: &Report, most: usize) -> [Section; 2] {
    [("Who would have been banned", true), ("Who was banned", false)].map(|(title, dry_run)| {
        let rows: Vec<&BanRow> =
            report.clients.bans.iter().filter(|row| row.dry_run == dry_run).collect();
        let cells = rows.iter().take(most).map(|row| {
            vec![
                Cell::text(shown(row.prefix)),
                Cell::text(&row.rule),
                Cell::count(row.times),
                Cell::text(minute(row.at)),
                Cell::text(or_dash(row.example.as_ref())),
                Cell::text(or_dash(row.looks_like)),
                Cell::text(or_dash(row.network.as_ref())),
                Cell::text(or_dash(row.user_agent.as_ref())),
            ]
        });
        let headings =
            ["ADDRESS", "BY", "TIMES>", "LATEST", "PATH", "LOOKS LIKE", "NETWORK", "USER-AGENT"];
        compact(title, &headings, cells).of(Extent::exactly(rows.len()), "client")
    })
}

/// The busiest comes first, and one that has done nothing is left out.
pub fn causes(report: &Report) -> Section {
    let work = |row: &RuleRow| (row.counts.stopped.total(), row.counts.bans, row.solved);
    let rows = report.totals.rules.iter().chain(&report.totals.other_causes);
    let mut rows: Vec<&RuleRow> = rows.filter(|row| work(row) != (0, 0, 0)).collect();
    rows.sort_by_key(|row| Reverse(work(row)));
    let cells = rows.into_iter().map(|RuleRow { cause, counts, solved, dry_run }| {
        let stopped = counts.stopped;
        let mut cells = vec![with_dry_run(cause.short_name(&counts.rule), *dry_run)];
        let requests = [stopped.total(), stopped.refuse, stopped.limit, stopped.drop];
        let challenges = [stopped.challenge, *solved, stopped.wait];
        let rest = [counts.bans, counts.people];
        cells.extend(requests.into_iter().chain(challenges).chain(rest).map(Cell::count));
        // What a real stop sends is only its own short answer, which says nothing of a saving.
        cells.push(Cell::size(if *dry_run { counts.bytes } else { 0 }));
        cells
    });
    let headings = [
        "RULE",
        "STOPPED>",
        "REFUSED>",
        "LIMITED>",
        "BLOCKED>",
        "CHALLENGED>",
        "SOLVED>",
        "WAITS>",
        "BANS>",
        "PEOPLE>",
        "BYTES>",
    ];
    compact("By rule, list or policy", &headings, cells)
}

pub fn most_stopped(report: &Report) -> Section {
    let clients_hit = &report.clients;
    let has_been_stopped = clients_hit.clients.iter().any(|row| row.stopped.total() > 0);
    let rows = if has_been_stopped { &clients_hit.clients[..] } else { &[] };
    clients("Most stopped", rows, clients_hit.clients_hit)
}

fn traffic<'a>(
    title: &str,
    key: &'static str,
    rows: impl Iterator<Item = (&'a str, Traffic)>,
) -> Section {
    let cells = rows.map(|(name, Traffic { requests, bytes, stopped, would_stop })| {
        let counts = [requests, stopped, would_stop].map(Cell::count);
        [Cell::text(name)].into_iter().chain(counts).chain([Cell::size(bytes)]).collect()
    });
    compact(title, &[key, "REQUESTS>", "STOPPED>", "WOULD STOP>", "BYTES>"], cells)
}

pub fn verdicts(report: &Report) -> Section {
    let verdicts = &report.totals.verdicts;
    let rows = VERDICTS.iter().filter_map(|(verdict, name)| Some((*name, *verdicts.get(verdict)?)));
    traffic("Who asked", "WHO", rows)
}

pub fn hosts(report: &Report, most: usize) -> Section {
    let hosts = &report.totals.hosts;
    let rows = hosts.iter().take(most).map(|row| match &*row.host {
        "" => ("(host not logged)", row.traffic),
        OTHER_HOSTS => ("(others)", row.traffic),
        host => (host, row.traffic),
    });
    let names_any = hosts.iter().any(|row| !row.host.is_empty());
    traffic("By host", "HOST", rows.filter(|_| names_any)).of(Extent::exactly(hosts.len()), "host")
}

pub fn crawlers_served(report: &Report, most: usize) -> Section {
    let mut rows: Vec<_> = report.totals.crawlers_served.iter().collect();
    rows.sort_by_key(|(_, requests)| Reverse(**requests));
    let cells = (rows.iter().take(most))
        .map(|(crawler, requests)| vec![Cell::text(*crawler), Cell::count(**requests)]);
    compact("Verified crawlers that it let through", &["CRAWLER", "REQUESTS>"], cells)
        .of(Extent::exactly(rows.len()), "crawler")
}

/// Those that were dropped come first.
pub fn packets(report: &Report, most: usize) -> Section {
    let mut rows: Vec<_> = report.totals.packets.iter().collect();
    rows.sort_by_key(|row| Reverse((row.action.ends_with("drop"), row.packets)));
    let cells = rows.iter().take(most).map(|row| {
        let names = [&row.source, &row.action].map(Cell::text);
        names.into_iter().chain([Cell::count(row.packets), Cell::size(row.bytes)]).collect()
    });
    compact("Packets", &["SOURCE", "ACTION", "PACKETS>", "BYTES>"], cells)
        .of(Extent::exactly(rows.len()), "row")
}
