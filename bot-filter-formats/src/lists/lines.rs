//! Reads text in which each line is a rule, or an entry with notes after it.

use anyhow::{Context, Result, ensure};

use super::{
    entry,
    entry::Entry,
    found::Found,
    mark::Mark,
    record,
    record::{Field, Value},
    rules::Rules,
    source::{Contents, Source},
};

pub const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub fn is_boundary(each: char) -> bool {
    matches!(each, ',' | ';' | '|' | '#' | '"' | '\'') || each.is_whitespace()
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_boundary).filter(|word| !word.is_empty())
}

pub fn read(text: &str, first_line: usize, source: Source) -> Result<Contents> {
    let (mut found, mut rules, mut fields) = (Found::default(), Rules::new(source), Vec::new());
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    for (number, end) in (first_line..).zip(ends) {
        let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
        found.line = Some(number);
        read_line(line, &mut found, &mut rules, &mut fields)
            .with_context(|| format!("line {number}"))?;
    }
    rules.finish()?;
    found.finish()
}

fn read_line<'a>(
    line: &'a str,
    found: &mut Found,
    rules: &mut Rules<'a>,
    fields: &mut Vec<Field<'a>>,
) -> Result<()> {
    let start =
        line.trim_start_matches(|each| each == '=' || (is_boundary(each) && !"#;".contains(each)));
    let leading = entry::leading(start)?;
    let Some((entry, rest)) =
        leading.filter(|(_, rest)| rest.chars().next().is_none_or(is_boundary))
    else {
        let Some(first) = words(line.split(['#', ';']).next().unwrap_or_default()).next() else {
            return Ok(());
        };
        ensure!(rules.read(line, found)?, entry::not_an_entry(first));
        return Ok(());
    };
    let notes = without_comment(rest);
    if notes.trim_ascii().is_empty() {
        return found.add(entry);
    }
    fields.clear();
    fields.push(Field::numbered(0, Value::Entry(entry)));
    // A lone count is the commonest note by far.
    if let Ok(count) = notes.trim_ascii().parse() {
        fields.push(Field::numbered(1, Value::Number(count)));
        return found.add_entries(&[Some((0, entry)), None], fields);
    }
    rules.check_geo_value(notes)?;
    let notes = notes.trim_start_matches([' ', '"', '\'']);
    for (index, cell) in
        notes.strip_prefix(DELIMITERS).unwrap_or(notes).split(DELIMITERS).enumerate()
    {
        let mut words = cell.split_ascii_whitespace().map(entry::unquote);
        // The start of a note can say more about the entry, as in `24 hits` or `-> 192.0.2.9`.
        let text = match (words.next(), words.next()) {
            (None | Some(""), _) => continue,
            (Some(_), Some(second)) if entry::is_entry(second) => second,
            (Some(first), Some(_)) if matches!(Mark::of(first), Some(Mark::Yes | Mark::No)) => cell,
            (Some(first), _) => first,
        };
        fields.push_mut(Field::numbered(index + 1, Value::Text(text.into()))).parse()?;
    }
    if let Some(network) = dshield_network(fields) {
        return found.add(network);
    }
    let entries = record::entries(fields, "")?;
    ensure!(entries.contains(&None), "it has two addresses; write one on each line");
    found.add_entries(&entries, fields)
}

/// The list at dshield.org gives the first address, the last and the length, which must agree.
fn dshield_network(fields: &[Field]) -> Option<Entry> {
    let [first, last, Field { value: Value::Number(length), .. }, ..] = fields else { return None };
    let (Entry::Address(first), Entry::Address(last)) = (first.entry()?, last.entry()?) else {
        return None;
    };
    Entry::network(first, *length).ok().filter(|network| network.bounds() == (first, last))
}

/// Cuts off a `#` comment, and one after ` ;` unless it is really another entry or a length.
fn without_comment(rest: &str) -> &str {
    let position = |text: &str, wanted| text.bytes().position(|byte| byte == wanted);
    let rest = &rest[..position(rest, b'#').unwrap_or(rest.len())];
    let Some(at) = position(rest, b';') else { return rest };
    let (notes, comment) = (&rest[..at], &rest[at + 1..]);
    let cell = entry::unquote(comment.split([';', ',']).next().unwrap_or_default());
    let is_cell = !notes.ends_with(char::is_whitespace)
        || cell.is_empty()
        || cell.parse::<u64>().is_ok()
        || entry::is_entry(cell);
    if is_cell { rest } else { notes }
}
