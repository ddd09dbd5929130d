//! The errors that real crawlers got: which matter most, and their tables by day and by path.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    report::Report,
    tally::{CrawlerRow, Incident, turns_away},
};
use crate::presentation::{Cell, Extent, Section, words::count};

/// The id of a crawler's errors in the page.
pub fn id_of(crawler: &str) -> String {
    format!("errors-{crawler}")
}

/// Each 403, 429 or 5xx that the site did not mean. Googlebot's come first, and then the commonest.
pub fn unintended(report: &Report) -> Vec<&Incident> {
    let incidents = report.turned_away.iter().chain(&report.limited);
    let mut incidents: Vec<&Incident> = incidents.filter(|incident| !incident.intended).collect();
    incidents.sort_by_key(|incident| (incident.crawler != "googlebot", Reverse(incident.requests)));
    incidents
}

/// The crawlers that got errors. Googlebot comes first, and then those that the findings name.
pub fn crawlers(report: &Report) -> Vec<&CrawlerRow> {
    let unintended = unintended(report);
    let mut rows: Vec<_> = report.crawlers.iter().filter(|row| row.errors.requests > 0).collect();
    rows.sort_by_key(|row| {
        let rank = unintended.iter().position(|incident| incident.crawler == row.crawler);
        (row.crawler != "googlebot", rank.unwrap_or(usize::MAX), Reverse(row.errors.requests))
    });
    rows
}

/// As in "200 (1,500), 503 (4)", with the commonest first.
pub fn statuses_in_words<'a>(statuses: impl IntoIterator<Item = (&'a u16, &'a u64)>) -> String {
    let mut statuses: Vec<_> = statuses.into_iter().collect();
    statuses.sort_by_key(|(_, requests)| Reverse(**requests));
    let words =
        statuses.iter().map(|(status, requests)| format!("{status} ({})", count(**requests)));
    words.collect::<Vec<_>>().join(", ")
}

/// The requests that got one of the chosen statuses.
pub fn sum_of(statuses: &BTreeMap<u16, u64>, is_chosen: impl Fn(u16) -> bool) -> u64 {
    statuses.iter().filter(|(status, _)| is_chosen(**status)).map(|(_, requests)| requests).sum()
}

/// The worst days come first: those with the most 403, 429 and 5xx.
pub fn by_day(row: &CrawlerRow) -> Section {
    let all = |statuses| sum_of(statuses, |_| true);
    let mut days: Vec<_> = row.errors.days.iter().collect();
    days.sort_by_key(|(day, statuses)| {
        Reverse((sum_of(statuses, turns_away), all(statuses), *day))
    });
    let cells = days.into_iter().map(|(day, statuses)| {
        vec![
            Cell::text(day.to_string()),
            Cell::count(all(statuses)),
            Cell::share(all(statuses), row.days[day]),
            Cell::text(statuses_in_words(statuses)),
        ]
    });
    let title = format!("{}'s errors by day", row.crawler);
    Section::new(title, &["DAY", "ERRORS>", "SHARE>", "STATUSES"], cells)
        .of(Extent::exactly(row.errors.days.len()), "day")
}

pub fn by_path(report: &Report, row: &CrawlerRow) -> Section {
    let cells = row.errors.paths.iter().map(|each| {
        let status =
            Cell { number: Some(each.status.into()), ..Cell::text(each.status.to_string()) };
        vec![Cell::count(each.requests), status, Cell::text(&each.path)]
    });
    let extent = Extent { total: row.errors.paths_total, ..report.tables["error_paths"] };
    let title = format!("{}'s errors by path", row.crawler);
    Section::new(title, &["ERRORS>", "STATUS>", "PATH"], cells).of(extent, "path")
}
