//! Reads the spellings of one entry: an address, a prefix, a netmask, a wildcard or a range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};
use ipnet::{IpNet, Ipv4Subnets, Ipv6Subnets};

use crate::{
    policy::{address, list::check_total},
    text::excerpt,
};

/// Word processors and spreadsheets turn a hyphen into one of the longer dashes.
pub const DASHES: [char; 3] = ['-', '\u{2013}', '\u{2014}'];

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
        ensure!(
            first.is_ipv4() == last.is_ipv4(),
            "{first}-{last} mixes IPv4 and IPv6; correct it"
        );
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
        usize::from(match self {
            Self::Address(first) | Self::Range(first, _) => first.is_ipv6(),
            Self::Prefix(prefix) => prefix.addr().is_ipv6(),
        })
    }

    /// The length that this stands for, if it is a netmask. No host's address starts with 255.
    pub fn as_netmask(self) -> Option<u64> {
        match self {
            Self::Address(mask @ IpAddr::V4(v4)) if v4.octets()[0] == 255 => mask_length(mask),
            _ => None,
        }
    }

    /// Appends the fewest prefixes that cover exactly this entry.
    pub fn add_to(self, prefixes: &mut Vec<IpNet>) -> Result<()> {
        match self {
            Self::Address(address) => prefixes.push(address.into()),
            Self::Prefix(prefix) => prefixes.push(prefix),
            Self::Range(IpAddr::V4(first), IpAddr::V4(last)) => {
                prefixes.extend(Ipv4Subnets::new(first, last, 0).map(IpNet::V4));
            }
            Self::Range(IpAddr::V6(first), IpAddr::V6(last)) => {
                prefixes.extend(Ipv6Subnets::new(first, last, 0).map(IpNet::V6));
            }
            Self::Range(..) => unreachable!("`Entry::range` refuses two families"),
        }
        check_total(prefixes.len())
    }
}

/// Reads all of `text` as one entry. Other text is `None`, and an entry with a fault is an error.
pub fn parse(text: &str) -> Result<Option<Entry>> {
    if let Some((entry, "")) = leading_plain(text) {
        return Ok(Some(entry));
    }
    // Most notes and numbers end here, which keeps long lists fast.
    let may_start = |byte: u8| byte.is_ascii_hexdigit() || byte == b':' || byte == b'[';
    if !text.bytes().next().is_some_and(may_start) || !may_hold_address(text) {
        return Ok(None);
    }
    if let Some((network, length)) = text.split_once('/') {
        return match address::prefix(text) {
            Some(prefix) => Ok(Some(Entry::Prefix(prefix))),
            None => with_length(network, length.trim()),
        };
    }
    if let Some(address) = bare_address(text) {
        return Ok(Some(Entry::Address(address)));
    }
    let ends = (text.split_once(DASHES))
        .or_else(|| text.split_once(".."))
        .or_else(|| text.split_once(" to "))
        .or_else(|| text.split_once(" TO "));
    if let Some((first, last)) = ends {
        return between(first.trim(), last.trim());
    }
    if let Some((network, rest)) = text.split_once(char::is_whitespace) {
        return with_netmask(network, rest.trim());
    }
    Ok(wildcard(text))
}

/// Every address has a dot or a colon.
pub fn may_hold_address(text: &str) -> bool {
    text.bytes().any(|byte| byte == b'.' || byte == b':')
}

/// Reads a plainly written address or prefix from the start of `text`, and returns what follows.
///
/// Nearly every entry is written so. Reading it in one pass pays for the checks on the rest of
/// its line.
pub fn leading_plain(text: &str) -> Option<(Entry, &str)> {
    let (address, rest) = leading_v4(text).or_else(|| leading_v6(text))?;
    let Some(rest) = rest.strip_prefix('/') else { return Some((Entry::Address(address), rest)) };
    let (length, rest) = leading_byte(rest)?;
    Some((Entry::Prefix(IpNet::new(address, length).ok()?.trunc()), rest))
}

fn leading_v4(text: &str) -> Option<(IpAddr, &str)> {
    let (first, mut rest) = leading_byte(text)?;
    let mut octets = [first; 4];
    for octet in &mut octets[1..] {
        (*octet, rest) = leading_byte(rest.strip_prefix('.')?)?;
    }
    Some((octets.into(), rest))
}

fn leading_v6(text: &str) -> Option<(IpAddr, &str)> {
    let length = text.bytes().take_while(|byte| byte.is_ascii_hexdigit() || *byte == b':').count();
    let (address, rest) = text.split_at(length);
    if !may_hold_address(address) {
        return None;
    }
    let address: Ipv6Addr = address.parse().ok()?;
    address.to_ipv4_mapped().is_none().then_some((address.into(), rest))
}

