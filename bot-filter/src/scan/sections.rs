//! A report's tables, for the terminal and the web page alike.

use std::cmp::Reverse;

use super::{
    report::Report,
    tally::{CrawlerRow, Load},
};
use crate::{
    control::NetworkReport,
    policy::identity::verdict::Verdict,
    presentation::{
        Cell, Extent, Section,
        words::{VERDICTS, count, counted, size},
    },
    terminal::table::or_dash,
};

/// The first line of a report.
pub fn overview(report: &Report) -> String {
    let mut formats: Vec<&str> = report.formats.values().flatten().map(|name| &**name).collect();
    formats.sort_unstable();
    formats.dedup();
    let mut text = counted(report.total.requests, "request");
    if report.total.bytes > 0 {
        text = format!("{text} and {}", size(report.total.bytes));
    }
    if let (Some(first), Some(last)) = (report.first, report.last) {
        let [first, last] = [first, last].map(|time| time.strftime("%Y-%m-%d %H:%M"));
        text = format!("{text}, from {first} to {last} UTC");
    }
    let format =
        if formats.is_empty() { String::new() } else { format!(" ({})", formats.join(", ")) };
    let advice = if report.skipped > 0 { " (--show-skipped prints them)" } else { "" };
    let (lines, skipped) = (counted(report.lines, "line"), count(report.skipped));
    format!("{text}. Read {lines}{format}, {skipped} unreadable{advice}.")
}

/// The kinds that the report has a row for.
pub fn kinds(report: &Report) -> impl Iterator<Item = (Verdict, &'static str, Load)> {
    let kinds =
        VERDICTS.into_iter().map(|(verdict, name)| (verdict, name, report.traffic[&verdict]));
    kinds.filter(|(verdict, _, load)| *verdict != Verdict::Exempt || load.requests > 0)
}

pub fn traffic(report: &Report) -> Section {
    let row = |(_, name, load): (_, &str, Load)| {
        vec![
            Cell::text(name),
            Cell::count(load.requests),
            Cell::share(load.requests, report.total.requests),
            Cell::size(load.bytes),
            Cell::share(load.bytes, report.total.bytes),
        ]
    };
    let headings = ["WHO", "REQUESTS>", "SHARE>", "BYTES>", "SHARE>"];
    Section::new("All traffic", &headings, kinds(report).map(row))
}

fn network_cell(network: Option<&NetworkReport>) -> Cell {
    Cell::text(or_dash(network))
}

/// Networks, countries, addresses, agents and paths.
pub fn heaviest(report: &Report) -> [Section; 5] {
    let tables = &report.heaviest;
    let row = |load: Load, keys: Vec<Cell>| {
        let share = Cell::share(load.requests, report.total.requests);
        let loads = [Cell::count(load.requests), share, Cell::size(load.bytes)];
        loads.into_iter().chain(keys).collect::<Vec<Cell>>()
    };
    let section = |name, noun, keys: &[&'static str], rows: Vec<Vec<Cell>>| {
        let headings = [&["REQUESTS>", "SHARE>", "BYTES>"], keys].concat();
        Section::new(format!("Heaviest {name}"), &headings, rows).of(report.tables[name], noun)
    };
    let networks = tables.networks.iter().map(|each| {
        row(each.load, vec![Cell::text(format!("AS{}", each.asn)), Cell::text(&each.name)])
    });
    let countries =
        tables.countries.iter().map(|each| row(each.load, vec![Cell::text(each.country.as_str())]));
    let has_networks = tables.addresses.iter().any(|each| each.network.is_some());
    let addresses = tables.addresses.iter().map(|each| {
        let network = has_networks.then(|| network_cell(each.network.as_ref()));
        row(each.load, [Cell::text(each.address.to_string())].into_iter().chain(network).collect())
    });
    let address_keys: &[_] = if has_networks { &["ADDRESS", "NETWORK"] } else { &["ADDRESS"] };
    let agents = tables.agents.iter().map(|each| {
        row(each.load, vec![Cell::text(if each.agent.is_empty() { "(none)" } else { &each.agent })])
    });
    let paths = tables.paths.iter().map(|each| row(each.load, vec![Cell::text(&each.path)]));
    [
        section("networks", "network", &["NETWORK", "NAME"], networks.collect()),
        section("countries", "country", &["COUNTRY"], countries.collect()),
        section("addresses", "address", address_keys, addresses.collect()),
        section("agents", "agent", &["USER-AGENT"], agents.collect()),
        section("paths", "path", &["PATH"], paths.collect()),
    ]
}

