//! The parts of a report for a terminal. Each is `None` if it would be empty, and a report joins
//! the others with blank lines.

use super::{section::Section, step::Step, words::shortened};
use crate::terminal::{table::table_of, text::printable};

/// The most characters in a cell under this heading.
fn max_width(heading: &str) -> usize {
    match heading {
        "STATUSES" => usize::MAX,
        "WHY" | "EVIDENCE" => 160,
        "USER-AGENT" | "PATH" | "WHO" => 72,
        _ => 44,
    }
}

/// `max_rows` shortens only a section whose caption can say so.
pub fn table(section: &Section, max_rows: usize) -> Option<String> {
    if section.rows.is_empty() {
        return None;
    }
    let may_be_cut = section.extent.is_some() && section.choice.is_none();
    let max_rows = if may_be_cut { max_rows } else { usize::MAX };
    let rows = section.rows.iter().take(max_rows).map(|row| {
        let cells = row.iter().zip(&section.headings);
        cells.map(|(cell, heading)| shortened(&cell.text, max_width(heading))).collect()
    });
    let caption = section.caption(max_rows).map(|caption| format!(" ({caption})"));
    let table = table_of(&section.headings, rows).replace('\n', "\n  ");
    Some(format!("{}{}\n  {table}", printable(&section.title), caption.unwrap_or_default()))
}

/// A title, and a list below it.
pub fn sentences(title: &str, sentences: &[String]) -> Option<String> {
    titled(title, sentences.iter().map(|sentence| format!("  - {}", printable(sentence))))
}

/// A title, and each step with its number and its command.
pub fn steps(title: &str, steps: &[Step]) -> Option<String> {
    let lines = steps.iter().zip(1..).flat_map(|(step, number)| {
        let command = step.command.as_ref().map(|command| format!("       {}", printable(command)));
        [format!("  {number}. {}", printable(&step.advice))].into_iter().chain(command)
    });
    titled(title, lines)
}

fn titled(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = lines.collect();
    (!lines.is_empty()).then(|| format!("{title}\n{}", lines.join("\n")))
}
