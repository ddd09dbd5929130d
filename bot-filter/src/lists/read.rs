//! Reads the formats that lists are published in: JSON, JSON Lines and text.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use serde::de::{self, DeserializeSeed, Visitor};

use crate::policy::{
    address,
    list::{Format, check_total},
};
use crate::text::excerpt;

pub fn read(body: &[u8], format: &Format) -> Result<Vec<IpNet>> {
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    let start = text.trim_start();
    if start.starts_with('<') {
        ensure!(format.html, "it is a web page, not a list; check the URL");
        return read_json(&code_block(start)?, format);
    }
    let first_word = start.split_whitespace().next().unwrap_or_default();
    if start.starts_with(['{', '[']) && address::prefix(first_word).is_none() {
        read_json(start, format)
    } else {
        read_text(&text)
    }
}

fn code_block(page: &str) -> Result<String> {
    let page = scraper::Html::parse_document(page);
    (page.root_element().descendent_elements())
        .filter(|element| matches!(element.value().name(), "pre" | "code"))
        .map(|element| element.text().collect::<String>())
        .find(|text| text.trim_start().starts_with('{'))
        .context("the web page has no code block with JSON in it")
}

fn read_text(text: &str) -> Result<Vec<IpNet>> {
    let mut prefixes = Vec::new();
    let mut may_be_heading = true;
    for (index, line) in text.lines().enumerate() {
        for entry in line.split('\r') {
            let entry = entry.split(['#', ';']).next().unwrap_or_default();
            let mut columns = (entry.split(|each: char| each.is_whitespace() || each == ','))
                .map(|column| column.trim_matches(['"', '\'']))
                .filter(|column| !column.is_empty());
            let Some(first) = columns.next() else {
                continue;
            };
            let heading = std::mem::take(&mut may_be_heading);
            let number = index + 1;
            let Some(prefix) = address::prefix(first) else {
                if heading && is_column_name(first) {
                    continue;
                }
                bail!(
                    "line {number}: {:?} is not an address or prefix; correct it, or start the \
                     line with #",
                    excerpt(first, 60)
                );
            };
            // What is left of `203.0.113.0/24` may be `203.0.113.0/2`, a quarter of the internet.
            let is_cut = text.ends_with(first)
                && address::is_too_wide(&prefix)
                && first.split('/').next().and_then(address::address) != Some(prefix.network());
            ensure!(!is_cut, "line {number}: {first} looks cut off; complete it");
            let second = columns.find(|column| *column != "-");
            ensure!(
                second.and_then(address::prefix).is_none(),
                "line {number} has two addresses; write one address or prefix on each line"
            );
            prefixes.push(prefix);
            check_total(prefixes.len())?;
        }
    }
    Ok(prefixes)
}

fn is_column_name(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let known = ["ip", "cidr", "prefix", "network", "address", "subnet", "range"];
    known.iter().any(|name| word.starts_with(name))
}

fn read_json(text: &str, format: &Format) -> Result<Vec<IpNet>> {
    let mut prefixes = Vec::new();
    let mut documents = 0;
    for document in
        serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>()
    {
        let walk = Walk { prefixes: &mut prefixes, service: format.service.as_deref(), key: "" };
        walk.deserialize(document.context("it is not complete, valid JSON")?)?;
        documents += 1;
    }
    // An error message that quotes the caller's address is not a list of one.
    if documents == 1 && !text.contains('[') {
        prefixes.retain(|prefix| prefix.prefix_len() < prefix.max_prefix_len());
    }
    Ok(prefixes)
}

/// Collects every string that is an address or prefix, without building the document in memory.
struct Walk<'a> {
    prefixes: &'a mut Vec<IpNet>,
    service: Option<&'a str>,
    key: &'a str,
}

impl Walk<'_> {
    fn under<'b>(&'b mut self, key: &'b str) -> Walk<'b> {
        Walk { prefixes: self.prefixes, service: self.service, key }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($method:ident($($value:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<(), E> { Ok(()) })+
    };
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    ignore!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_unit());

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if let Some(prefix) = address::prefix(text) {
            self.prefixes.push(prefix);
            return check_total(self.prefixes.len()).map_err(E::custom);
        }
        // Skipping a damaged entry would turn a real crawler into an impostor.
        let key = self.key.to_ascii_lowercase();
        let holds_prefix = ["prefix", "cidr", "ip_address"].iter().any(|end| key.ends_with(end));
        if holds_prefix && !text.is_empty() {
            return Err(E::custom(format!("{:?} is not a prefix", excerpt(text, 60))));
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let key = self.key;
        while items.next_element_seed(self.under(key))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let before = self.prefixes.len();
        let mut wanted = true;
        while let Some(key) = fields.next_key::<String>()? {
            match self.service {
                Some(service) if key == "service" => {
                    wanted = fields.next_value::<String>()?.starts_with(service);
                }
                _ => fields.next_value_seed(self.under(&key))?,
            }
        }
        if !wanted {
            self.prefixes.truncate(before);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(body: &str, format: &Format) -> Result<Vec<String>> {
        Ok(read(body.as_bytes(), format)?.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn every_published_form_gives_the_same_prefixes() {
        for body in [
            r#"{"n":1,"prefixes":[{"ipv4Prefix":"192.0.2.0/27"},{"ipv6Prefix":"2001:db8::1"}]}"#,
            "{\"cidr\":\"192.0.2.0/27\"}\n{\"cidr\":\"2001:db8::1\"}\n{\"type\":\"metadata\"}\n",
            r#"{"addresses":["192.0.2.0/27"],"ipv6_addresses":["2001:db8::1"]}"#,
            "\u{feff}# note\r\n\r\n192.0.2.0/27 ; SBL1\r\n  2001:DB8::1\t7\r\n",
            "IP,score\r\"192.0.2.9/27\",3\r[2001:db8::1],4",
        ] {
            let found = strings(body, &Format::default()).unwrap();
            assert_eq!(found, ["192.0.2.0/27", "2001:db8::1/128"], "{body}");
        }
    }

    #[test]
    fn a_damaged_list_is_refused_with_its_cause() {
        for (body, cause) in [
            ("192.0.2.0/24\n192.0.2", "line 2"),
            ("192.0.2.1 - 192.0.2.9", "two addresses"),
            ("192.0.2.0/24\n203.0.113.0/2", "cut off"),
            (r#"{"prefixes":[{"ipv4Prefix":"192.0.2.0/24"}"#, "not complete"),
            (r#"{"prefixes":[{"ipv4Prefix":"192.0.2.0/33"}]}"#, "is not a prefix"),
            ("<html>192.0.2.1</html>", "web page"),
        ] {
            let error = strings(body, &Format::default()).unwrap_err();
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
    }

    #[test]
    fn an_error_that_quotes_an_address_holds_no_prefixes() {
        let found = strings(r#"{"error":"denied","ip":"192.0.2.1"}"#, &Format::default());
        assert!(found.unwrap().is_empty());
    }

    #[test]
    fn a_marked_list_is_found_in_a_page_and_filtered_by_service() {
        let format = Format { html: true, service: Some("EDGE".into()) };
        let page = r#"<p>192.0.2.9</p><code>{&quot;p":[{"ip_prefix":"192.0.2.1","service":"EDGE_1"},
            {"ip_prefix":"192.0.2.2","service":"VM"}]}</code>"#;
        assert_eq!(strings(page, &format).unwrap(), ["192.0.2.1/32"]);
    }
}