/// The crawlers that made a verified request, busiest first.
pub fn real_crawlers(report: &Report) -> Vec<&CrawlerRow> {
    let mut rows: Vec<_> = report.crawlers.iter().filter(|row| row.requests.verified > 0).collect();
    rows.sort_by_key(|row| Reverse(row.requests.verified));
    rows
}

pub fn statuses_in_words(row: &CrawlerRow, max_statuses: usize) -> String {
    let mut statuses: Vec<_> = row.statuses.iter().collect();
    statuses.sort_by_key(|(_, requests)| Reverse(**requests));
    let words =
        statuses.iter().map(|(status, requests)| format!("{status}: {}", count(**requests)));
    let more = (statuses.len() > max_statuses).then(|| "…".to_owned());
    words.take(max_statuses).chain(more).collect::<Vec<_>>().join(", ")
}

pub fn crawlers(report: &Report) -> Section {
    let row = |row: &CrawlerRow| {
        vec![
            Cell::text(&row.crawler),
            Cell::count(row.requests.verified),
            Cell::size(row.bytes.verified),
            Cell::count(row.days.len() as u64),
            Cell::text(statuses_in_words(row, 4)),
            Cell::text(or_dash(row.paths.first().map(|path| &path.path))),
        ]
    };
    let real = real_crawlers(report);
    let headings = ["CRAWLER", "REQUESTS>", "BYTES>", "DAYS>", "STATUSES", "TOP PATH"];
    Section::new("Real crawlers", &headings, real.iter().copied().map(row))
        .of(Extent::exactly(real.len()), "crawler")
}

/// One crawler's verified requests by status, by day and by path.
pub fn crawler_details(report: &Report, row: &CrawlerRow) -> [Section; 3] {
    let with_share = |key: String, requests| {
        vec![Cell::text(key), Cell::count(requests), Cell::share(requests, row.requests.verified)]
    };
    let statuses =
        row.statuses.iter().map(|(status, count)| with_share(status.to_string(), *count));
    let days = row.days.iter().rev().map(|(day, count)| with_share(day.to_string(), *count));
    let paths = row.paths.iter().map(|each| {
        vec![Cell::count(each.load.requests), Cell::size(each.load.bytes), Cell::text(&each.path)]
    });
    let path_extent = Extent {
        total: row.paths_total,
        total_is_estimate: false,
        ..report.tables["crawler_paths"]
    };
    let title = |by| format!("{} by {by}", row.crawler);
    [
        Section::new(title("status"), &["STATUS", "REQUESTS>", "SHARE>"], statuses),
        Section::new(title("day"), &["DAY", "REQUESTS>", "SHARE>"], days)
            .of(Extent::exactly(row.days.len()), "day"),
        Section::new(title("path"), &["REQUESTS>", "BYTES>", "PATH"], paths)
            .of(path_extent, "path"),
    ]
}

pub fn devices(row: &CrawlerRow) -> Option<String> {
    let devices = row.devices?;
    Some(format!(
        "{} came as a smartphone {}, and as a desktop {}.",
        row.crawler,
        counted(devices.smartphone, "time"),
        counted(devices.desktop, "time")
    ))
}

pub fn unverified_claims(report: &Report) -> Section {
    let mut rows: Vec<_> = report.crawlers.iter().filter(|row| row.requests.unknown > 0).collect();
    rows.sort_by_key(|row| Reverse(row.requests.unknown));
    let cells = rows.iter().map(|row| {
        vec![
            Cell::text(&row.crawler),
            Cell::count(row.requests.unknown),
            Cell::size(row.bytes.unknown),
            Cell::text(or_dash(row.unknown_because.as_ref())),
        ]
    });
    Section::new(
        "Claims that cannot be verified",
        &["CRAWLER", "REQUESTS>", "BYTES>", "WHY"],
        cells,
    )
    .of(Extent::exactly(rows.len()), "crawler")
}

pub fn impostors(report: &Report) -> Section {
    let rows = report.impostors.iter().map(|row| {
        vec![
            Cell::text(row.address.to_string()),
            Cell::text(&row.crawler),
            Cell::count(row.load.requests),
            Cell::text(if row.browser_traffic { "yes" } else { "no" }),
            network_cell(row.network.as_ref()),
            Cell::text(&row.reason),
        ]
    });
    let headings = ["ADDRESS", "CLAIMS", "REQUESTS>", "ALSO A BROWSER", "NETWORK", "EVIDENCE"];
    Section::new("Impostors", &headings, rows).of(report.tables["impostors"], "address")
}
