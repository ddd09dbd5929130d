//! Finds the entry in one record: a line, a table's row or a JSON object.

use std::{borrow::Cow, net::IpAddr};

use anyhow::{Result, anyhow, bail, ensure};

use super::{
    entry::{self, Entry},
    mark::Mark,
    name::Kind,
};
use crate::text::excerpt;

/// Each address is compared with every field of its record, so their number has a limit.
const MAX_ADDRESSES: usize = 16;

pub enum Value<'a> {
    Entry(Entry),
    Number(u64),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// Blank text is no value.
    pub fn text(text: impl Into<Cow<'a, str>>) -> Option<Self> {
        Some(text.into()).filter(|text| !text.trim_ascii().is_empty()).map(Self::Text)
    }
}

/// How the source's `#KEY` bears on a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The key names this field, which settles any doubt about it.
    Named,
    /// There is no key, or it names something that holds this field.
    Open,
    /// The key names something else. This field can still complete that one's range.
    Passed,
}

impl Choice {
    pub fn new(is_named: bool, is_chosen: bool) -> Self {
        match (is_named, is_chosen) {
            (true, _) => Self::Named,
            (_, true) => Self::Open,
            _ => Self::Passed,
        }
    }
}

pub struct Field<'a> {
    /// Its key or heading, or else its column's number.
    pub label: Cow<'a, str>,
    pub kind: Kind,
    pub choice: Choice,
    pub value: Value<'a>,
}

impl<'a> Field<'a> {
    /// A field with no name, at this index in its record.
    pub fn numbered(index: usize, value: Value<'a>) -> Self {
        let label = "123456789"
            .get(index..=index)
            .map_or_else(|| (index + 1).to_string().into(), Cow::from);
        Self { label, kind: Kind::Unknown, choice: Choice::Open, value }
    }

    /// Reads its text as an entry or a number, if it is one. Skipping a damaged entry could turn a
    /// crawler into an impostor, so that is an error.
    #[inline]
    pub fn parse(&mut self) -> Result<()> {
        let (text, is_named) = (self.text(), self.choice == Choice::Named);
        if text.is_empty() || (self.kind == Kind::Note && !is_named) {
            return Ok(());
        }
        // A length may be written `/24`, or by a spreadsheet as `24.0`.
        let digits = text.strip_prefix('/').unwrap_or(text);
        if let Ok(number) = digits.strip_suffix(".0").unwrap_or(digits).parse() {
            self.kind =
                if text.starts_with('/') && number <= 128 { Kind::Length } else { self.kind };
            self.value = Value::Number(number);
            return Ok(());
        }
        let is_damaged = || self.kind.is_for_addresses() && entry::resembles_address(text);
        match entry::parse(text) {
            Ok(Some(entry)) => self.value = Value::Entry(entry),
            _ if self.choice == Choice::Passed => {}
            none => ensure!(none?.is_none() && !is_named && !is_damaged(), self.not_an_entry()),
        }
        Ok(())
    }

    pub fn entry(&self) -> Option<Entry> {
        if let Value::Entry(entry) = self.value { Some(entry) } else { None }
    }

    pub fn text(&self) -> &str {
        if let Value::Text(text) = &self.value { text.trim_ascii() } else { "" }
    }

    pub fn mark(&self) -> Option<Mark> {
        Mark::of(self.text())
    }

    /// The refusal of a field that should have held an entry.
    pub fn not_an_entry(&self) -> anyhow::Error {
        anyhow!(entry::not_an_entry(&match &self.value {
            Value::Entry(entry) => entry.bounds().0.to_string(),
            Value::Number(number) => number.to_string(),
            Value::Text(text) => text.to_string(),
        }))
    }
}

/// At most one entry for IPv4 and one for IPv6, each with the index of its field.
pub type Entries = [Option<(usize, Entry)>; 2];

