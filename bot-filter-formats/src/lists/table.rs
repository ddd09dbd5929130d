//! Reads CSV and its like, where the entries may be in any one column or spread over two.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::{
    entry::{is_entry, unquote},
    found::Found,
    lines::DELIMITERS,
    name::Kind,
    record,
    record::{Choice, Field, Value},
    source::Contents,
};

struct Table {
    /// The label and kind of each column that has a heading or is in the first row.
    columns: Vec<(String, Kind)>,
    /// The column that the key names.
    named: Option<usize>,
    /// That column, or else the one that held the first entry.
    main: Option<usize>,
    /// Columns that are lined up with spaces have no empty cells between them.
    is_spaced: bool,
    found: Found,
}

pub fn read(
    body: &str,
    first_line: usize,
    delimiter: char,
    heading: &str,
    key: Option<&str>,
) -> Result<Contents> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter.try_into()?).has_headers(false).flexible(true);
    let first_row = |text: &str| {
        builder.from_reader(text.as_bytes()).into_records().next().unwrap_or(Ok(<_>::default()))
    };
    let heading = first_row(heading)?;
    let mut table = Table::new(&heading, &first_row(body)?, delimiter == ' ', key)?;
    let (mut rows, mut row) = (builder.from_reader(body.as_bytes()), StringRecord::new());
    while rows.read_record(&mut row)? {
        // csv gives the place before the blank lines, and the LF of a CRLF, that lead to a row.
        let place = row.position().context("csv gave a row no position")?;
        let blank = body.as_bytes()[usize::try_from(place.byte())?..]
            .iter()
            .take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let line = first_line + usize::try_from(place.line())? - 1
            + blank.filter(|byte| **byte == b'\n').count();
        table.found.line = Some(line);
        if row.as_slice() != heading.as_slice() {
            table.read_row(&row).with_context(|| format!("line {line}"))?;
        }
    }
    table.found.finish()
}

/// The cells that are not empty, each with the index of its column.
fn cells(row: &StringRecord, is_spaced: bool) -> impl Iterator<Item = (usize, &str)> {
    let cells = row.iter().filter(move |cell| !(is_spaced && cell.is_empty()));
    cells.map(unquote).enumerate().filter(|(_, cell)| !cell.is_empty())
}

impl Table {
    fn new(
        heading: &StringRecord,
        row: &StringRecord,
        is_spaced: bool,
        key: Option<&str>,
    ) -> Result<Self> {
        let width = cells(heading, is_spaced)
            .chain(cells(row, is_spaced))
            .map(|(index, _)| index + 1)
            .max();
        let mut columns: Vec<_> =
            (1..=width.unwrap_or(0)).map(|number| (number.to_string(), Kind::Unknown)).collect();
        for (index, title) in cells(heading, is_spaced) {
            columns[index] = (title.into(), Kind::of(title));
        }
        let named = key.and_then(|key| {
            let is_named = |index: &usize| {
                key.parse() == Ok(index + 1)
                    || key.to_lowercase() == columns[*index].0.to_lowercase()
            };
            (0..columns.len()).find(is_named)
        });
        if let (Some(key), None, Some(_)) = (key, named, width) {
            let labels: Vec<_> = columns.into_iter().take(20).map(|(label, _)| label).collect();
            bail!("it has no column named {key:?}; {}", record::name_one(&labels));
        }
        Ok(Self { columns, named, main: named, is_spaced, found: Found::default() })
    }

    fn read_row(&mut self, row: &StringRecord) -> Result<()> {
        // A quote that is never closed makes one cell of all the rows below it.
        if row.as_slice().contains('\n') {
            let below = row.iter().flat_map(|cell| cell.lines().skip(1));
            ensure!(
                !below.flat_map(|line| line.split(DELIMITERS)).map(unquote).any(is_entry),
                "a quoted cell runs on over lines that hold addresses; close its quote"
            );
        }
        if self.is_comment(row)? {
            return Ok(());
        }
        let (mut fields, mut main_field) = (Vec::with_capacity(row.len()), None);
        for (index, cell) in cells(row, self.is_spaced) {
            let commented = entry_before_comment(cell);
            let position = fields.len();
            let field = fields
                .push_mut(Field::numbered(index, Value::Text(commented.unwrap_or(cell).into())));
            if let Some((label, kind)) = self.columns.get(index) {
                (field.label, field.kind) = (label.into(), *kind);
            }
            if let Some(named) = self.named {
                field.choice = Choice::new(named == index, false);
            }
            field.parse()?;
            if field.entry().is_some_and(|entry| entry.as_netmask().is_none()) {
                self.main.get_or_insert(index);
            }
            if self.main == Some(index) {
                ensure!(field.entry().is_some(), field.not_an_entry());
                main_field = Some(position);
            }
            if commented.is_some() {
                break;
            }
        }
        let entries = record::entries(&fields, "")?;
        for (index, _) in entries.into_iter().flatten() {
            let Field { label, kind, .. } = &fields[index];
            ensure!(
                (main_field == Some(index) && entries.contains(&None)) || kind.is_for_addresses(),
                "the addresses are in more than one column; move them into one, or {}",
                record::name_one(&[label])
            );
        }
        match entries {
            [None, None] => record::check_is_empty(&fields),
            _ => self.found.add_entries(&entries, &fields),
        }
    }

    fn is_comment(&self, row: &StringRecord) -> Result<bool> {
        let has_entry_further_on = || row.iter().skip(1).map(unquote).any(is_entry);
        Ok(match row.get(0).unwrap_or_default().trim_start().as_bytes() {
            [b'#', b' ', ..] | [b';', ..] => true,
            [b'#', ..] => {
                let fix = "put a space after its #, or remove the #";
                ensure!(
                    self.main == Some(0) || !has_entry_further_on(),
                    "it may be a comment or a row; {fix}"
                );
                true
            }
            // Where semicolons part the cells, `; note` arrives as an empty cell and a second one.
            [] => row.get(1).is_some_and(|cell| cell.starts_with(' ')) && !has_entry_further_on(),
            _ => false,
        })
    }
}

/// A comment after an entry runs to the end of the line, whatever delimiters it holds.
fn entry_before_comment(cell: &str) -> Option<&str> {
    let (entry, comment) =
        cell.split_at(cell.bytes().position(|byte| matches!(byte, b'#' | b';'))?);
    let is_comment =
        comment.starts_with('#') || (entry.ends_with(' ') && !is_entry(comment[1..].trim()));
    Some(unquote(entry)).filter(|entry| is_comment && is_entry(entry))
}
