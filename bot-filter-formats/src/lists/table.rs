//! Reads CSV and its like, where the entries may be in any one column or spread over two.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use ipnet::IpNet;

use super::{
    doubt::{Action, Actions, Numbers},
    lines::HEADING_FIX,
    name::{Kind, Name},
    range::{self, Entry, unquote},
    record::{self, Choice, Field, Value},
    switch::turned_off,
};

pub struct Table<'a> {
    pub delimiter: u8,
    pub heading: Option<&'a str>,
}

struct Column {
    /// Its heading, or else its number.
    label: String,
    name: Name,
    choice: Choice,
}

impl Table<'_> {
    pub fn read(&self, body: &str, first_line: usize, key: Option<&str>) -> Result<Vec<IpNet>> {
        let heading = self.first_row(self.heading.unwrap_or_default())?;
        let width = self.first_row(body)?.len();
        let columns = columns(&heading, width, key)?;
        let mut reader = Reader {
            columns: &columns,
            main: columns.iter().position(|column| column.choice == Choice::Named),
            fields: Vec::new(),
            places: Vec::new(),
            numbers: Numbers::default(),
            actions: Actions::default(),
            prefixes: Vec::new(),
        };
        let mut rows = self.rows(body);
        let mut row = StringRecord::new();
        let (mut line, mut counted) = (first_line, 0);
        while self.next_row(&mut rows, &mut row)? {
            // csv's own line number leaves out the blank lines and the LF just before a row.
            let before = usize::try_from(row.position().map_or(0, csv::Position::byte))?;
            let start = body.len() - body[before..].trim_start_matches(['\r', '\n']).len();
            line += body[counted..start].bytes().filter(|byte| *byte == b'\n').count();
            counted = start;
            if row.as_slice() != heading.as_slice() {
                reader.read_row(line, &row).with_context(|| format!("line {line}"))?;
            }
        }
        reader.numbers.check("line", HEADING_FIX)?;
        Ok(reader.prefixes)
    }

    fn rows<'t>(&self, text: &'t str) -> csv::Reader<&'t [u8]> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).has_headers(false).flexible(true);
        builder.from_reader(text.as_bytes())
    }

    fn next_row(&self, rows: &mut csv::Reader<&[u8]>, row: &mut StringRecord) -> Result<bool> {
        let is_row = rows.read_record(row)?;
        // Columns that are lined up with spaces have no empty cells between them.
        if self.delimiter == b' ' {
            let position = row.position().cloned();
            *row = row.iter().filter(|cell| !cell.is_empty()).collect();
            row.set_position(position);
        }
        Ok(is_row)
    }

    fn first_row(&self, text: &str) -> Result<StringRecord> {
        let mut row = StringRecord::new();
        self.next_row(&mut self.rows(text), &mut row)?;
        Ok(row)
    }
}

/// The columns, and one more that stands for every cell beyond them.
fn columns(heading: &StringRecord, width: usize, key: Option<&str>) -> Result<Vec<Column>> {
    let column = |index: usize| {
        let title = unquote(heading.get(index).unwrap_or_default());
        let number = (index + 1).to_string();
        let choice = match key {
            None => Choice::Open,
            Some(key) if key == number || key.to_lowercase() == title.to_lowercase() => {
                Choice::Named
            }
            Some(_) => Choice::Passed,
        };
        let label = if title.is_empty() { number } else { title.into() };
        Column { label, name: Name::of(title), choice }
    };
    let known = width.max(heading.len());
    let columns: Vec<Column> = (0..=known).map(column).collect();
    let is_named = |column: &Column| column.choice == Choice::Named;
    if let Some(key) = key
        && known > 0
        && !columns[..known].iter().any(is_named)
    {
        let labels: Vec<&str> = columns[..known].iter().take(20).map(|each| &*each.label).collect();
        bail!("it has no column named {key:?}; after #, write one of: {}", labels.join(", "));
    }
    Ok(columns)
}

struct Reader<'a> {
    columns: &'a [Column],
    /// The column that the key names, or else the one that held the first entry.
    main: Option<usize>,
    /// The present row's fields, and the index of each one's cell.
    fields: Vec<Field<'a>>,
    places: Vec<usize>,
    numbers: Numbers,
    actions: Actions,
    prefixes: Vec<IpNet>,
}

