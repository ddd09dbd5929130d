//! Finds where the entries of a text list begin, and whether they are a table or plain lines.

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;

use super::{
    Source, lines,
    name::{Kind, Name},
    range::{self, unquote},
    rules,
    table::Table,
};
use crate::policy::{address, networks::Selector};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// More lines than this before the first entry are some other document.
const MAX_TITLE_LINES: usize = 10;

pub fn read(text: &str, source: Source) -> Result<Vec<IpNet>> {
    // With this, every reader counts lines as an editor does.
    let unified;
    let text = if has_lone_carriage_return(text) {
        unified = text.replace("\r\n", "\n").replace('\r', "\n");
        &unified
    } else {
        text
    };
    let start = Start::find(text)?;
    let prefixes = match start.table(source.key) {
        Some(table) => table.read(start.body, start.line, source.key)?,
        None => lines::read(start.body, start.line, source)?,
    };
    check_last_word(text, &prefixes)?;
    Ok(prefixes)
}

fn has_lone_carriage_return(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1) != Some(&b'\n'))
}

/// What is left of `203.0.113.0/24` may be `203.0.113.0/2`, a quarter of the internet.
fn check_last_word(text: &str, prefixes: &[IpNet]) -> Result<()> {
    let is_boundary = |each: char| each.is_whitespace() || ",;|\"'".contains(each);
    let word = text.rsplit(is_boundary).next().unwrap_or_default();
    let is_cut = address::prefix(word).is_some_and(|prefix| {
        prefixes.last() == Some(&prefix)
            && address::is_too_wide(&prefix)
            && word.split('/').next().and_then(address::address) != Some(prefix.network())
    });
    ensure!(!is_cut, "line {}: {word} looks cut off; complete it", text.lines().count());
    Ok(())
}

/// What stands above the first entry, and the text from there on.
#[derive(Default)]
struct Start<'a> {
    heading: Option<&'a str>,
    /// Whether `;` parts cells, so that a line which starts with one need not be a comment.
    has_semicolon_cells: bool,
    body: &'a str,
    /// The number of the body's first line.
    line: usize,
}

impl<'a> Start<'a> {
    fn find(text: &'a str) -> Result<Self> {
        let mut start = Self { body: text, line: 1, ..Self::default() };
        let mut titles = Vec::new();
        for whole in text.split_inclusive('\n') {
            let line = whole.trim_end_matches(['\r', '\n']);
            if let Some(delimiter) = declared_delimiter(line) {
                start.has_semicolon_cells = delimiter == b';';
            } else if !start.is_blank(line) {
                if !is_title(line) || titles.len() == MAX_TITLE_LINES {
                    break;
                }
                titles.push((start.line, line));
                start.has_semicolon_cells |= line.contains(';');
            }
            start.body = &start.body[whole.len()..];
            start.line += 1;
        }
        let named = titles.iter().rev().find(|(_, line)| names_addresses(line));
        start.heading = named.or(titles.last()).map(|(_, line)| *line);
        // A server's error message must not pass for an empty list with a title.
        if let Some((number, title)) = titles.first()
            && start.body.is_empty()
            && !start.heading.is_some_and(is_heading_alone)
        {
            bail!("line {number}: {}", range::not_an_entry(title));
        }
        Ok(start)
    }

    /// Whether a line is a comment, or a spreadsheet's empty row.
    fn is_blank(&self, line: &str) -> bool {
        let is_comment = match line.trim_start().as_bytes() {
            [b'#', ..] | [b'"', b'#', ..] | [b';', b' ', ..] => true,
            [b';', ..] => !(self.has_semicolon_cells || is_heading_after_empty_cell(line)),
            _ => false,
        };
        is_comment || cells(line).all(str::is_empty)
    }

    fn table(&self, key: Option<&str>) -> Option<Table<'a>> {
        let row = self.body.lines().next().unwrap_or_default();
        if !matches!(rules::parse(row), Ok(None)) {
            return None;
        }
        let splits_row = |delimiter: &u8| {
            let mut cells = row.split(char::from(*delimiter)).map(unquote);
            row.contains(char::from(*delimiter)) && cells.any(range::is_entry)
        };
        let count_in = |line: &str, delimiter| line.matches(char::from(delimiter)).count();
        let candidates = DELIMITERS.into_iter().rev().filter(splits_row);
        let by_heading = self.heading.and_then(|heading| {
            let shared = candidates.clone().filter(|each| count_in(heading, *each) > 0);
            shared.max_by_key(|each| count_in(heading, *each))
        });
        if let Some(delimiter) = by_heading {
            return Some(Table { delimiter, heading: self.heading });
        }
        if self.heading.is_some_and(|heading| is_spaced_heading(heading, row)) {
            return Some(Table { delimiter: b' ', heading: self.heading });
        }
        let by_row = candidates.max_by_key(|each| count_in(row, *each));
        if key.is_some() {
            let is_spaced = !range::is_entry(unquote(row)) && row.contains(' ');
            let delimiter = by_row.unwrap_or(if is_spaced { b' ' } else { b',' });
            return Some(Table { delimiter, heading: self.heading });
        }
        let delimiter = by_row.filter(|_| !lines::starts_with_entry(row))?;
        Some(Table { delimiter, heading: None })
    }
}

