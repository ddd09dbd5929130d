//! A report's tables, for the terminal and the web page alike.

use std::{cmp::Reverse, collections::HashSet};

use super::{
    errors::{self, statuses_in_words},
    leaders::Leader,
    report::{Impostor, Report},
    tally::{AddressRow, CrawlerRow, Load, PathRow, Tables},
};
use crate::{
    policy::identity::verdict::Verdict,
    presentation::{
        Cell, Extent, Section,
        words::{VERDICTS, counted},
    },
    terminal::table::or_dash,
};

const LOAD_HEADINGS: [&str; 4] = ["REQUESTS>", "SHARE>", "BYTES>", "SHARE>"];

/// A table's row, with the load that ranks it.
type Row = (Load, Vec<Cell>);

/// The `max_rows` with the most requests, and then those with the most bytes that they lack. A row
/// may be given twice.
fn heaviest_of(
    title: impl Into<String>,
    headings: &[&'static str],
    rows: impl Iterator<Item = Row>,
    max_rows: usize,
) -> Section {
    let mut seen = HashSet::new();
    let is_new = |(_, cells): &Row| {
        seen.insert(cells.iter().map(|cell| cell.text.clone()).collect::<Vec<_>>())
    };
    let mut rows: Vec<Row> = rows.filter(is_new).collect();
    rows.sort_by_key(|(load, _)| Reverse(load.requests));
    let mut by_bytes: Vec<usize> = (0..rows.len()).collect();
    by_bytes.sort_by_key(|index| Reverse(rows[*index].0.bytes));
    let large: HashSet<usize> = by_bytes.into_iter().take(max_rows).collect();
    let chosen = rows.into_iter().enumerate();
    let chosen = chosen.filter(|(index, _)| *index < max_rows || large.contains(index));
    let section = Section::new(title, headings, chosen.map(|(_, (_, cells))| cells));
    Section { choice: Some("by requests and by bytes"), ..section }
}

fn load_cells(load: Load, all: Load) -> [Cell; 4] {
    [
        Cell::count(load.requests),
        Cell::share(load.requests, all.requests),
        Cell::size(load.bytes),
        Cell::share(load.bytes, all.bytes),
    ]
}

/// The kinds that the report has a row for.
pub fn kinds(report: &Report) -> impl Iterator<Item = (Verdict, &'static str, Load)> {
    let kinds =
        VERDICTS.into_iter().map(|(verdict, name)| (verdict, name, report.traffic[&verdict]));
    kinds.filter(|(verdict, _, load)| *verdict != Verdict::Exempt || load.requests > 0)
}

pub fn traffic(report: &Report) -> Section {
    let row = |(_, name, load): (_, &str, Load)| {
        [Cell::text(name)].into_iter().chain(load_cells(load, report.total)).collect()
    };
    let title = if report.filter.is_some() { "The selected traffic" } else { "All traffic" };
    Section::new(title, &[&["WHO"], &LOAD_HEADINGS[..]].concat(), kinds(report).map(row))
}

/// Those with the most requests, and those with the most bytes.
pub fn leaders(report: &Report) -> [Section; 2] {
    let row = |leader: &Leader, columns: std::ops::Range<usize>| {
        let cells = load_cells(leader.load, report.total);
        [&[Cell::text(leader.who.name())], &cells[columns]].concat()
    };
    let by_requests = report.leaders.by_requests.iter().map(|leader| row(leader, 0..2));
    let by_bytes = report.leaders.by_bytes.iter().map(|leader| row(leader, 2..4));
    [
        Section::new("The most requests", &["WHO", "REQUESTS>", "SHARE>"], by_requests),
        Section::new("The most bytes", &["WHO", "BYTES>", "SHARE>"], by_bytes),
    ]
}

/// Networks, countries, addresses, agents and paths.
pub fn heaviest(report: &Report, max_rows: usize) -> [Section; 5] {
    let both = [&report.heaviest, &report.by_bytes.tables];
    let section = |name, noun, keys: &[&'static str], rows_of: &dyn Fn(&Tables) -> Vec<Row>| {
        let with_load = |(load, keys): Row| {
            (load, load_cells(load, report.total).into_iter().chain(keys).collect())
        };
        let rows = both.into_iter().flat_map(rows_of).map(with_load);
        heaviest_of(format!("Heaviest {name}"), &[&LOAD_HEADINGS, keys].concat(), rows, max_rows)
            .of(report.tables[name], noun)
    };
    let one_key = |load: Load, key: &str| (load, vec![Cell::text(key)]);
    let has_networks =
        both.iter().flat_map(|tables| &tables.addresses).any(|row| row.network.is_some());
    let address = |row: &AddressRow| {
        let kind = row.known_as.map(|kind| format!(" ({})", kind.in_words()));
        let mut cells = vec![Cell::text(format!("{}{}", row.address, kind.unwrap_or_default()))];
        cells.extend(has_networks.then(|| Cell::text(or_dash(row.network.as_ref()))));
        (row.load, cells)
    };
    let address_keys: &[_] = if has_networks { &["ADDRESS", "NETWORK"] } else { &["ADDRESS"] };
    [
        section("networks", "network", &["NETWORK"], &|tables| {
            let rows = tables.networks.iter();
            rows.map(|row| one_key(row.load, &format!("AS{} {}", row.asn, row.name))).collect()
        }),
        section("countries", "country", &["COUNTRY"], &|tables| {
            tables.countries.iter().map(|row| one_key(row.load, row.country.as_str())).collect()
        }),
        section("addresses", "address", address_keys, &|tables| {
            tables.addresses.iter().map(address).collect()
        }),
        section("agents", "agent", &["USER-AGENT"], &|tables| {
            tables.agents.iter().map(|row| one_key(row.load, or_none(&row.agent))).collect()
        }),
        section("paths", "path", &["PATH"], &|tables| {
            tables.paths.iter().map(|row| one_key(row.load, &row.path)).collect()
        }),
    ]
}

pub fn or_none(agent: &str) -> &str {
    if agent.is_empty() { "(none)" } else { agent }
}

/// The crawlers that made a verified request, busiest first.
pub fn real_crawlers(report: &Report) -> Vec<&CrawlerRow> {
    let mut rows: Vec<_> = report.crawlers.iter().filter(|row| row.requests.verified > 0).collect();
    rows.sort_by_key(|row| Reverse(row.requests.verified));
    rows
}

/// The id of a crawler's days and paths in the page.
pub fn id_of(crawler: &str) -> String {
    format!("crawler-{crawler}")
}

pub fn crawlers(report: &Report, max_rows: usize) -> Section {
    let row = |row: &CrawlerRow| {
        let load = Load { requests: row.requests.verified, bytes: row.bytes.verified };
        let link = (row.errors.requests > 0).then(|| errors::id_of(&row.crawler));
        let cells = vec![
            Cell::text(&row.crawler).linked_to(id_of(&row.crawler)),
            Cell::count(load.requests),
            Cell::size(load.bytes),
            Cell::count(row.days.len() as u64),
            Cell { link, ..Cell::count(row.errors.requests) },
            Cell::text(statuses_in_words(&row.statuses)),
            Cell::text(or_dash(row.paths.first().map(|path| &path.path))),
        ];
        (load, cells)
    };
    let real = real_crawlers(report);
    let headings = ["CRAWLER", "REQUESTS>", "BYTES>", "DAYS>", "ERRORS>", "STATUSES", "TOP PATH"];
    heaviest_of("Real crawlers", &headings, real.iter().copied().map(row), max_rows)
        .of(Extent::exactly(real.len()), "crawler")
}

/// One crawler's verified requests by status, by day and by path.
pub fn crawler_details(report: &Report, row: &CrawlerRow, max_rows: usize) -> [Section; 3] {
    let with_share = |key: String, requests| {
        vec![Cell::text(key), Cell::count(requests), Cell::share(requests, row.requests.verified)]
    };
    let statuses =
        row.statuses.iter().map(|(status, count)| with_share(status.to_string(), *count));
    let days = row.days.iter().rev().map(|(day, count)| with_share(day.to_string(), *count));
    let paths = row.paths.iter().chain(&row.paths_by_bytes).map(|PathRow { path, load }| {
        (*load, vec![Cell::count(load.requests), Cell::size(load.bytes), Cell::text(path)])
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
        heaviest_of(title("path"), &["REQUESTS>", "BYTES>", "PATH"], paths, max_rows)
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

pub fn unverified_claims(report: &Report, max_rows: usize) -> Section {
    let claimed = || report.crawlers.iter().filter(|row| row.requests.unknown > 0);
    let rows = claimed().map(|row| {
        let load = Load { requests: row.requests.unknown, bytes: row.bytes.unknown };
        let cells = vec![
            Cell::text(&row.crawler),
            Cell::count(load.requests),
            Cell::size(load.bytes),
            Cell::text(or_dash(row.unknown_because.as_ref())),
        ];
        (load, cells)
    });
    let headings = ["CRAWLER", "REQUESTS>", "BYTES>", "WHY"];
    heaviest_of("Claims that cannot be verified", &headings, rows, max_rows)
        .of(Extent::exactly(claimed().count()), "crawler")
}

pub fn impostors(report: &Report, max_rows: usize) -> Section {
    let row = |row: &Impostor| {
        let cells = vec![
            Cell::text(row.address.to_string()),
            Cell::text(&row.crawler),
            Cell::count(row.load.requests),
            Cell::size(row.load.bytes),
            Cell::text(if row.browser_traffic { "yes" } else { "no" }),
            Cell::text(or_dash(row.network.as_ref())),
            Cell::text(&row.reason),
        ];
        (row.load, cells)
    };
    let rows = report.impostors.iter().chain(&report.by_bytes.impostors).map(row);
    let headings =
        ["ADDRESS", "CLAIMS", "REQUESTS>", "BYTES>", "ALSO A BROWSER", "NETWORK", "EVIDENCE"];
    heaviest_of("Impostors", &headings, rows, max_rows).of(report.tables["impostors"], "address")
}
