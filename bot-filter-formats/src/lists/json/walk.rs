//! Hands each value of a document to the reader, as serde parses it.

use std::{borrow::Cow, fmt};

use anyhow::anyhow;
use serde::{
    Deserialize,
    de::{self, DeserializeSeed, Visitor},
};
use serde_json::value::RawValue;

use super::{Array, EVERY_KEY, Place, Reader, Scalar, ends_with_in_any_case};
use crate::lists::{
    doubt::Action,
    name::Kind,
    range,
    record::{Choice, Field},
};

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) struct Walk<'a, 'de> {
    pub(super) reader: &'a mut Reader<'de>,
    pub(super) place: Place,
}

impl<'de> DeserializeSeed<'de> for Walk<'_, 'de> {
    type Value = Scalar<'de>;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, 'de> {
    type Value = Scalar<'de>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Scalar::Other)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Scalar::Bool(value))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(Scalar::Other)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Scalar::Number(number))
    }

    /// Spreadsheets and data frames write the length 24 as `24.0`.
    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(number.to_string().parse().map_or(Scalar::Other, Scalar::Number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let Self { reader, place } = self;
        let is_range = ends_with_in_any_case(&reader.path, "range.");
        let mut array = Array { is_row: place.is_item || is_range, ..Array::default() };
        let place = Place { is_item: true, is_listed: true, ..place };
        while let Some(item) = items.next_element_seed(Walk { reader, place })? {
            if place.is_chosen {
                let added = reader.add_item(&item, place, &mut array);
                reader.pass(added)?;
            }
        }
        if array.is_row && array.has_pair && array.entries == 2 && !reader.reads_every_key {
            return reader.pass(Err(anyhow!(
                "a pair of addresses may be the ends of a range; write it as \"FIRST-LAST\", or \
                 add #{EVERY_KEY} to the file's name or URL to read two addresses"
            )));
        }
        Ok(Scalar::Other)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let Self { reader, place } = self;
        let (start, first_field) = (reader.prefixes.len(), reader.fields.len());
        let path_length = reader.path.len();
        let mut is_wanted = true;
        let mut action = None;
        let mut turned_off_by = None;
        while let Some(Key(key)) = map.next_key()? {
            let parsed = if place.is_chosen { range::parse(&key) } else { Ok(None) };
            if let Some(entry) = reader.pass(parsed)? {
                let details = map.next_value::<&RawValue>()?;
                let added = reader.add_keyed(entry, details.get(), place);
                reader.pass(added)?;
                continue;
            }
            reader.path.extend([&key, "."]);
            let is_named = reader.is_at_key();
            reader.has_seen_key |= is_named;
            let name = reader.name(&key);
            let below = place.under(name, is_named);
            // `{"start": {"ip": …}, "end": {"ip": …}}` must not pass for two addresses.
            let below = Place { is_aside: below.is_aside || name.kind == Kind::End, ..below };
            let scalar = map.next_value_seed(Walk { reader, place: below })?;
            let value = reader.value(&scalar, below, &key);
            let value = reader.pass(value)?;
            reader.path.truncate(path_length);
            if let Scalar::Text(text) = &scalar {
                match reader.service {
                    Some(service) if key == "service" => is_wanted = text.starts_with(service),
                    _ if name.is_verdict => action = Action::of(text).or(action),
                    _ => {}
                }
            }
            if below.is_chosen && name.switch.is_some_and(|switch| scalar.turns_off(switch)) {
                turned_off_by = Some(key.clone());
            }
            if let Some(value) = value {
                let choice = match (is_named, below.is_chosen) {
                    (true, _) => Choice::Named,
                    (false, true) => Choice::Open,
                    (false, false) => Choice::Passed,
                };
                reader.fields.push(Field { label: key, name, value, choice });
            }
        }
        let mut fields = std::mem::take(&mut reader.fields);
        let added = if is_wanted {
            reader.add_object(&fields[first_field..], place, start, action)
        } else {
            reader.forget_from(start);
            Ok(())
        };
        fields.truncate(first_field);
        reader.fields = fields;
        reader.pass(added)?;
        if let Some(switch) = turned_off_by {
            let checked = reader.check_none_since(start, &switch);
            reader.pass(checked)?;
        }
        Ok(Scalar::Other)
    }
}
