//! Finds the entries among an object's keys and values.

use std::{collections::BTreeMap, net::IpAddr};

use anyhow::{Result, bail, ensure};
use serde_json::value::RawValue;

use super::{
    super::{
        doubt::Action,
        name::Kind,
        range::{self, Entry},
        record::{self, Choice, Field, Value, two_keys},
        switch::turned_off,
    },
    Place, Reader, Scalar, ends_with_in_any_case, not_a_prefix,
};

impl<'de> Reader<'de> {
    /// Reads the value of a key. Skipping a damaged entry would turn a crawler into an impostor.
    pub(super) fn value(
        &mut self,
        scalar: &Scalar,
        place: Place,
        key: &str,
    ) -> Result<Option<Value>> {
        let is_named = self.is_at_key();
        let text = match scalar {
            Scalar::Text(text) if place.name.kind != Kind::Note || is_named => text.trim(),
            Scalar::Number(number) => {
                let is_packed = place.name.kind == Kind::Address && *number >= 1 << 24;
                ensure!(!(is_packed && place.is_chosen), "{number} is not an address; use dots");
                return Ok(Some(Value::Number(*number)));
            }
            _ => return Ok(None),
        };
        let entry = match range::parse(text) {
            Err(_) if !place.is_chosen => None,
            other => other?,
        };
        if entry.is_none()
            && let Some(number) = Value::number(text)
        {
            return Ok(Some(number));
        }
        if place.name.is_for_addresses()
            && place.is_listed
            && place.is_chosen
            && !self.reads_every_key
            && let Some(known) = self.keys.iter_mut().find(|known| known.text == key)
        {
            known.texts.note(text, entry.is_some())?;
        }
        if let Some(entry) = entry {
            return Ok(Some(Value::Entry(entry)));
        }
        let ends_in = |end: &&str| ends_with_in_any_case(key, end);
        let is_damaged = match place.name.kind {
            _ if text.is_empty() => false,
            Kind::Length if place.is_listed => bail!(record::not_a_length(text)),
            _ if !place.is_chosen => false,
            _ if is_named || ["prefix", "cidr", "ip_address"].iter().any(ends_in) => true,
            Kind::Address => range::is_dotted(text) || range::resembles_address(text),
            Kind::Start | Kind::End => range::resembles_address(text),
            _ => false,
        };
        ensure!(!is_damaged, not_a_prefix(text));
        Ok(None)
    }

    /// `action` is what the object says should happen to its entries.
    pub(super) fn add_object(
        &mut self,
        fields: &[Field<'de>],
        place: Place,
        start: usize,
        action: Option<Action>,
    ) -> Result<()> {
        self.add_fields(fields, place, start)?;
        match action {
            Some(action) if place.is_item && self.prefixes.len() > start => {
                self.actions.note(action)
            }
            _ => Ok(()),
        }
    }

    /// Refuses the entries from `start` on, whose object `switch` has turned off.
    pub(super) fn check_none_since(&self, start: usize, switch: &str) -> Result<()> {
        match self.prefixes.get(start) {
            Some(prefix) if !self.reads_every_key => {
                bail!(turned_off(prefix, switch))
            }
            _ => Ok(()),
        }
    }

    /// Adds an entry that is itself a key. What stands under it only describes it.
    pub(super) fn add_keyed(&mut self, entry: Entry, details: &str, place: Place) -> Result<()> {
        ensure!(
            !matches!(details, "false" | "0"),
            "{} is marked {details}, which may make it an exception; remove it",
            entry.bounds().0
        );
        if details.starts_with('{') && !self.reads_every_key {
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(details)? {
                let (switch, value) = (self.name(&key).switch, value.get().trim_matches('"'));
                let is_off = switch.is_some_and(|switch| switch.is_turned_off_by(value));
                ensure!(!is_off, turned_off(entry.bounds().0, &key));
            }
        }
        if let Some(action) = Action::of(details.trim_matches('"')) {
            self.actions.note(action)?;
        }
        self.add(entry, Place { is_listed: true, ..place }, "")
    }

    /// Adds the entries of an object's own fields. `start` is where those nested in it begin.
    fn add_fields(&mut self, fields: &[Field<'de>], place: Place, start: usize) -> Result<()> {
        // Most items are one prefix and nothing else.
        if let [Field { value: Value::Entry(entry @ Entry::Prefix(_)), label, name, choice }] =
            fields
            && *choice != Choice::Passed
            && self.prefixes.len() == start
        {
            return self.add(*entry, place.under(*name, false), label);
        }
        let is_for_addresses = |field: &Field| field.name.is_for_addresses();
        let is_record = place.is_item || fields.iter().any(is_for_addresses);
        let found = match record::entries(fields, &self.path) {
            // In `{"office": …, "home": …}`, each key is only a name for its entry.
            Err(_) if self.reads_every_key || !is_record => return self.add_each(fields, place),
            other => other?,
        };
        let Some((first, _)) = found.into_iter().flatten().next() else { return Ok(()) };
        if self.prefixes.len() > start && !self.reads_every_key {
            let mut own = Vec::new();
            for (_, entry) in found.into_iter().flatten() {
                entry.add_to(&mut own)?;
            }
            // `#prefix` means an item's own prefix, and not its parent's as well.
            let is_named = place.is_item && fields[first].choice == Choice::Named;
            ensure!(
                is_named || own == self.prefixes[start..],
                two_keys(
                    &format!("{}{}", self.path, fields[first].label),
                    self.latest_path.trim_end_matches('.')
                )
            );
            self.forget_from(start);
        }
        for (index, entry) in found.into_iter().flatten() {
            if let Entry::Address(address) = entry {
                self.note_numbers_beside(&fields[index], address, fields);
            }
            self.add(entry, place.under(fields[index].name, false), &fields[index].label)?;
        }
        Ok(())
    }

    /// A `network` with no length may have it under a name that is not known here.
    fn note_numbers_beside(&mut self, own: &Field, address: IpAddr, fields: &[Field]) {
        let is_network = |end: &&str| ends_with_in_any_case(&own.label, end);
        if own.choice == Choice::Named || self.reads_every_key {
            return;
        }
        for field in fields.iter().filter(|field| field.name.kind == Kind::Unknown) {
            if let Value::Number(number) = field.value
                && ["net", "network", "prefix"].iter().any(is_network)
            {
                self.numbers.note(self.prefixes.len() + 1, address, number);
            }
        }
    }

    fn add_each(&mut self, fields: &[Field<'de>], place: Place) -> Result<()> {
        for field in fields.iter().filter(|field| field.choice != Choice::Passed) {
            if let Value::Entry(entry) = field.value {
                self.add(entry, place.under(field.name, false), &field.label)?;
            }
        }
        Ok(())
    }
}
