//! Writes numbers and others' text for people.

pub use crate::terminal::numbers::count;
use crate::{
    policy::identity::verdict::Verdict,
    terminal::{numbers, text::printable},
};

/// The kinds of traffic, in the order in which they are shown.
pub const VERDICTS: [(Verdict, &str); 5] = [
    (Verdict::Verified, "Verified crawlers"),
    (Verdict::Impostor, "Impostors"),
    (Verdict::Unknown, "Claims that cannot be verified"),
    (Verdict::Exempt, "Claims from allowed addresses"),
    (Verdict::None, "Everyone else"),
];

/// As in "1 request" and "1,200 requests".
pub fn counted(number: u64, noun: &str) -> String {
    if number == 1 { format!("1 {noun}") } else { format!("{} {}", count(number), plural(noun)) }
}

fn plural(noun: &str) -> String {
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if noun.ends_with('s') => format!("{noun}es"),
        _ => format!("{noun}s"),
    }
}

/// As in "3 of 1,200 requests", "all 1,200 requests" and "the only request".
pub fn part_of(part: u64, whole: u64, noun: &str) -> String {
    match (part == whole, whole) {
        (true, 1) => format!("the only {noun}"),
        (true, 2) => format!("both {}", plural(noun)),
        (true, 3..) => format!("all {}", counted(whole, noun)),
        _ => format!("{} of {}", count(part), counted(whole, noun)),
    }
}

/// For a table, where no bytes are a dash.
pub fn size(bytes: u64) -> String {
    if bytes == 0 { "-".into() } else { numbers::bytes(bytes) }
}

#[expect(clippy::cast_precision_loss, reason = "it is shown with one decimal")]
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}

/// Only nothing is 0.0%, and only everything is 100.0%.
pub fn share(part: u64, whole: u64) -> String {
    let rounded = format!("{:.1}%", percent(part, whole));
    match &*rounded {
        "0.0%" if part > 0 && whole > 0 => "<0.1%".into(),
        "100.0%" if part < whole => ">99.9%".into(),
        _ => rounded,
    }
}

/// The text on one line of at most this many characters. Both ends stay, since User-Agents and
/// paths often differ only at the end.
pub fn shortened(text: &str, max_characters: usize) -> String {
    let whole = printable(text);
    if whole.chars().count() <= max_characters {
        return whole;
    }
    let start = max_characters / 3;
    let head = fitting(text.chars(), start);
    let mut tail = fitting(text.chars().rev(), max_characters - start - 1);
    tail.reverse();
    format!("{}…{}", head.concat(), tail.concat())
}

/// The first characters that fit in this room, as they are shown. An escape is whole or left out.
fn fitting(characters: impl Iterator<Item = char>, room: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |shown: &String| {
        used += shown.chars().count();
        used <= room
    };
    characters.map(|each| printable(&each.to_string())).take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_reads_well_whatever_its_whole() {
        assert_eq!(
            [(1, 1), (2, 2), (3, 3), (1, 1200)].map(|(part, all)| part_of(part, all, "day")),
            ["the only day", "both days", "all 3 days", "1 of 1,200 days"]
        );
        assert_eq!(
            [0, 1, 5000, 9999, 10_000].map(|part| share(part, 10_000)),
            ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
        );
    }

    #[test]
    fn long_text_loses_its_middle_and_no_part_of_a_character() {
        assert_eq!(shortened("äbcdefghijklmnö", 9), "äbc…klmnö");
        assert_eq!(shortened("a\x1bcdefghijk\x1bz", 9), "a…z");
    }
}
