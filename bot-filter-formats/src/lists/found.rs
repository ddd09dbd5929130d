//! Gathers a list's entries, and notices the ambiguities that show only across the whole list.

use std::net::IpAddr;

use anyhow::{Result, bail};
use foldhash::HashMap;
use ipnet::{IpNet, Ipv4Subnets, Ipv6Subnets};

use super::{
    entry::Entry,
    mark::Mark,
    name::Kind,
    record,
    record::{Choice, Entries, Field, Value},
    source::Contents,
};
use crate::{policy::list::check_total, text::excerpt};

const SAMPLE_PREFIXES: usize = 1000;

#[derive(Default)]
pub struct Found {
    pub prefixes: Vec<IpNet>,
    /// The line that is being read, where the format has lines.
    pub line: Option<usize>,
    /// How many bare addresses had an unexplained number beside them, and how many of those
    /// numbers fit as the length or size of a network. Counts do so only by rare chance.
    numbers: usize,
    fitting_numbers: usize,
    first_fitting: Option<String>,
    columns: HashMap<Box<str>, Column>,
    has_marks: bool,
}

/// What one column or key has said of the entries.
#[derive(Default)]
struct Column {
    /// The first mark, and the first that differs from it, each with the place of its entry.
    marks: Vec<(Mark, String)>,
    /// How many prefixes have a mark.
    marked: usize,
    /// Some mark is a word, and not just 0 or 1.
    has_word: bool,
    has_other_values: bool,
}

impl Column {
    /// The place of an entry that this column tells apart from others, if it is a switch.
    fn exception(&self, prefixes: usize) -> Option<&str> {
        match &self.marks[..] {
            // Among other numbers, 0 and 1 are counts.
            [_, (_, place)] if self.has_word || !self.has_other_values => Some(place),
            // A switch is often left out where it has its usual value.
            [(Mark::Yes | Mark::No, place)] if self.marked < prefixes && !self.has_other_values => {
                Some(place)
            }
            _ => None,
        }
    }
}

impl Found {
    /// Appends the fewest prefixes that cover exactly this entry.
    #[inline]
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        match entry {
            Entry::Address(address) => self.prefixes.push(address.into()),
            Entry::Prefix(prefix) => self.prefixes.push(prefix),
            Entry::Range(IpAddr::V4(first), IpAddr::V4(last)) => {
                self.prefixes.extend(Ipv4Subnets::new(first, last, 0).map(IpNet::V4));
            }
            Entry::Range(IpAddr::V6(first), IpAddr::V6(last)) => {
                self.prefixes.extend(Ipv6Subnets::new(first, last, 0).map(IpNet::V6));
            }
            Entry::Range(..) => unreachable!("`Entry::range` refuses two families"),
        }
        check_total(self.prefixes.len())
    }

    /// Adds the entries that were found among the fields of a line or a row.
    #[inline]
    pub fn add_entries(&mut self, entries: &Entries, fields: &[Field]) -> Result<()> {
        let start = self.prefixes.len();
        for (index, entry) in entries.iter().flatten() {
            self.note_number(*entry, *index, fields);
            self.add(*entry)?;
        }
        self.note_marks(fields, start);
        Ok(())
    }

    /// Tells `203.0.113.0,24` from `203.0.113.9,24`. The entry came from the field at `index`.
    pub fn note_number(&mut self, entry: Entry, index: usize, fields: &[Field]) {
        let (Entry::Address(address), Choice::Open) = (entry, fields[index].choice) else { return };
        let mut others = fields[index..].iter().chain(&fields[..index]);
        let number = others.find_map(|field| match field.value {
            Value::Number(number) if field.kind == Kind::Unknown => Some(number),
            _ => None,
        });
        let bits = IpNet::from(address).max_prefix_len();
        // As a length or as a count, 32 means the one address.
        let Some(number) = number.filter(|number| *number != u64::from(bits)) else { return };
        let as_size = || bits.checked_sub(number.ilog2().try_into().ok()?);
        let length = u8::try_from(number).ok().or_else(as_size);
        let prefix = length.and_then(|length| IpNet::new(address, length).ok());
        self.numbers += 1;
        if let Some(prefix) = prefix.filter(|prefix| prefix.network() == address) {
            self.fitting_numbers += 1;
            let line = self.line.map(|line| format!("line {line}: ")).unwrap_or_default();
            self.first_fitting.get_or_insert_with(|| {
                format!("{line}the {number} after {address} may be a count or the network's size; write {prefix}")
            });
        }
    }

    /// Notes what `fields` say of the prefixes from `start` on.
    pub fn note_marks(&mut self, fields: &[Field], start: usize) {
        let Some(prefix) = self.prefixes.get(start) else { return };
        for field in fields.iter().filter(|field| field.choice == Choice::Open) {
            let (mark, is_word) = match &field.value {
                Value::Entry(_) => continue,
                Value::Number(0) => (Some(Mark::No), false),
                Value::Number(number) => ((*number == 1).then_some(Mark::Yes), false),
                Value::Text(_) => (field.mark(), true),
            };
            self.has_marks |= mark.is_some();
            // Most lists have no marks, and their first entries show which columns hold other values.
            if !self.has_marks && start > SAMPLE_PREFIXES {
                continue;
            }
            let column = match self.columns.get_mut(&*field.label) {
                Some(column) => column,
                None => self.columns.entry(field.label.as_ref().into()).or_default(),
            };
            column.has_other_values |= mark.is_none();
            let Some(mark) = mark else { continue };
            column.marked += self.prefixes.len() - start;
            column.has_word |= is_word;
            if column.marks.len() < 2 && column.marks.iter().all(|(earlier, _)| *earlier != mark) {
                let line = self.line.map(|line| format!(" in line {line}")).unwrap_or_default();
                column.marks.push((mark, format!("{prefix}{line}")));
            }
        }
    }

    pub fn finish(self) -> Result<Contents> {
        if let Some(doubt) = self.first_fitting.filter(|_| self.fitting_numbers * 4 >= self.numbers)
        {
            let fix = record::name_one(&["KEY"]);
            bail!("{doubt}, or call the number `length` or `count` in a heading, or {fix}");
        }
        let switches = (self.columns.iter())
            .filter_map(|(label, column)| Some((label, column.exception(self.prefixes.len())?)));
        if let Some((label, place)) = switches.min() {
            bail!(
                "the field {:?} sets {place} apart from other entries, but every entry of a list \
                 counts; remove the exceptions. To count them all, {}, where KEY is the addresses' \
                 key, heading or column number",
                excerpt(label, 60),
                record::name_one(&["KEY"])
            );
        }
        Ok(Contents { prefixes: self.prefixes, ..Contents::default() })
    }
}
