//! Reads the spellings of one entry: an address, a prefix, a netmask, a wildcard or a range.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;

use crate::{policy::address, text::excerpt};

/// Word processors and spreadsheets turn a hyphen into one of the longer dashes.
const RANGE_SIGNS: [&str; 5] = ["-", "\u{2013}", "\u{2014}", "..", "to "];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// An address with no length, which a neighbouring field may still supply.
    Address(IpAddr),
    Prefix(IpNet),
    /// The first and last address. They are of one family, and in order.
    Range(IpAddr, IpAddr),
}

impl Entry {
    pub fn range(first: IpAddr, last: IpAddr) -> Result<Self> {
        ensure!(first.is_ipv4() == last.is_ipv4(), "{first}-{last} mixes families; correct it");
        ensure!(first <= last, "{first}-{last} ends before it starts; put the lower address first");
        Ok(Self::Range(first, last))
    }

    /// Host bits are refused, since an interface is written this way too and means one address.
    pub fn network(first: IpAddr, length: u64) -> Result<Self> {
        let prefix = u8::try_from(length).ok().and_then(|length| IpNet::new(first, length).ok());
        let prefix = prefix
            .with_context(|| format!("{length} is not a prefix length for {first}; correct it"))?;
        ensure!(
            prefix.network() == first,
            "{first} is not the start of a /{length}; write {} for the network, or {first} alone",
            prefix.trunc()
        );
        Ok(Self::Prefix(prefix))
    }

    pub fn bounds(self) -> (IpAddr, IpAddr) {
        match self {
            Self::Address(address) => (address, address),
            Self::Prefix(prefix) => (prefix.network(), prefix.broadcast()),
            Self::Range(first, last) => (first, last),
        }
    }

    /// An index for what is kept once for IPv4 and once for IPv6.
    pub fn family(self) -> usize {
        usize::from(self.bounds().0.is_ipv6())
    }

    /// The length that this stands for, if it is a netmask. No host's address starts with 255.
    pub fn as_netmask(self) -> Option<u64> {
        let Self::Address(IpAddr::V4(mask)) = self else { return None };
        ipnet::ipv4_mask_to_prefix(mask).ok().filter(|length| *length >= 8).map(u64::from)
    }
}

/// Reads all of `text` as one entry. Other text is `None`, and an entry with a fault is an error.
#[inline]
pub fn parse(text: &str) -> Result<Option<Entry>> {
    Ok(leading(text)?.filter(|(_, rest)| rest.is_empty()).map(|(entry, _)| entry))
}

/// Like [`parse`], where nothing but an entry may stand.
pub fn require(text: &str) -> Result<Entry> {
    parse(text)?.with_context(|| not_an_entry(text))
}

pub fn not_an_entry(text: &str) -> String {
    format!("{:?} is not an address, prefix or range; correct or remove it", excerpt(text, 60))
}

/// Whether `text` is an entry, with or without a fault.
pub fn is_entry(text: &str) -> bool {
    !matches!(parse(text), Ok(None))
}

/// Reads the entry at the start of `text`, and returns what follows it.
#[inline]
pub fn leading(text: &str) -> Result<Option<(Entry, &str)>> {
    // Nearly every entry is plain. Reading those in one pass keeps long lists fast.
    let is_over = |rest: &str| {
        matches!(
            rest.as_bytes(),
            [] | [b',' | b';', ..]
                | [b'\t' | b' ', b'#' | b';', ..]
                | [b'\t' | b' ', b'0'..=b'9']
                | [b'\t' | b' ', b'0'..=b'9', b'0'..=b'9']
        )
    };
    let may_start = text.starts_with(|c: char| c.is_ascii_hexdigit() || c == ':' || c == '[');
    if !may_start || !text.bytes().take(6).any(|byte| byte == b'.' || byte == b':') {
        return Ok(None);
    }
    match leading_plain(text) {
        Some((entry, rest)) if is_over(rest) => Ok(Some((entry, rest))),
        _ => leading_any(text),
    }
}

fn leading_plain(text: &str) -> Option<(Entry, &str)> {
    let v4 = || {
        let (first, mut rest) = leading_byte(text)?;
        let mut octets = [first; 4];
        for octet in &mut octets[1..] {
            (*octet, rest) = leading_byte(rest.strip_prefix('.')?)?;
        }
        Some((IpAddr::from(octets), rest))
    };
    let v6 = || {
        let (word, rest) = Some(split_word(text)).filter(|(word, _)| word.contains(':'))?;
        let address = IpAddr::V6(word.parse().ok()?);
        (address.to_canonical() == address).then_some((address, rest))
    };
    let (address, rest) = v4().or_else(v6)?;
    let Some(rest) = rest.strip_prefix('/') else { return Some((Entry::Address(address), rest)) };
    let (length, rest) = leading_byte(rest)?;
    Some((Entry::Prefix(IpNet::new(address, length).ok()?.trunc()), rest))
}