/// A leading zero is refused, since some programs read it as octal.
fn leading_byte(text: &str) -> Option<(u8, &str)> {
    let digit = |at: usize| text.as_bytes().get(at)?.checked_sub(b'0').filter(|digit| *digit < 10);
    match (digit(0)?, digit(1)) {
        (ones, None) => Some((ones, &text[1..])),
        (0, Some(_)) => None,
        (first, Some(second)) => match digit(2) {
            None => Some((first * 10 + second, &text[2..])),
            Some(ones) => {
                Some(((first * 10 + second).checked_mul(10)?.checked_add(ones)?, &text[3..]))
            }
        },
    }
}

/// Like [`parse`], where nothing but an entry may stand.
pub fn require(text: &str) -> Result<Entry> {
    parse(text)?.with_context(|| not_an_entry(text))
}

pub fn not_an_entry(text: &str) -> String {
    format!(
        "{:?} is not an address, prefix or range; correct it, or start the line with #",
        excerpt(text, 60)
    )
}

/// Whether `text` is an entry, with or without a fault.
pub fn is_entry(text: &str) -> bool {
    !matches!(parse(text), Ok(None))
}

pub fn bare_address(text: &str) -> Option<IpAddr> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Some(address.to_canonical());
    }
    // `address` ignores whatever follows a zone or a bracket, which may be the rest of a range.
    let has_more = text.split_once(['%', ']']).is_some_and(|(_, rest)| {
        rest.starts_with("2F") || rest.starts_with("2f") || rest.matches(':').count() > 1
    });
    if has_more { None } else { address::address(text) }
}

/// Whether the first word was surely meant as an address. Dates and times are not.
pub fn resembles_address(text: &str) -> bool {
    let word = text.split([' ', ',', ';']).next().unwrap_or_default();
    let is_v6 = (word.contains("::") || word.matches(':').count() > 5)
        && word.contains(|each: char| each.is_ascii_digit())
        && word.chars().all(|each| each.is_ascii_hexdigit() || ":./-[]".contains(each));
    is_v6 || (is_dotted(word) && word.matches('.').count() >= 3 && !is_date_range(word))
}

fn is_date_range(word: &str) -> bool {
    word.contains('-') && word.split('-').all(|part| part.matches('.').count() == 2)
}

/// Whether `text` is numbers with dots, as a part of an IPv4 address is.
pub fn is_dotted(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.contains('.')
        && text.chars().all(|each| each.is_ascii_digit() || "./-*:".contains(each))
}

/// Removes the spaces and quotes around a cell or word, and the `=` of a spreadsheet's `="…"`.
pub fn unquote(text: &str) -> &str {
    let is_plain = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    if is_plain(text.as_bytes().first()) && is_plain(text.as_bytes().last()) {
        return text;
    }
    text.trim_matches(|each: char| each.is_whitespace() || matches!(each, '"' | '\'' | '='))
}

fn mask_length(mask: IpAddr) -> Option<u64> {
    ipnet::ip_mask_to_prefix(mask).ok().map(u64::from)
}

fn with_length(network: &str, length: &str) -> Result<Option<Entry>> {
    let Some(network) = bare_address(network.trim()) else { return Ok(None) };
    if let Ok(length) = length.parse() {
        return Entry::network(network, length).map(Some);
    }
    let Some(mask) = bare_address(length) else {
        ensure!(!is_dotted(length), "{:?} is not a netmask; correct it", excerpt(length, 60));
        return Ok(None);
    };
    // Cisco's inverse mask for one host is 0.0.0.0, which as a netmask is the whole internet.
    match mask_length(mask).filter(|length| *length > 0 && mask.is_ipv4() == network.is_ipv4()) {
        Some(length) => Entry::network(network, length).map(Some),
        None => {
            bail!("{mask} is not a netmask; write one like 255.255.255.0, or a length like /24")
        }
    }
}

fn with_netmask(network: &str, rest: &str) -> Result<Option<Entry>> {
    let mask = match rest.split_once(char::is_whitespace) {
        Some((word, mask)) if is_mask_word(word) => mask.trim(),
        None if rest.starts_with("255.") => rest,
        _ => return Ok(None),
    };
    with_length(network, mask)
}

pub fn is_mask_word(word: &str) -> bool {
    word.eq_ignore_ascii_case("mask") || word.eq_ignore_ascii_case("netmask")
}

fn between(first_text: &str, last_text: &str) -> Result<Option<Entry>> {
    let Some(first) = bare_address(first_text) else { return Ok(None) };
    if let Some(last) = bare_address(last_text) {
        return Entry::range(first, last).map(Some);
    }
    let starts_alike = first_text.split('.').next() == last_text.split('.').next();
    ensure!(
        !(resembles_address(last_text) || (is_dotted(last_text) && starts_alike)),
        "the range from {first} ends in {:?}, which is not an address; write both ends in full",
        excerpt(last_text, 60)
    );
    Ok(None)
}

