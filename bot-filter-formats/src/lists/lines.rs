//! Reads text in which each line is a rule, or an entry with notes after it.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;

use super::{
    Source,
    doubt::{Action, Actions, Numbers},
    range::{self, DASHES, Entry, unquote},
    rules::{self, Rules},
};

/// What to do about numbers that could be prefix lengths.
pub const HEADING_FIX: &str = "put a heading like `network,length` or `ip,count` above the list";

pub fn read(text: &str, first_line: usize, source: Source) -> Result<Vec<IpNet>> {
    let mut reader = Reader {
        prefixes: Vec::new(),
        rules: Rules::new(source),
        numbers: Numbers::default(),
        actions: Actions::default(),
    };
    for (number, line) in (first_line..).zip(text.lines()) {
        reader.read_line(number, line).with_context(|| format!("line {number}"))?;
    }
    reader.numbers.check("line", HEADING_FIX)?;
    reader.rules.finish()?;
    Ok(reader.prefixes)
}

pub fn starts_with_entry(line: &str) -> bool {
    !matches!(leading_entry(line), Ok(None))
}

struct Reader<'a> {
    prefixes: Vec<IpNet>,
    rules: Rules<'a>,
    numbers: Numbers,
    actions: Actions,
}

impl<'a> Reader<'a> {
    fn read_line(&mut self, number: usize, line: &'a str) -> Result<()> {
        let Some((entry, rest)) = leading_entry(line)? else {
            let content = line.split(['#', ';']).next().unwrap_or_default();
            let Some(first) = words(content).next() else { return Ok(()) };
            let rule = rules::parse(line)?.with_context(|| range::not_an_entry(first))?;
            return self.rules.apply(rule, &mut self.prefixes);
        };
        let entry = if rest.is_empty() { entry } else { self.with_notes(number, entry, rest)? };
        entry.add_to(&mut self.prefixes)
    }

    /// Checks that what follows an entry is only notes, or else joins it to the entry.
    fn with_notes(&mut self, line: usize, entry: Entry, rest: &'a str) -> Result<Entry> {
        // A lone count and a comment are the commonest notes by far.
        let note = rest.trim_ascii_start();
        if let Ok(number) = note.parse() {
            self.note_number(line, entry, number);
            return Ok(entry);
        }
        let is_worded =
            matches!(rest.as_bytes(), [b' ', b';', b' ', b'A'..=b'Z' | b'a'..=b'z', ..]);
        if note.starts_with('#') || (is_worded && !range::may_hold_address(rest)) {
            return Ok(entry);
        }
        if let Some(value) = geo_value(rest) {
            self.rules.note_geo_value(value)?;
        }
        let notes = without_comment(rest);
        let mut following = words(notes);
        let Some(next) = following.next() else { return Ok(entry) };
        let after_next = following.next();
        if let Entry::Address(first) = entry {
            let second = range::parse(next)?;
            let length = next.strip_prefix('/').and_then(|length| length.parse().ok());
            if let Some(length) = length.or(second.and_then(Entry::as_netmask)) {
                return Entry::network(first, length);
            }
            let number = after_next.and_then(|word| word.parse::<u64>().ok());
            match (second, number) {
                // DShield gives the first address, the last and the length, which must agree.
                (Some(Entry::Address(last)), Some(length)) => {
                    if let Ok(network) = Entry::network(first, length)
                        && network.bounds() == (first, last)
                    {
                        return Ok(network);
                    }
                }
                (None, Some(last)) if is_dash(next) && following.next().is_none() => ensure!(
                    !may_be_last_octet(first, last),
                    "{first} - {last} may be a range; write both ends in full, or put # before \
                     the note"
                ),
                _ => {}
            }
        }
        let mut cell_starts =
            notes.split([',', ';', '|', '\t']).filter_map(|cell| words(cell).next());
        if range::may_hold_address(notes)
            && (after_next.is_some_and(range::is_entry) || cell_starts.any(range::is_entry))
        {
            bail!(
                "it has two addresses; write one entry on each line and a range as FIRST-LAST, \
                 put a heading like `start,end` above the list, or add #1 to the file's name or \
                 URL to read the first column alone"
            );
        }
        if let Ok(number) = next.parse() {
            self.note_number(line, entry, number);
        } else if let Some(action) = Action::of(next) {
            self.actions.note(action)?;
        }
        Ok(entry)
    }

    fn note_number(&mut self, line: usize, entry: Entry, number: u64) {
        if let Entry::Address(address) = entry {
            self.numbers.note(line, address, number);
        }
    }
}

fn is_boundary(each: char) -> bool {
    matches!(each, ',' | ';' | '|' | '#' | '"' | '\'') || each.is_whitespace()
}

fn is_dash(word: &str) -> bool {
    word.strip_prefix(DASHES) == Some("")
}

fn may_be_last_octet(first: IpAddr, number: u64) -> bool {
    matches!(first, IpAddr::V4(first) if (first.octets()[3].into()..256).contains(&number))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_boundary).filter(|word| !word.is_empty())
}

