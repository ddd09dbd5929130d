//! The spellings of one entry.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::*;
use crate::lists::{entry::require, found::Found};

fn prefixes(text: &str) -> Result<Vec<IpNet>> {
    let mut found = Found::default();
    found.add(require(text)?)?;
    Ok(found.prefixes)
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
        ("203.0.113.0-24", "both ends in full"),
        ("203.0.113.0/33", "not a prefix length"),
        ("203.0.113.0/255.0.255.0", "or a netmask"),
        ("203.0.113.0/0.0.0.255", "or a netmask"),
        ("203.0.113.9/0.0.0.0", "or a netmask"),
        ("203.0.113.9 255.255.255.0", "write 203.0.113.0/24 for the network"),
        ("203.0.113.0%2F24", "not an address"),
        ("203.*.113.*", "not an address"),
    ] {
        let error = prefixes(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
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
