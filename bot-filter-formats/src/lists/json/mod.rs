//! Reads JSON and JSON Lines of any shape, without building the document in memory.
//!
//! Every string that is an entry counts, unless the shape says that some of them only describe the
//! others. Then the list is refused with both keys, and the source's `#key` chooses.

mod array;
mod object;
mod place;
#[cfg(test)]
mod tests;
mod walk;

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use serde::de::{self, DeserializeSeed};
use serde_json::value::RawValue;

use self::{
    array::Array,
    place::{Place, Sort},
    walk::Walk,
};
use super::{
    doubt::{Actions, Numbers},
    name::Name,
    range::Entry,
    record::{Field, two_keys},
    switch::Switch,
};
use crate::{policy::list::Format, text::excerpt};

/// The `#key` that reads every address, whatever its key.
const EVERY_KEY: &str = "*";
const MAX_KNOWN_KEYS: usize = 64;

pub fn read(text: &str, format: &Format, key: Option<&str>) -> Result<Vec<IpNet>> {
    let new_reader = || Reader {
        service: format.service.as_deref(),
        key: key.filter(|key| *key != EVERY_KEY),
        reads_every_key: key == Some(EVERY_KEY),
        ..Reader::default()
    };
    // One sound document is the usual case, and needs only one pass.
    let mut reader = new_reader();
    let mut whole = serde_json::Deserializer::from_str(text);
    if reader.read_document(&mut whole, false).is_ok() && whole.end().is_ok() {
        return reader.finish();
    }
    reader = new_reader();
    let mut documents =
        serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().peekable();
    let mut is_json_lines = false;
    while let Some(document) = documents.next() {
        let document = document.context("it is not complete, valid JSON")?;
        is_json_lines |= documents.peek().is_some();
        reader.read_document(document, is_json_lines)?;
    }
    reader.finish()
}

/// The first entry of one sort.
struct Example {
    sort: Sort,
    path: String,
    /// Its index among the prefixes.
    at: usize,
}

struct KnownKey {
    text: String,
    name: Name,
    texts: Texts,
}

/// The strings of one key or array. Where some are entries, the others are damaged entries.
#[derive(Default)]
struct Texts {
    has_entry: bool,
    other: Option<String>,
}

impl Texts {
    fn note(&mut self, text: &str, is_entry: bool) -> Result<()> {
        self.has_entry |= is_entry;
        if !is_entry && self.other.is_none() && !text.is_empty() && !text.starts_with('#') {
            self.other = Some(text.into());
        }
        match &self.other {
            Some(other) if self.has_entry => bail!(not_a_prefix(other)),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Reader<'de> {
    service: Option<&'de str>,
    key: Option<&'de str>,
    reads_every_key: bool,
    has_seen_key: bool,
    /// The keys that lead to the present value, each with a dot after it.
    path: String,
    /// The path of the latest entry, for a message.
    latest_path: String,
    /// The fields of every object that is still open.
    fields: Vec<Field<'de>>,
    /// The same few keys come again in every item.
    keys: Vec<KnownKey>,
    examples: Vec<Example>,
    numbers: Numbers,
    actions: Actions,
    prefixes: Vec<IpNet>,
    /// serde's errors hold only text, so the real one waits here.
    refusal: Option<anyhow::Error>,
}

impl<'de> Reader<'de> {
    fn read_document(
        &mut self,
        document: impl de::Deserializer<'de, Error = serde_json::Error>,
        is_item: bool,
    ) -> Result<()> {
        let is_chosen = self.key.is_none();
        let place = Place { is_item, is_listed: is_item, is_chosen, ..Place::default() };
        match (Walk { reader: self, place }).deserialize(document) {
            Ok(_) => Ok(()),
            Err(error) => Err(self.refusal.take().unwrap_or_else(|| error.into())),
        }
    }

    fn finish(self) -> Result<Vec<IpNet>> {
        if let Some(key) = self.key {
            ensure!(self.has_seen_key, "it has no key {key:?}; correct or remove #{key}");
        }
        if let [one, other, ..] = &self.examples[..]
            && !self.reads_every_key
        {
            bail!("{}, or #{EVERY_KEY} for all", two_keys(&one.path, &other.path));
        }
        self.numbers
            .check("entry", "add #* to the file's name or URL to read the address alone")?;
        Ok(self.prefixes)
    }

    /// Hands a refusal through serde.
    fn pass<T, E: de::Error>(&mut self, outcome: Result<T>) -> Result<T, E> {
        outcome.map_err(|error| {
            self.refusal = Some(match self.path.strip_suffix('.') {
                Some(path) => error.context(format!("in {:?}", excerpt(path, 200))),
                None => error,
            });
            E::custom("refused")
        })
    }

    fn name(&mut self, key: &str) -> Name {
        if let Some(known) = self.keys.iter().find(|known| known.text == key) {
            return known.name;
        }
        let name = Name::of(key);
        if self.keys.len() == MAX_KNOWN_KEYS {
            self.keys.pop();
        }
        self.keys.push(KnownKey { text: key.into(), name, texts: Texts::default() });
        name
    }

    /// Whether the path ends with the source's key.
    fn is_at_key(&self) -> bool {
        let (Some(key), Some(path)) = (self.key, self.path.strip_suffix('.')) else { return false };
        let split = path.len().checked_sub(key.len()).and_then(|at| path.split_at_checked(at));
        split.is_some_and(|(above, end)| {
            end.eq_ignore_ascii_case(key) && (above.is_empty() || above.ends_with('.'))
        })
    }

    /// `label` is the entry's key, unless the path ends with it already.
    fn add(&mut self, entry: Entry, place: Place, label: &str) -> Result<()> {
        self.latest_path.clear();
        self.latest_path.extend([&self.path, label]);
        let path = self.latest_path.strip_suffix('.').unwrap_or(&self.latest_path);
        // An error message that quotes the caller's address is not a list of one.
        if let Entry::Address(address) = entry {
            ensure!(
                place.is_listed || self.key.is_some() || self.reads_every_key,
                "{path:?} holds {address}, but is not in a list; name the key to read by adding \
                 #KEY to the file's name or URL, or #{EVERY_KEY} for all"
            );
        }
        let sort = place.sort();
        if !self.examples.iter().any(|example| example.sort == sort) {
            let path = excerpt(path, 200).into();
            self.examples.push(Example { sort, path, at: self.prefixes.len() });
        }
        entry.add_to(&mut self.prefixes)
    }

    fn forget_from(&mut self, start: usize) {
        self.prefixes.truncate(start);
        self.examples.retain(|example| example.at < start);
    }
}

fn ends_with_in_any_case(text: &str, end: &str) -> bool {
    let found = text.len().checked_sub(end.len()).and_then(|start| text.get(start..));
    found.is_some_and(|found| found.eq_ignore_ascii_case(end))
}

fn not_a_prefix(text: &str) -> String {
    format!("{:?} is not a prefix; correct it, or name another key with #KEY", excerpt(text, 60))
}

/// What is left of a value for its object or array to read.
enum Scalar<'de> {
    Text(Cow<'de, str>),
    Number(u64),
    Bool(bool),
    /// An object or array, which has been read already, or a value that says nothing.
    Other,
}

impl Scalar<'_> {
    fn turns_off(&self, switch: Switch) -> bool {
        match self {
            Self::Text(text) => switch.is_turned_off_by(text),
            Self::Number(number) => switch.is_turned_off_by(&number.to_string()),
            Self::Bool(value) => switch.is_turned_off_by(&value.to_string()),
            Self::Other => false,
        }
    }
}
