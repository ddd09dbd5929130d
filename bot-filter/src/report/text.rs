//! The report for a terminal.

use super::{next_steps, rows::Report, sections, sentences};
use crate::presentation::{Section, text};

/// `top` is the most rows in a table.
pub fn describe(report: &Report, top: usize) -> String {
    let table = |section: Section| text::table(&section, top);
    let mut parts = vec![Some(sentences::about(report))];
    parts.extend(report.warnings.iter().map(|warning| Some(format!("Warning: {warning}"))));
    if report.hours_recorded > 0 {
        parts.push(text::sentences(sentences::HARM, &sentences::harm(report)));
        parts.extend(sections::harm(report).map(table));
        parts.push(text::sentences(sentences::STOPPED, &sentences::stopped(report)));
        parts.push(table(sections::causes(report)));
        parts.extend(sections::bans(report, top).map(table));
        parts.push(table(sections::most_stopped(report)));
        parts.push(table(sections::hosts(report, top)));
        parts.push(text::sentences(sentences::EVENTS, &sentences::events(report, top)));
    }
    parts.push(text::steps(next_steps::TITLE, &report.next_steps));
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
