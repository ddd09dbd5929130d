//! Reads the formats that lists are published in: JSON, JSON Lines, tables, rules and plain lines.
//!
//! A list never silently gains, loses or widens an entry. Whatever has two readings is refused,
//! with its place and the fix.

mod code_block;
mod doubt;
mod json;
mod lines;
mod name;
mod range;
mod record;
mod rules;
mod switch;
mod table;
mod text;

use std::io::Read;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;

use self::code_block::code_block;
use crate::policy::list::Format;

pub const MAX_BYTES: usize = 128 << 20;

/// What the configuration says about one source, beyond its list's format.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// What follows `#` in the source: the JSON key, the column or the ipset to read.
    pub key: Option<&'a str>,
    /// In a blocklist, a rule that allows an address is an exception and not an entry.
    pub is_blocklist: bool,
}

pub fn read(body: &[u8], format: &Format) -> Result<Vec<IpNet>> {
    read_source(body, format, Source::default())
}

pub fn read_source(body: &[u8], format: &Format, source: Source) -> Result<Vec<IpNet>> {
    let body = unpack(body, MAX_BYTES)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&body);
    ensure!(
        !text.bytes().take(512).any(|byte| byte == 0),
        "it is not text, but perhaps an archive, a workbook or UTF-16 with no byte order mark; \
         save the list itself as UTF-8 text or CSV"
    );
    let start = text.trim_start();
    if start.starts_with('<') && !rules::is_apache_section(start) {
        ensure!(format.html, "it is a web page, not a list; check the URL");
        return json::read(&code_block(start)?, format, source.key);
    }
    if start.starts_with(['{', '[']) && !starts_with_bracketed_address(start) {
        json::read(start, format, source.key)
    } else {
        text::read(&text, source)
    }
}

/// `[2001:db8::1]` starts as JSON does.
fn starts_with_bracketed_address(text: &str) -> bool {
    let inside = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    inside.is_some_and(|(inside, _)| range::bare_address(inside).is_some())
}

fn unpack(body: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    let reader = crate::unpack::unpack(body).context("it cannot be unpacked")?;
    let mut unpacked = Vec::new();
    let outcome = reader.take(max_bytes as u64 + 1).read_to_end(&mut unpacked);
    outcome.context("it is compressed, but damaged or cut off; fetch it again")?;
    ensure!(
        unpacked.len() <= max_bytes,
        "unpacked, it is larger than the limit of {} MiB",
        max_bytes >> 20
    );
    Ok(unpacked)
}

/// What the tests of each format share.
#[cfg(test)]
mod testing {
    use super::*;

    /// The prefixes with a space between them, or the refusal.
    pub fn outcome(body: impl AsRef<[u8]>, source: Source) -> Result<String, String> {
        let prefixes = read_source(body.as_ref(), &Format::default(), source)
            .map_err(|error| format!("{error:#}"))?;
        Ok(prefixes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
    }

    pub fn key(key: &str) -> Source<'_> {
        Source { key: Some(key), is_blocklist: false }
    }

    #[track_caller]
    pub fn assert_read(source: Source, cases: &[(&str, &str)]) {
        for (body, expected) in cases {
            assert_eq!(outcome(body, source).as_deref(), Ok(*expected), "{body}");
        }
    }

    #[track_caller]
    pub fn assert_refused(source: Source, cases: &[(&str, &str)]) {
        for (body, cause) in cases {
            let found = outcome(body, source);
            assert!(found.as_ref().is_err_and(|error| error.contains(cause)), "{body}: {found:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use niffler::Format::{Bzip, Gzip, Lzma, Zstd};

    use super::{testing::*, *};

    fn packed(format: niffler::Format, body: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        let writer = niffler::get_writer(Box::new(&mut packed), format, niffler::Level::One);
        writer.unwrap().write_all(body).unwrap();
        packed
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
            let expected = Ok("192.0.2.0/27 2001:db8::1/128".into());
            let marked = format!("\u{feff}{}", body.trim_start_matches('\u{feff}'));
            let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [body.as_bytes(), &utf16, &packed(Gzip, &utf16)] {
                assert_eq!(outcome(bytes, Source::default()), expected, "{body}");
            }
        }
    }

    #[test]
    fn a_compressed_list_is_read_whole_or_not_at_all() {
        for format in [Gzip, Bzip, Lzma, Zstd] {
            let both = [packed(format, b"192.0.2.1\n"), packed(format, b"192.0.2.2\n")].concat();
            let found = outcome(&both, Source::default());
            assert_eq!(found.as_deref(), Ok("192.0.2.1/32 192.0.2.2/32"), "{format:?}");
            let cut = outcome(&both[..both.len() - 6], Source::default());
            assert!(cut.is_err_and(|error| error.contains("cut off")), "{format:?}");
        }
    }

    #[test]
    fn the_limit_applies_after_unpacking() {
        let body = packed(Gzip, &vec![b'\n'; (1 << 20) + 1]);
        assert!(unpack(&body, 2 << 20).is_ok());
        assert!(unpack(&body, 1 << 20).unwrap_err().to_string().contains("limit of 1 MiB"));
    }

    #[test]
    fn what_is_no_list_is_named() {
        assert_read(Source::default(), &[("", ""), ("::1", "::1/128"), ("[::1]:80", "::1/128")]);
        assert_refused(
            Source::default(),
            &[
                ("<html>192.0.2.1</html>", "web page"),
                ("PK\x03\x04\x14\0\0\0", "archive"),
                ("1\x009\x002\x00", "UTF-16"),
            ],
        );
    }

    #[test]
    fn a_marked_list_is_found_in_a_page_and_filtered_by_service() {
        let format = Format { html: true, service: Some("EDGE".into()) };
        let page = r#"<p>192.0.2.9</p><code>{&quot;p":[{"ip_prefix":"192.0.2.1","service":"EDGE_1"},
            {"ip_prefix":"192.0.2.2","service":"VM"}]}</code>"#;
        assert_eq!(read(page.as_bytes(), &format).unwrap(), ["192.0.2.1/32".parse().unwrap()]);
    }
}