/// Whether `heading` names the words of `row`, as `start end` does and `IP address` does not.
fn is_spaced_heading(heading: &str, row: &str) -> bool {
    let kinds: Vec<Kind> = heading.split_whitespace().map(|word| Name::of(word).kind).collect();
    let is_part = |kind: &Kind| matches!(kind, Kind::End | Kind::Length | Kind::Count);
    kinds.len() == row.split(' ').filter(|word| !word.is_empty()).count()
        && kinds.iter().any(is_part)
        && row.split(' ').any(range::is_entry)
}

fn is_heading_after_empty_cell(line: &str) -> bool {
    line.matches(';').count() > 1 && is_title(line) && is_heading_alone(line)
}

/// Reads the `sep=;` line that tells Excel the delimiter.
fn declared_delimiter(line: &str) -> Option<u8> {
    match line.trim_matches('"').as_bytes() {
        [name @ .., b'=', delimiter] if name.eq_ignore_ascii_case(b"sep") => Some(*delimiter),
        _ => None,
    }
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split(DELIMITERS.map(char::from)).map(unquote)
}

fn names_addresses(line: &str) -> bool {
    cells(line).any(|cell| Name::of(cell).is_for_addresses())
}

/// Whether a line with no entries below it is the heading of an emptied list.
fn is_heading_alone(line: &str) -> bool {
    cells(line).any(|cell| cell.split(' ').count() <= 2 && Name::of(cell).is_for_addresses())
}

/// Whether a line above the first entry can be passed over without losing an entry.
fn is_title(line: &str) -> bool {
    // A list of networks is no list of addresses with a title.
    let word = line.split(['#', ';']).next().unwrap_or_default().trim();
    if !matches!(Selector::parse(word), Ok(None)) {
        return false;
    }
    let is_rule = match rules::parse(line) {
        Ok(rule) => rule.is_some(),
        // "Deny list" is a title, and `deny example.com;` is a rule with a fault.
        Err(_) => line.contains(['.', ':', ';']),
    };
    let line = line.split('#').next().unwrap_or_default();
    let words: Vec<&str> = cells(line).flat_map(str::split_whitespace).map(unquote).collect();
    if is_rule || words.iter().any(|word| holds_address(word)) {
        return false;
    }
    match words[..] {
        // One word may be a host's name or a damaged address, unless it has a heading's look.
        [word] => {
            let is_known = Name::of(word).kind != Kind::Unknown;
            let is_capitalised = word.starts_with(char::is_uppercase);
            let is_usual = ["ip", "host", "source", "src", "indicator", "value", "client"]
                .iter()
                .any(|start| word.starts_with(start));
            !word.contains(['.', ':']) && (is_known || is_capitalised || is_usual)
        }
        [first, ..] => !first.contains('.') || first.ends_with('.') || names_addresses(line),
        [] => true,
    }
}

/// Finds an address even in `!192.0.2.1` or `name:192.0.2.1`.
fn holds_address(word: &str) -> bool {
    let mut dotted = word.split(|each: char| !each.is_ascii_digit() && each != '.');
    range::is_entry(word)
        || range::resembles_address(word.trim_matches(|each: char| !each.is_alphanumeric()))
        || word.contains("::")
        || dotted.any(|part| range::resembles_address(part.trim_matches('.')))
}

#[cfg(test)]
mod tests {
    use super::super::{Source, testing::*};

    #[test]
    fn titles_and_headings_are_passed_over() {
        let one = "192.0.2.1/32";
        assert_read(
            Source::default(),
            &[
                ("ip\n192.0.2.1", one),
                ("Deny list\n\n192.0.2.1", one),
                ("Exported on 2026-01-02 10:00:00,,\n,,\nWhen,IP,Why\nnow,192.0.2.1,spam", one),
                ("sep=;\r\nHost;Why\r\n192.0.2.1;spam\r\n;\r\n", one),
                ("n;ip\n;192.0.2.1", one),
                (";192.0.2.9\n192.0.2.1", one),
                ("ip,note\n", ""),
            ],
        );
    }

    #[test]
    fn a_damaged_first_or_last_line_is_refused() {
        assert_refused(
            Source::default(),
            &[
                ("192.0.2\n192.0.2.1", "line 1"),
                ("192.0.2.300,spam\n192.0.2.1,spam", "line 1"),
                ("example.com\n192.0.2.1", "line 1"),
                ("!192.0.2.9\n192.0.2.1", "line 1"),
                ("deny example.com;\ndeny 192.0.2.1;", "line 1"),
                ("Too many requests from your IP", "line 1"),
                ("Your address 192.0.2.1 is blocked", "line 1"),
                ("192.0.2.0/24\r192.0.2", "line 2"),
                ("192.0.2.0/24\n203.0.113.0/2", "line 2: 203.0.113.0/2 looks cut off"),
            ],
        );
    }
}