/// A leading zero is refused, since some programs read it as octal.
#[inline]
fn leading_byte(text: &str) -> Option<(u8, &str)> {
    let digits = text.bytes().take(3).take_while(u8::is_ascii_digit);
    let (length, number) = digits.fold((0, 0), |(length, number), digit| {
        (length + 1, number * 10 + u16::from(digit - b'0'))
    });
    let is_decimal = length == 1 || (length > 1 && !text.starts_with('0'));
    u8::try_from(number).ok().filter(|_| is_decimal).map(|number| (number, &text[length..]))
}

fn leading_any(text: &str) -> Result<Option<(Entry, &str)>> {
    let (word, rest) = split_word(text);
    let Some(first) = address::address(word) else { return Ok(wildcard(word).zip(Some(rest))) };
    let next = rest.trim_start();
    let after = |sign: &str| {
        let (start, after) = next.split_at_checked(sign.len())?;
        start.eq_ignore_ascii_case(sign).then(|| split_word(after.trim_start()))
    };
    let is_number = |(word, _): &(&str, &str)| word.starts_with(|c: char| c.is_ascii_digit());
    let bare_mask = || next.starts_with("255.").then(|| split_word(next));
    let length = ["/", "mask ", "netmask "].into_iter().find_map(after).or_else(bare_mask);
    if let Some((length, rest)) = length.filter(is_number) {
        // `203.0.113.9/24`, with no spaces, is a usual way to write the network.
        let entry = match address::prefix(&text[..text.len() - rest.len()]) {
            Some(prefix) => Entry::Prefix(prefix),
            None => Entry::network(first, prefix_length(length)?)?,
        };
        return Ok(Some((entry, rest)));
    }
    if let Some((last, rest)) = RANGE_SIGNS.into_iter().find_map(after) {
        if let Some(last) = address::address(last) {
            return Ok(Some((Entry::range(first, last)?, rest)));
        }
        let starts_alike = last.contains('.') && word.split('.').next() == last.split('.').next();
        let may_be_octet = last.parse::<u8>().is_ok() && rest.trim().is_empty();
        ensure!(
            !(starts_alike || may_be_octet || resembles_address(last)),
            "{first} - {} may be a range; write both ends in full, or put # before the note",
            excerpt(last, 60)
        );
    }
    Ok(Some((Entry::Address(first), rest)))
}

/// Splits `text` after the characters that an address, with its brackets and port, may hold.
fn split_word(text: &str) -> (&str, &str) {
    let bytes = text.as_bytes();
    let is_outside = |at: &usize| match bytes[*at] {
        b'.' => bytes.get(at + 1) == Some(&b'.'),
        byte => !(byte.is_ascii_hexdigit() || matches!(byte, b':' | b'[' | b']' | b'*')),
    };
    text.split_at((0..bytes.len()).find(is_outside).unwrap_or(bytes.len()))
}

/// Cisco's inverse masks, such as `0.0.0.255`, are refused.
fn prefix_length(text: &str) -> Result<u64> {
    let as_mask = || Entry::Address(text.parse().ok()?).as_netmask();
    text.parse().ok().or_else(as_mask).with_context(|| not_a_length(text))
}

pub fn not_a_length(text: &str) -> String {
    format!("{:?} is not a prefix length or a netmask; correct it", excerpt(text, 60))
}

/// Reads `203.0.113.*` and `198.51.*.*`.
fn wildcard(word: &str) -> Option<Entry> {
    let fixed = word.strip_suffix(".*")?.trim_end_matches(".*");
    let stars = (word.len() - fixed.len()) / 2;
    let network: Ipv4Addr = format!("{fixed}{}", ".0".repeat(stars)).parse().ok()?;
    Entry::network(network.into(), 32 - 8 * stars as u64).ok()
}

/// Whether the start of `text` was surely meant as an address. Dates and times are not.
pub fn resembles_address(text: &str) -> bool {
    let word = split_word(text).0.trim_end_matches('.');
    let count = |wanted: u8| word.bytes().filter(|byte| *byte == wanted).count();
    word.len() > 4 && (count(b'.') >= 3 || count(b':') > 5 || word.contains("::"))
}

/// Removes the spaces and quotes around a cell or word, and the `=` of a spreadsheet's `="…"`.
pub fn unquote(text: &str) -> &str {
    if let [first, .., last] = text.as_bytes()
        && first.is_ascii_alphanumeric()
        && last.is_ascii_alphanumeric()
    {
        return text;
    }
    text.trim_matches(|each: char| each.is_whitespace() || matches!(each, '"' | '\'' | '='))
}
