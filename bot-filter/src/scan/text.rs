//! The report for a terminal.

use super::{findings, replay_words, report::Report, sections};
use crate::presentation::{Section, text};

pub struct Layout {
    pub max_rows: usize,
    /// Whether each crawler's statuses, days and paths get tables of their own.
    pub shows_details: bool,
    /// The command to try next, and what it is for.
    pub next: String,
}

pub fn describe(report: &Report, layout: &Layout) -> String {
    let warnings = report.warnings.iter().map(|warning| format!("Warning: {warning}"));
    let mut parts: Vec<String> = warnings.collect();
    let add = |parts: &mut Vec<String>, section: Section| {
        parts.extend(text::table(&section, layout.max_rows));
    };
    if let Some(replayed) = &report.replay {
        let halves = replay_words::sentences(replayed, report.total)
            .into_iter()
            .zip(replay_words::sections(replayed));
        for (title, (sentences, tables)) in replay_words::TITLES.into_iter().zip(halves) {
            parts.extend(text::sentences(title, &sentences));
            for section in tables {
                add(&mut parts, section);
            }
        }
        parts.extend([sections::overview(report), layout.next.clone()]);
        return parts.join("\n\n");
    }
    parts.extend(text::sentences("Findings", &report.findings));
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
