//! A scan's findings as tables, for the terminal and the web page alike.

use indicatif::DecimalBytes;

use super::tally::Report;
use crate::cli::output::{or_dash, table_of};

pub struct Section {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

pub fn sections(report: &Report) -> Vec<Section> {
    let size = |bytes| if bytes == 0 { "-".into() } else { DecimalBytes(bytes).to_string() };
    let crawlers = report.crawlers.iter().map(|row| {
        let (requests, bytes) = (row.requests, row.bytes);
        let counts = [
            (requests.verified, bytes.verified),
            (requests.impostor, bytes.impostor),
            (requests.unknown, bytes.unknown),
        ];
        let counts =
            counts.into_iter().flat_map(|(requests, bytes)| [requests.to_string(), size(bytes)]);
        [row.crawler.clone(), row.category.to_string()].into_iter().chain(counts).collect()
    });
    let impostors = report.impostors.iter().map(|row| {
        let browser = if row.browser_traffic { "yes" } else { "no" };
        vec![
            row.address.to_string(),
            row.crawler.clone(),
            row.requests.to_string(),
            browser.into(),
            row.reason.clone(),
        ]
    });
    let turned_away = (report.turned_away.iter()).map(|row| {
        vec![
            row.crawler.clone(),
            or_dash(row.status),
            row.requests.to_string(),
            row.example.clone(),
        ]
    });
    let unknown = report
        .crawlers
        .iter()
        .filter_map(|row| Some(vec![row.crawler.clone(), row.unknown_because.clone()?]));
    let mut sections = vec![
        Section {
            title: "Requests by crawler",
            headings: &[
                "CRAWLER",
                "CATEGORY",
                "VERIFIED>",
                "BYTES>",
                "IMPOSTOR>",
                "BYTES>",
                "UNKNOWN>",
                "BYTES>",
            ],
            rows: crawlers.collect(),
        },
        Section {
            title: "Top impostors",
            headings: &["ADDRESS", "CLAIMS", "REQUESTS>", "ALSO A BROWSER", "EVIDENCE"],
            rows: impostors.collect(),
        },
        Section {
            title: "Real crawlers that got 403 or 5xx",
            headings: &["CRAWLER", "STATUS>", "REQUESTS>", "FOR EXAMPLE"],
            rows: turned_away.collect(),
        },
        Section {
            title: "Real crawlers that fetched what today's robots.txt disallows",
            headings: &["CRAWLER", "REQUESTS>", "FOR EXAMPLE"],
            rows: report
                .robots_violations
                .iter()
                .map(|row| vec![row.crawler.clone(), row.requests.to_string(), row.example.clone()])
                .collect(),
        },
        Section {
            title: "Why claims are unknown",
            headings: &["CRAWLER", "FOR EXAMPLE"],
            rows: unknown.collect(),
        },
    ];
    sections.retain(|section| !section.rows.is_empty());
    sections
}

pub fn totals(report: &Report) -> String {
    let verdicts: Vec<String> =
        report.verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    let advice = if report.skipped > 0 { " (--show-skipped prints them)" } else { "" };
    format!(
        "{} lines, {} unreadable{advice}. Verdicts: {}.",
        report.lines,
        report.skipped,
        verdicts.join(", ")
    )
}

pub fn describe(report: &Report) -> String {
    let mut parts: Vec<String> =
        report.warnings.iter().map(|warning| format!("Warning: {warning}")).collect();
    parts.push(totals(report));
    parts.extend(
        sections(report).into_iter().map(|section| {
            format!("{}\n{}", section.title, table_of(section.headings, section.rows))
        }),
    );
    parts.push(report.note.into());
    parts.join("\n\n")
}
