//! Joins the fields of one table row or JSON object into the entry that they describe.

use std::{borrow::Cow, net::IpAddr};

use anyhow::{Context, Result, bail};

use super::{
    doubt::network_of_size,
    name::{Kind, Name},
    range::Entry,
};
use crate::text::excerpt;

#[derive(Clone, Copy)]
pub enum Value {
    Entry(Entry),
    Number(u64),
}

impl Value {
    /// Reads `24`, `/24` and a spreadsheet's `24.0`.
    pub fn number(text: &str) -> Option<Self> {
        let text = text.strip_prefix('/').unwrap_or(text);
        text.strip_suffix(".0").unwrap_or(text).parse().ok().map(Self::Number)
    }
}

/// How the source's `#key` bears on a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The key names this field, which settles any doubt about it.
    Named,
    /// There is no key, or it names something that holds this field.
    Open,
    /// The key names something else. This field can still complete that one's range.
    Passed,
}

pub struct Field<'a> {
    pub label: Cow<'a, str>,
    pub name: Name,
    pub value: Value,
    pub choice: Choice,
}

/// At most one entry for IPv4 and one for IPv6, each with the index of its field.
pub type Entries = [Option<(usize, Entry)>; 2];

/// `path` is what stands before a field's label in a `#key`.
pub fn entries(fields: &[Field], path: &str) -> Result<Entries> {
    let neighbours = Neighbours::of(fields);
    let mut found: Entries = [None; 2];
    for (index, field) in fields.iter().enumerate() {
        let Value::Entry(entry) = field.value else { continue };
        if field.choice == Choice::Passed || neighbours.netmask_at == Some(index) {
            continue;
        }
        let entry = match entry {
            Entry::Address(address) => neighbours.complete(field, address, path)?,
            whole => whole,
        };
        match found[entry.family()] {
            None => found[entry.family()] = Some((index, entry)),
            Some((_, earlier)) if earlier.bounds() == entry.bounds() => {}
            Some((earlier, _)) => {
                let [one, other] = [&fields[earlier], field].map(|field| &field.label);
                let keys = two_keys(&format!("{path}{one}"), &format!("{path}{other}"));
                bail!("{keys}; if they are a range, call them start and end");
            }
        }
    }
    Ok(found)
}

pub fn not_a_length(text: &str) -> String {
    format!("{:?} is not a prefix length or a netmask; correct it", excerpt(text, 60))
}

pub fn two_keys(one: &str, other: &str) -> String {
    format!(
        "both {one:?} and {other:?} hold addresses; name the one to read by adding #{one} or \
         #{other} to the file's name or URL"
    )
}

/// The fields that can make more of a bare address.
#[derive(Default)]
struct Neighbours {
    starts: [Option<IpAddr>; 2],
    ends: [Option<IpAddr>; 2],
    length: Option<u64>,
    size: Option<u64>,
    netmask_at: Option<usize>,
}

impl Neighbours {
    fn of(fields: &[Field]) -> Self {
        let mut found = Self::default();
        let addresses = fields.iter().filter(|field| matches!(field.value, Value::Entry(_)));
        let has_several = addresses.count() > 1;
        for (index, field) in fields.iter().enumerate() {
            match (field.name.kind, field.value) {
                (Kind::Start, Value::Entry(entry @ Entry::Address(address))) => {
                    found.starts[entry.family()] = Some(address);
                }
                (Kind::End, Value::Entry(entry @ Entry::Address(address))) => {
                    found.ends[entry.family()] = Some(address);
                }
                (kind, Value::Entry(entry)) if has_several || kind == Kind::Length => {
                    if let Some(length) = entry.as_netmask() {
                        (found.length, found.netmask_at) = (Some(length), Some(index));
                    }
                }
                (Kind::Size, Value::Number(size)) => found.size = Some(size),
                (_, Value::Number(length)) if field.name.may_be_length => {
                    found.length = Some(length);
                }
                _ => {}
            }
        }
        found
    }

    fn complete(&self, field: &Field, address: IpAddr, path: &str) -> Result<Entry> {
        let alone = Entry::Address(address);
        let (kind, label) = (field.name.kind, &field.label);
        let is_named = field.choice == Choice::Named;
        let fix = || format!("add #{path}{label} to the file's name or URL");
        match (kind, self.starts[alone.family()], self.ends[alone.family()]) {
            (Kind::Start, _, Some(last)) => return Entry::range(address, last),
            (Kind::End, Some(first), _) => return Entry::range(first, address),
            _ => {}
        }
        if let Some(length) = self.length {
            return match Entry::network(address, length) {
                Err(_) if is_named => Ok(alone),
                other => other.with_context(|| format!("to read {address} alone, {}", fix())),
            };
        }
        if is_named {
            return Ok(alone);
        }
        if let Some(prefix) = self.size.and_then(|size| network_of_size(address, size)) {
            bail!("{address} has a size beside it; write a range like {prefix}, or {}", fix());
        }
        if matches!(kind, Kind::Start | Kind::End) && field.name.needs_other_end {
            bail!("{label:?} is {address}, but the other end is missing; add it, or {}", fix());
        }
        Ok(alone)
    }
}