/// Reads `203.0.113.*` and `198.51.*.*`.
fn wildcard(text: &str) -> Option<Entry> {
    let fixed = text.trim_end_matches(".*");
    let stars = (text.len() - fixed.len()) / 2;
    if stars == 0 {
        return None;
    }
    let network: Ipv4Addr = format!("{fixed}{}", ".0".repeat(stars)).parse().ok()?;
    Entry::network(network.into(), 32 - 8 * stars as u64).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefixes(text: &str) -> Result<Vec<IpNet>> {
        let mut prefixes = Vec::new();
        require(text)?.add_to(&mut prefixes)?;
        Ok(prefixes)
    }

    #[test]
    fn each_spelling_gives_the_same_prefix() {
        for text in [
            "203.0.113.0/24",
            "203.0.113.0 / 24",
            "203.0.113.0/ 24",
            "203.0.113.0/255.255.255.0",
            "203.0.113.0 255.255.255.0",
            "203.0.113.0 NETMASK 255.255.255.0",
            "203.0.113.0-203.0.113.255",
            "203.0.113.0 \u{2013} 203.0.113.255",
            "203.0.113.0..203.0.113.255",
            "203.0.113.0 to 203.0.113.255",
            "[::ffff:203.0.113.0]-[::ffff:203.0.113.255]",
            "203.0.113.*",
        ] {
            assert_eq!(prefixes(text).unwrap(), ["203.0.113.0/24".parse().unwrap()], "{text}");
        }
    }

    #[test]
    fn a_faulty_entry_is_refused_with_its_cause() {
        for (text, cause) in [
            ("203.0.113.9-203.0.113.1", "ends before it starts"),
            ("203.0.113.9-2001:db8::1", "mixes"),
            ("203.0.113.9-203.0.113", "both ends in full"),
            ("203.0.113.0-24", "not an address"),
            ("203.0.113.0/33", "not a prefix length"),
            ("203.0.113.0/255.0.255.0", "not a netmask"),
            ("203.0.113.0/0.0.0.255", "not a netmask"),
            ("203.0.113.9/0.0.0.0", "not a netmask"),
            ("203.0.113.9 255.255.255.0", "write 203.0.113.0/24 for the network"),
            ("203.0.113.0%2F24", "not an address"),
            ("203.*.113.*", "not an address"),
        ] {
            let error = prefixes(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn the_fast_path_agrees_with_the_general_one() {
        let numbers =
            ["0", "00", "01", "9", "24", "32", "33", "128", "255", "256", "1000", "", "ffff"];
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..20_000 {
            let shapes = ["N.N.N.N", "N.N.N.N/N", "N.N.N", "N:N::N", "::N:N:N/N"];
            let parts = shapes[random.usize(..shapes.len())].split('N').skip(1);
            let mut text = String::from(if random.u8(..4) == 0 { "::" } else { "" });
            for part in parts {
                text.extend([numbers[random.usize(..numbers.len())], part]);
            }
            if let Some((entry, "")) = leading_plain(&text) {
                let expected = address::prefix(&text).map(|prefix| Entry::Prefix(prefix).bounds());
                assert_eq!(Some(entry.bounds()), expected, "{text}");
            }
        }
    }

    #[test]
    fn the_prefixes_of_a_range_cover_exactly_the_range() {
        let number = |address| match address {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        };
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..5000 {
            let max = if random.bool() { u128::from(u32::MAX) } else { u128::MAX };
            // Faults gather at the ends of the address space, and in short ranges.
            let near = random.u128(..=max);
            let mut end = || {
                let small = random.u128(..=max) >> random.u32(..max.count_ones());
                [0, max, small, max - small, near ^ small][random.usize(..5)]
            };
            let mut ends = [end(), end()];
            ends.sort_unstable();
            let [first, last] = ends.map(|end| match u32::try_from(end) {
                Ok(end) if max < u128::MAX => IpAddr::from(Ipv4Addr::from(end)),
                _ => IpAddr::from(Ipv6Addr::from(end)),
            });
            if [first, last].iter().any(|end| end.to_canonical() != *end) {
                continue;
            }
            let found = prefixes(&format!("{first}-{last}")).unwrap();
            let covered = (found[0].network(), found.last().unwrap().broadcast());
            assert_eq!(covered, (first, last));
            for pair in found.windows(2) {
                assert_eq!(number(pair[0].broadcast()) + 1, number(pair[1].addr()), "{pair:?}");
            }
        }
    }
}
