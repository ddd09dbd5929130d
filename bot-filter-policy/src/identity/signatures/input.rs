//! Reads `Signature-Input`, `Signature` and `Signature-Agent`, within fixed limits.

use jiff::Timestamp;
use sfv::{Dictionary, InnerList, Item, ListEntry, Parameters, Parser};

use crate::{identity::failure::Failure, request::SignedParts};

const MAX_FIELD_BYTES: usize = 8 << 10;
const MAX_SIGNATURES: usize = 4;
const MAX_COMPONENTS: usize = 32;
const MAX_SKEW_SECONDS: i64 = 60;
const MAX_LIFE_SECONDS: i64 = 24 * 3600;

#[derive(Debug)]
pub struct Signature {
    /// The name that the signature covers. `None` if it covers none.
    pub agent: Option<String>,
    pub key_id: String,
    created: i64,
    expires: i64,
    pub(super) components: Vec<Item>,
    /// Its member of `Signature-Input` as it was received, without the label.
    pub(super) input: String,
    pub(super) bytes: Vec<u8>,
}

impl Signature {
    pub fn is_current(&self, now: Timestamp) -> bool {
        let valid = self.created - MAX_SKEW_SECONDS..=self.expires + MAX_SKEW_SECONDS;
        (0..=MAX_LIFE_SECONDS).contains(&(self.expires - self.created))
            && valid.contains(&now.as_second())
    }
}

/// The well-formed signatures that are meant for Web Bot Auth. There is at least one.
pub fn read(parts: &SignedParts) -> Result<Vec<Signature>, Failure> {
    let field = |name| parts.header(name).filter(|value| value.len() <= MAX_FIELD_BYTES);
    let inputs = members(field("signature-input").ok_or(Failure::Malformed)?);
    let values = field("signature").and_then(dictionary).ok_or(Failure::Malformed)?;
    if inputs.len() > MAX_SIGNATURES || values.len() > MAX_SIGNATURES {
        return Err(Failure::Malformed);
    }
    let read_one = |member| signature(member, &values, field("signature-agent"));
    let signatures: Vec<Signature> = inputs.into_iter().filter_map(read_one).collect();
    if signatures.is_empty() { Err(Failure::Malformed) } else { Ok(signatures) }
}

pub(super) fn dictionary(text: &str) -> Option<Dictionary> {
    Parser::new(text).parse().ok()
}

pub(super) fn text_of<'a>(parameters: &'a Parameters, name: &str) -> Option<&'a str> {
    Some(parameters.get(name)?.as_string()?.as_str())
}

/// Splits a dictionary at its commas. The parser does not keep a member's text, which is signed.
fn members(field: &str) -> Vec<&str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_separator = |each: char| {
        is_quoted ^= each == '"' && !is_escaped;
        is_escaped = each == '\\' && !is_escaped;
        each == ',' && !is_quoted
    };
    field.split(is_separator).map(str::trim).collect()
}

fn signature(member: &str, values: &Dictionary, agent_field: Option<&str>) -> Option<Signature> {
    let (label, input) = member.split_once('=')?;
    let ListEntry::InnerList(InnerList { items, params }) = dictionary(member)?.pop()?.1 else {
        return None;
    };
    let ListEntry::Item(value) = values.get(label)? else { return None };
    let names_the_site = |item: &Item| matches!(name_of(item), Some("@authority" | "@target-uri"));
    let repeats = |(index, item)| items[..index].contains(item);
    let is_sound = text_of(&params, "tag") == Some("web-bot-auth")
        && (!params.contains_key("alg") || text_of(&params, "alg") == Some("ed25519"))
        && items.len() <= MAX_COMPONENTS
        && items.iter().any(names_the_site)
        && !items.iter().enumerate().any(repeats);
    if !is_sound {
        return None;
    }
    let seconds = |name: &str| params.get(name)?.as_integer().map(i64::from);
    Some(Signature {
        agent: agent_field.and_then(|field| covered_agent(&items, field)),
        key_id: text_of(&params, "keyid")?.into(),
        created: seconds("created")?,
        expires: seconds("expires")?,
        input: input.into(),
        bytes: value.bare_item.as_byte_sequence()?.into(),
        components: items,
    })
}

pub(super) fn name_of(component: &Item) -> Option<&str> {
    Some(component.bare_item.as_string()?.as_str())
}

/// Anyone on the way can add to the header, so the name comes only from the part that is signed.
fn covered_agent(components: &[Item], field: &str) -> Option<String> {
    let component = components.iter().find(|item| name_of(item) == Some("signature-agent"))?;
    let entry = match (text_of(&component.params, "key"), dictionary(field)) {
        (Some(key), members) => members?.remove(key)?,
        (None, Some(mut members)) if members.len() == 1 => members.pop()?.1,
        (None, _) => ListEntry::Item(Parser::new(field).parse().ok()?),
    };
    let ListEntry::Item(item) = entry else { return None };
    name_of(&item).map(Into::into)
}
