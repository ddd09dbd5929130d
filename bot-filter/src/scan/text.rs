//! The report for a terminal.

use super::{
    findings, replay_words,
    report::Report,
    sections::{self, Section},
    words::shortened,
};
use crate::terminal::table::table_of;

/// The most characters in a cell under this heading.
fn max_width(heading: &str) -> usize {
    match heading {
        "WHY" | "EVIDENCE" => 160,
        "USER-AGENT" | "PATH" => 72,
        _ => 44,
    }
}

pub struct Layout {
    pub max_rows: usize,
    /// Whether each crawler's statuses, days and paths get tables of their own.
    pub shows_details: bool,
    /// The command to try next, and what it is for.
    pub next: String,
}

fn table(section: &Section, max_rows: usize) -> String {
    let rows = section.rows.iter().take(max_rows).map(|row| {
        let cells = row.iter().zip(&section.headings);
        cells.map(|(cell, heading)| shortened(&cell.text, max_width(heading))).collect()
    });
    let caption = section.caption(max_rows).map(|caption| format!(" ({caption})"));
    let table = table_of(&section.headings, rows).replace('\n', "\n  ");
    format!("{}{}\n  {table}", section.title, caption.unwrap_or_default())
}

pub fn describe(report: &Report, layout: &Layout) -> String {
    let warnings = report.warnings.iter().map(|warning| format!("Warning: {warning}"));
    let mut parts: Vec<String> = warnings.collect();
    let add = |parts: &mut Vec<String>, section: Section| {
        let max_rows = if section.extent.is_some() { layout.max_rows } else { usize::MAX };
        if !section.rows.is_empty() {
            parts.push(table(&section, max_rows));
        }
    };
    if let Some(replayed) = &report.replay {
        let halves = replay_words::sentences(replayed, report.total)
            .into_iter()
            .zip(replay_words::sections(replayed));
        for (title, (sentences, tables)) in replay_words::TITLES.into_iter().zip(halves) {
            parts.push(format!("{title}\n  - {}", sentences.join("\n  - ")));
            for section in tables {
                add(&mut parts, section);
            }
        }
        parts.extend([sections::overview(report), layout.next.clone()]);
        return parts.join("\n\n");
    }
    if !report.findings.is_empty() {
        parts.push(format!("Findings\n  - {}", report.findings.join("\n  - ")));
    }
    parts.push(sections::overview(report));
    if report.total.requests == 0 {
        return parts.join("\n\n");
    }
    add(&mut parts, sections::traffic(report));
    parts.extend(report.networks_missing.clone());
    for section in sections::heaviest(report) {
        add(&mut parts, section);
    }
    add(&mut parts, sections::crawlers(report));
    for row in sections::real_crawlers(report).into_iter().filter(|_| layout.shows_details) {
        for section in sections::crawler_details(report, row) {
            add(&mut parts, section);
        }
        parts.extend(sections::devices(row));
    }
    add(&mut parts, sections::unverified_claims(report));
    add(&mut parts, sections::impostors(report));
    if report.impostors_total > 0 {
        parts.push(report.note.into());
    }
    if let Some(swarm) = &report.swarm {
        let rule = swarm.rule.replace('\n', "\n  ");
        parts.push(format!("{}\n\n  {rule}", findings::about_the_rule(swarm)));
    }
    parts.push(layout.next.clone());
    parts.join("\n\n")
}