impl<'a> Reader<'a> {
    fn column(&self, index: usize) -> &'a Column {
        &self.columns[index.min(self.columns.len() - 1)]
    }

    fn read_row(&mut self, line: usize, row: &StringRecord) -> Result<()> {
        check_quotes(row)?;
        if self.is_comment(row)? {
            return Ok(());
        }
        self.fields.clear();
        self.places.clear();
        for (index, cell) in row.iter().enumerate() {
            let commented = entry_before_comment(cell);
            self.read_cell(index, unquote(commented.unwrap_or(cell)))?;
            if commented.is_some() {
                break;
            }
        }
        let entries = record::entries(&self.fields, "")?;
        for (field, entry) in entries.into_iter().flatten() {
            let index = self.places[field];
            let column = self.column(index);
            ensure!(
                *self.main.get_or_insert(index) == index || column.name.is_for_addresses(),
                "its address is in column {:?}, unlike those above it; move it, or add #COLUMN to \
                 the file's name or URL",
                column.label
            );
            if let Entry::Address(address) = entry
                && column.choice == Choice::Open
                && self.column(index + 1).name.kind == Kind::Unknown
                && let Some(Value::Number(number)) =
                    row.get(index + 1).map(unquote).and_then(Value::number)
            {
                self.numbers.note(line, address, number);
            }
            let start = self.prefixes.len();
            entry.add_to(&mut self.prefixes)?;
            if let Some(switch) = self.switch_that_is_off(row) {
                bail!(turned_off(self.prefixes[start], &switch.label));
            }
        }
        Ok(())
    }

    fn switch_that_is_off(&self, row: &StringRecord) -> Option<&'a Column> {
        let is_off = |(index, column): &(usize, &Column)| {
            let cell = || unquote(row.get(*index).unwrap_or_default());
            column.choice == Choice::Open
                && column.name.switch.is_some_and(|switch| switch.is_turned_off_by(cell()))
        };
        self.columns.iter().enumerate().find(is_off).map(|(_, column)| column)
    }

    fn is_comment(&self, row: &StringRecord) -> Result<bool> {
        let first = row.get(0).unwrap_or_default().trim_start();
        let has_entry_further_on = || row.iter().skip(1).map(unquote).any(range::is_entry);
        if let Some(rest) = first.strip_prefix('#') {
            ensure!(
                self.main == Some(0) || rest.starts_with(' ') || !has_entry_further_on(),
                "it may be a comment or a row; put a space after its #, or remove the #"
            );
            return Ok(true);
        }
        // Where semicolons part the cells, `; note` arrives as an empty cell and a second one.
        let is_split_comment = first.is_empty()
            && row
                .get(1)
                .is_some_and(|cell| cell.starts_with(' ') && !range::is_entry(cell.trim()))
            && !has_entry_further_on();
        Ok(first.starts_with(';') || is_split_comment)
    }

    fn read_cell(&mut self, index: usize, cell: &str) -> Result<()> {
        let Column { label, name, choice } = self.column(index);
        let is_main = self.main == Some(index);
        if cell.is_empty() || (name.kind == Kind::Note && !is_main) {
            return Ok(());
        }
        let entry = match range::parse(cell) {
            Err(_) if *choice == Choice::Passed => None,
            other => other?,
        };
        let Some(value) =
            entry.map(Value::Entry).or_else(|| Value::number(cell).filter(|_| !is_main))
        else {
            ensure!(name.kind != Kind::Length, record::not_a_length(cell));
            // Until the main column is known, any cell may be its damaged entry.
            let may_be_entry = name.is_for_addresses() || self.main.is_none();
            let is_damaged =
                may_be_entry && *choice == Choice::Open && range::resembles_address(cell);
            ensure!(!is_main && !is_damaged, range::not_an_entry(cell));
            return Action::of(cell).map_or(Ok(()), |action| self.actions.note(action));
        };
        self.fields.push(Field { label: label.into(), name: *name, value, choice: *choice });
        self.places.push(index);
        Ok(())
    }
}

/// A comment after an entry runs to the end of the line, whatever delimiters it holds.
fn entry_before_comment(cell: &str) -> Option<&str> {
    let (entry, comment) =
        cell.split_at(cell.bytes().position(|byte| byte == b'#' || byte == b';')?);
    let is_comment =
        comment.starts_with('#') || (entry.ends_with(' ') && !range::is_entry(comment[1..].trim()));
    (is_comment && range::is_entry(unquote(entry))).then_some(entry)
}