/// The entry at the start of a line, which may be up to three words long, and what follows it.
fn leading_entry(line: &str) -> Result<Option<(Entry, &str)>> {
    if let Some((entry, rest)) = range::leading_plain(line)
        && rest.chars().next().is_none_or(is_boundary)
        && !continues_entry(rest)
    {
        return Ok(Some((entry, rest)));
    }
    let line = line.trim_start_matches(|each: char| {
        each == '=' || (is_boundary(each) && !"#;".contains(each))
    });
    let end_of_word = |from: usize| {
        let word = line[from..].trim_start();
        line.len() - word.len() + word.find(is_boundary).unwrap_or(word.len())
    };
    let one = end_of_word(0);
    let (first, rest) = line.split_at(one);
    let alone = range::parse(first);
    let is_settled = match alone {
        Ok(Some(Entry::Address(_))) => !continues_entry(rest),
        Ok(Some(_)) => true,
        _ => false,
    };
    if !is_settled {
        let two = end_of_word(one);
        for end in [two, end_of_word(two)] {
            if let Some(entry) = range::parse(line[..end].trim_end())? {
                return Ok(Some((entry, &line[end..])));
            }
        }
    }
    Ok(alone?.map(|entry| (entry, rest)))
}

/// Whether what follows an address may be the rest of a range.
fn continues_entry(rest: &str) -> bool {
    let rest = rest.trim_start();
    match rest.chars().next() {
        Some('/' | '.' | 't' | 'T' | 'm' | 'M' | 'n' | 'N') => true,
        Some(first) => DASHES.contains(&first),
        None => false,
    }
}

/// Cuts off a `#` comment, and one after ` ;` unless it is really another entry or a length.
fn without_comment(rest: &str) -> &str {
    let rest = rest.split('#').next().unwrap_or_default();
    let Some((notes, comment)) = rest.split_once(';') else { return rest };
    let first_cell = unquote(comment.split([';', ',']).next().unwrap_or_default());
    let is_cell = !notes.ends_with(char::is_whitespace)
        || first_cell.parse::<u64>().is_ok()
        || range::is_entry(first_cell)
        || words(first_cell).all(range::is_entry);
    if is_cell { rest } else { notes }
}

/// The value in a line of nginx's `geo` block, as in `192.0.2.1 1;`.
fn geo_value(rest: &str) -> Option<&str> {
    let (value, after) = rest.split_once(';')?;
    let after = after.trim_start();
    let is_statement = value.starts_with(char::is_whitespace)
        && value.split_whitespace().count() == 1
        && !value.contains('#')
        && (after.is_empty() || after.starts_with('#'));
    is_statement.then(|| unquote(value))
}

#[cfg(test)]
mod tests {
    use super::super::{Source, testing::*};

    #[test]
    fn a_range_is_read_with_or_without_notes() {
        for entry in [
            "203.0.113.0 / 24",
            "203.0.113.0 /24",
            "203.0.113.0/ 24",
            "203.0.113.0,/24",
            "203.0.113.0-203.0.113.255",
            "203.0.113.0 - 203.0.113.255",
            "203.0.113.0 -203.0.113.255",
            "203.0.113.0\t-\t203.0.113.255",
            "203.0.113.0 to 203.0.113.255",
            "\"203.0.113.0 - 203.0.113.255\"",
            "203.0.113.0 255.255.255.0",
            "203.0.113.0;255.255.255.0",
            "203.0.113.0 mask 255.255.255.0",
            "203.0.113.0\t203.0.113.255\t24",
        ] {
            for note in ["", " # 192.0.2.1", " ; SBL1", ",spam", "\t7"] {
                assert_read(Source::default(), &[(&format!("{entry}{note}"), "203.0.113.0/24")]);
            }
        }
    }

    #[test]
    fn notes_are_not_entries() {
        for note in [
            "\t10",
            ",24",
            " - spam",
            " - 3",
            " - 20 hits",
            " // a note",
            " /wp-login.php",
            " too many requests",
            " ; seen with 192.0.2.1, 192.0.2.2",
            " was reported by 192.0.2.1",
            ",01.02.2026,10:00:00",
            ";spam;3",
            ";",
        ] {
            assert_read(Source::default(), &[(&format!("203.0.113.9{note}"), "203.0.113.9/32")]);
        }
    }

    #[test]
    fn one_count_that_could_be_a_length_does_not_spoil_a_list() {
        let list = "192.0.2.0\t24\n192.0.2.1\t9\n192.0.2.2\t3\n192.0.2.3\t2\n192.0.2.4\t1\n";
        assert!(outcome(list, Source::default()).unwrap().starts_with("192.0.2.0/32 "));
    }

    #[test]
    fn an_ambiguous_line_is_refused_with_its_number() {
        assert_refused(
            Source::default(),
            &[
                ("192.0.2.1,32\n203.0.113.0,24", "line 2: the 24 after 203.0.113.0"),
                ("203.0.113.0 24\n198.51.100.7 24", "write 203.0.113.0/24"),
                ("2001:db8::;32", "write 2001:db8::/32"),
                ("203.0.113.0|256", "write 203.0.113.0/24"),
                ("\n192.0.2.1;192.0.2.2;192.0.2.3", "line 2: it has two addresses"),
                ("192.0.2.1 ; 192.0.2.2", "two addresses"),
                ("192.0.2.1,192.0.2.9", "two addresses"),
                ("192.0.2.1 -> 192.0.2.9", "two addresses"),
                ("192.0.2.0/25 - 192.0.2.128/25", "two addresses"),
                ("192.0.2.1,a,b,192.0.2.9", "two addresses"),
                ("203.0.113.0 0.0.0.255", "two addresses"),
                ("192.0.2.1 - 192.0.2", "both ends in full"),
                ("192.0.2.1 - 20", "may be a range"),
                ("203.0.113.0 / 33", "not a prefix length"),
                ("192.0.2.1 REJECT\n192.0.2.2 OK", "line 2: the list both allows and denies"),
            ],
        );
    }
}