/// `path` is what stands before a field's label in a `#KEY`.
#[inline]
pub fn entries(fields: &[Field], path: &str) -> Result<Entries> {
    let key = |field: &Field| format!("{}{}", excerpt(path, 200), field.label);
    let (mut found, mut seen): (Entries, _) = ([None; 2], 0);
    for (index, field) in fields.iter().enumerate() {
        let Some(entry) = field.entry().filter(|_| field.choice != Choice::Passed) else {
            continue;
        };
        seen += 1;
        ensure!(seen <= MAX_ADDRESSES, "it has many addresses; {}", name_one(&[key(field)]));
        let entry = match entry {
            mask if mask.as_netmask().is_some()
                && (field.kind == Kind::Length || has_host(fields)) =>
            {
                continue;
            }
            Entry::Address(address) => complete(address, field, fields).map_err(|error| {
                anyhow!("{error}; to read {address} alone, {}", name_one(&[key(field)]))
            })?,
            whole => whole,
        };
        let (earlier, same) = *found[entry.family()].get_or_insert((index, entry));
        if earlier != index && same.bounds() != entry.bounds() {
            let fix = name_one(&[key(&fields[earlier]), key(field)]);
            bail!("it has two addresses; write one, or a range as FIRST-LAST, or {fix}");
        }
    }
    Ok(found)
}

/// Refuses a record with no entry, if one of its fields was meant to hold one.
pub fn check_is_empty(fields: &[Field]) -> Result<()> {
    let is_meant = |field: &&Field| {
        let is_for_entries = matches!(field.kind, Kind::Address | Kind::Prefix);
        match &field.value {
            _ if field.choice == Choice::Passed || field.kind == Kind::Note => false,
            Value::Text(text) => is_for_entries || entry::resembles_address(text),
            // A number this large is an address that was written as an integer.
            Value::Number(number) => is_for_entries && *number >= 1 << 24,
            Value::Entry(_) => false,
        }
    };
    fields.iter().find(is_meant).map_or(Ok(()), |field| Err(field.not_an_entry()))
}

/// The fix for any list with two readings.
pub fn name_one(keys: &[impl AsRef<str>]) -> String {
    let mut keys: Vec<&str> = keys.iter().map(|key| excerpt(key.as_ref(), 200)).collect();
    keys.retain(|key| !key.is_empty());
    format!("add #{} to the file's name or URL", keys.join(" or #"))
}

/// Whether there is an address that a netmask could belong to.
fn has_host(fields: &[Field]) -> bool {
    fields.iter().filter_map(Field::entry).any(|entry| entry.as_netmask().is_none())
}

/// Joins a bare address to the other end, the length or the netmask beside it.
fn complete(address: IpAddr, own: &Field, fields: &[Field]) -> Result<Entry> {
    let alone = Entry::Address(address);
    let mut joined = None;
    for field in fields.iter().filter(|field| !std::ptr::eq(*field, own)) {
        joined = Some(match (own.kind, field.kind, &field.value) {
            (_, _, Value::Entry(other)) if other.family() != alone.family() => continue,
            (Kind::Start, Kind::End, Value::Entry(Entry::Address(last))) => {
                return Entry::range(address, *last);
            }
            (Kind::End, Kind::Start, Value::Entry(Entry::Address(first))) => {
                return Entry::range(*first, address);
            }
            (_, Kind::Length | Kind::Prefix, Value::Number(length)) => {
                Entry::network(address, *length)
            }
            (_, _, Value::Entry(mask)) if let Some(length) = mask.as_netmask() => {
                Entry::network(address, length)
            }
            (_, Kind::Length, Value::Text(text)) => Err(anyhow!(entry::not_a_length(text))),
            (_, Kind::Size, Value::Number(2..)) if joined.is_none() => {
                Err(anyhow!("it has a size beside it; write it as a prefix or a range"))
            }
            _ => continue,
        });
    }
    match joined {
        Some(Err(_)) | None if own.choice == Choice::Named => Ok(alone),
        None if matches!(own.kind, Kind::Start | Kind::End) => bail!("the other end is missing"),
        joined => joined.unwrap_or(Ok(alone)),
    }
}
