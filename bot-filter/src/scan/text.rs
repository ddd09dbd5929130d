//! The report for a terminal.

use super::{errors, findings, overview, replay_words, report::Report, sections};
use crate::presentation::{Section, text};

pub struct Layout {
    pub max_rows: usize,
    /// Whether each crawler's errors, statuses, days and paths get tables of their own.
    pub shows_details: bool,
    /// The last lines, which a terminal still shows when the first have scrolled away.
    pub next: String,
}

pub fn describe(report: &Report, layout: &Layout) -> String {
    let warnings = report.warnings.iter().map(|warning| format!("Warning: {warning}"));
    let mut parts: Vec<String> = warnings.collect();
    let overview = overview::of(report).join("\n");
    if let Some(replayed) = report.replay.as_ref().filter(|_| report.total.requests > 0) {
        let halves = replay_words::sentences(replayed, report.total)
            .into_iter()
            .zip(replay_words::sections(replayed));
        for (title, (sentences, tables)) in replay_words::TITLES.into_iter().zip(halves) {
            parts.extend(text::sentences(title, &sentences));
            parts.extend(tables.iter().filter_map(|section| text::table(section, layout.max_rows)));
        }
        parts.extend([overview, layout.next.clone()]);
        return parts.join("\n\n");
    }
    parts.extend(text::sentences("Findings", &report.findings));
    parts.extend(text::steps("What to do next", &report.next_steps));
    parts.push(overview);
    if report.total.requests > 0 {
        parts.extend(tables(report, layout));
        parts.push(layout.next.clone());
    }
    parts.join("\n\n")
}

fn tables(report: &Report, &Layout { max_rows, shows_details, .. }: &Layout) -> Vec<String> {
    let table = |section: Section| text::table(&section, max_rows);
    let mut parts = vec![table(sections::traffic(report)), report.networks_missing.clone()];
    parts.extend(sections::heaviest(report, max_rows).map(table));
    parts.push(table(sections::crawlers(report, max_rows)));
    for row in sections::real_crawlers(report).into_iter().filter(|_| shows_details) {
        parts.extend([errors::by_day(row), errors::by_path(report, row)].map(table));
        parts.extend(sections::crawler_details(report, row, max_rows).map(table));
        parts.push(sections::devices(row));
    }
    parts.push(table(sections::unverified_claims(report, max_rows)));
    parts.push(table(sections::impostors(report, max_rows)));
    parts.push((report.impostors_total > 0).then(|| report.note.into()));
    parts.push(report.swarm.as_ref().map(|swarm| {
        format!("{}\n\n  {}", findings::about_the_rule(swarm), swarm.rule.replace('\n', "\n  "))
    }));
    parts.into_iter().flatten().collect()
}
