//! Writes numbers and others' text for people.

pub use crate::terminal::numbers::count;
use crate::terminal::{numbers, text::printable};

/// As in "1 request" and "1,200 requests".
pub fn counted(number: u64, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) if !stem.ends_with('a') => format!("{} {stem}ies", count(number)),
        _ if noun.ends_with('s') => format!("{} {noun}es", count(number)),
        _ => format!("{} {noun}s", count(number)),
    }
}

pub fn size(bytes: u64) -> String {
    if bytes == 0 { "-".into() } else { numbers::bytes(bytes) }
}

#[expect(clippy::cast_precision_loss, reason = "it is shown with one decimal")]
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// The text on one line of at most this many characters. Both ends stay, since User-Agents and
/// paths often differ only at the end.
pub fn shortened(text: &str, max_characters: usize) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    if characters.len() <= max_characters {
        return characters.into_iter().collect();
    }
    let start = max_characters / 3;
    let end = characters.len() - (max_characters - start - 1);
    characters[..start].iter().chain(&['…']).chain(&characters[end..]).collect()
}