/// A quote that is never closed makes one cell of all the rows below it.
fn check_quotes(row: &StringRecord) -> Result<()> {
    if row.as_slice().contains('\n') {
        let spanning = row.iter().filter_map(|cell| Some(cell.split_once('\n')?.1));
        let mut cells = spanning.flat_map(|text| text.split(['\n', ',', ';', '\t', '|']));
        ensure!(
            !cells.any(|cell| range::is_entry(unquote(cell))),
            "a quoted cell runs on over lines that hold addresses; close its quote"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{Source, testing::*};

    #[test]
    fn the_entries_are_found_in_any_column_or_pair_of_columns() {
        for body in [
            "2026-01-02,203.0.113.0/24,spam",
            "seen,network,note\n2026-01-02,203.0.113.0/24,192.0.2.1\n# end\n,,\n",
            "why,cidr\n\"spam, and\nmore\",\"203.0.113.0 - 203.0.113.255\"",
            "Start IP,End IP,Country\n203.0.113.0,203.0.113.255,NL",
            "last,first,cidr\n203.0.113.255,203.0.113.0,203.0.113.0/24",
            "network,length\n203.0.113.0,24",
            "network,bits\n203.0.113.0,24.0",
            "IP,CIDR\n203.0.113.0,/24",
            "Subnet Mask,Address\n255.255.255.0,203.0.113.0",
            "office,203.0.113.0,255.255.255.0",
            "ip,note\n203.0.113.0/24,a\nip,note\n,b",
        ] {
            for delimiter in [",", ";", "\t", "|"] {
                let body = body.replace(',', delimiter).replace('\n', "\r\n");
                assert_read(Source::default(), &[(&body, "203.0.113.0/24")]);
            }
        }
        assert_read(
            Source::default(),
            &[
                ("Start  End\n192.0.2.0  192.0.2.3", "192.0.2.0/30"),
                ("ip,count\n203.0.113.0,24", "203.0.113.0/32"),
                ("ip,n\n192.0.2.1,3\n192.0.2.2 # a, 192.0.2.9", "192.0.2.1/32 192.0.2.2/32"),
                ("ipv4,ipv6\n192.0.2.1,\n,2001:db8::1", "192.0.2.1/32 2001:db8::1/128"),
            ],
        );
    }

    #[test]
    fn an_ambiguous_row_is_refused_with_its_line() {
        assert_refused(
            Source::default(),
            &[
                ("src,dst\n192.0.2.1,192.0.2.9", "line 2: both \"src\" and \"dst\""),
                ("a,192.0.2.1,192.0.2.9", "#2 or #3"),
                ("n,ip\r\n1,192.0.2.1\r\n\r\n2,192.0.2\r\n", "line 4: \"192.0.2\""),
                ("a,192.0.2.1,\nb,,192.0.2.9", "line 2: its address is in column"),
                ("start,end\n192.0.2.1,", "the other end is missing"),
                ("start,end\n192.0.2.1,192.0.2.300", "line 2"),
                ("ip,mask\n192.0.2.9,24", "not the start of a /24"),
                ("ip,mask\n192.0.2.0,255.255.0", "line 2"),
                ("ip,length\n192.0.2.0,n/a", "not a prefix length"),
                ("ip,x\n192.0.2.0,24", "may be a count"),
                ("apnic|JP|ipv4|192.0.2.0|256", "may be a count"),
                ("ip,note\n192.0.2.1,\"spam\n192.0.2.2,spam", "line 2: a quoted cell"),
                ("id,ip\n1,192.0.2.1\n#2,192.0.2.2", "line 3: it may be a comment"),
                ("do,ip\nblock,192.0.2.1\nallow,192.0.2.2", "line 3: the list both allows"),
            ],
        );
    }

    #[test]
    fn a_row_that_is_turned_off_counts_only_when_its_column_is_named() {
        for (switch, on, off) in [
            ("Enabled", "TRUE", "FALSE"),
            ("Enabled", "WAHR", "FALSCH"),
            ("is_active", "1", "0.0"),
            ("disabled", "", "X"),
            ("Status", "Active", "Disabled"),
        ] {
            let all_on = format!("ip,{switch}\n192.0.2.1,{on}\n");
            let one_off = format!("{all_on}192.0.2.9,{off}");
            assert_read(Source::default(), &[(&all_on, "192.0.2.1/32")]);
            let refusal = format!("line 3: {switch:?} turns 192.0.2.9/32 off");
            assert_refused(Source::default(), &[(&one_off, &refusal)]);
            assert_read(key("ip"), &[(&one_off, "192.0.2.1/32 192.0.2.9/32")]);
        }
    }

    #[test]
    fn a_key_names_a_column_by_its_heading_or_number() {
        let flows = "Src,Dst\n192.0.2.1,192.0.2.9";
        assert_read(key("dst"), &[(flows, "192.0.2.9/32")]);
        assert_read(key("1"), &[(flows, "192.0.2.1/32"), ("192.0.2.0  24", "192.0.2.0/32")]);
        assert_read(key("2"), &[("   12 192.0.2.1", "192.0.2.1/32")]);
        assert_refused(key("ip"), &[(flows, "one of: Src, Dst")]);
    }
}
