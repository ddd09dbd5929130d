//! Addresses and prefixes as people write them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use bot_filter_common::address::{Address, LOCAL_V4, LOCAL_V6, V4, V6};
use ipnet::IpNet;

/// Reads an address that may have brackets, a port or a zone. A mapped address becomes IPv4.
pub fn address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let parsed = text.parse().ok().or_else(|| {
        if let Ok(socket) = text.parse::<SocketAddr>() {
            return Some(socket.ip());
        }
        let bare = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']')?.0,
            None => text,
        };
        bare.split('%').next()?.parse().ok()
    });
    parsed.map(|address| address.to_canonical())
}

/// Reads a prefix or a single address, as a published list has it. Host bits are cleared.
pub fn prefix(text: &str) -> Option<IpNet> {
    prefix_with_host_bits(text).map(|prefix| prefix.trunc())
}

/// A mapped prefix becomes IPv4.
fn prefix_with_host_bits(text: &str) -> Option<IpNet> {
    let Some((network, length)) = text.trim().split_once('/') else {
        return address(text).map(IpNet::from);
    };
    let (network, length): (IpAddr, u8) = (network.parse().ok()?, length.parse().ok()?);
    let prefix = match network.to_canonical() {
        mapped @ IpAddr::V4(_) if network.is_ipv6() => IpNet::new(mapped, length.checked_sub(96)?),
        _ => IpNet::new(network, length),
    };
    prefix.ok()
}

/// Reads a prefix or a single address that the operator typed, in a command or in the settings.
///
/// Host bits are refused. `203.0.113.9/8` is how an interface shows its one address, and is also
/// a slip for `/32`, yet as a prefix it holds 16 million.
pub fn parse_prefix(text: &str) -> Result<IpNet> {
    let typed = prefix_with_host_bits(text).with_context(|| {
        format!("{text:?} is not an address or prefix; write one like 192.0.2.0/24 or 2001:db8::1")
    })?;
    let (address, network) = (typed.addr(), typed.trunc());
    ensure!(
        typed == network,
        "{text:?} can be read in two ways; write {address} for that one address, or {network} for \
         all of {} to {}",
        network.network(),
        network.broadcast()
    );
    Ok(network)
}

pub fn parse_address(text: &str) -> Result<IpAddr> {
    address(text).with_context(|| {
        format!("{text:?} is not an address; write one like 192.0.2.5 or 2001:db8::1")
    })
}

/// What one subscriber usually holds: an IPv4 address or an IPv6 /64.
pub fn subscriber(address: IpAddr) -> IpNet {
    IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 }).trunc()
}

pub fn is_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => V4(address.to_bits()).is_local(),
        IpAddr::V6(address) => V6::from(address.to_bits()).is_local(),
    }
}

/// The ranges that never belong to a client on the internet.
pub fn local_prefixes() -> impl Iterator<Item = IpNet> {
    let v4 = LOCAL_V4.map(|(first, length)| (Ipv4Addr::from(first).into(), length));
    let v6 = LOCAL_V6.map(|(top, length)| (Ipv6Addr::from(u128::from(top) << 64).into(), length));
    (v4.into_iter().chain(v6)).map(|(first, length)| IpNet::new_assert(first, length))
}

/// Wider than any crawler's range, and than anything that is safe to ban.
pub fn is_too_wide(prefix: &IpNet) -> bool {
    prefix.prefix_len() < if prefix.addr().is_ipv4() { 8 } else { 20 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_addresses_are_read() {
        for (text, expected) in [
            (" 192.0.2.5 ", "192.0.2.5"),
            ("192.0.2.5:443", "192.0.2.5"),
            ("[192.0.2.5]", "192.0.2.5"),
            ("::FFFF:192.0.2.5", "192.0.2.5"),
            ("[::ffff:c000:205]:80", "192.0.2.5"),
            ("[2001:DB8::1]", "2001:db8::1"),
            ("[fe80::1%eth0]:80", "fe80::1"),
        ] {
            assert_eq!(address(text), expected.parse().ok(), "{text}");
        }
        for text in ["", "192.0.2", "192.0.2.256", "192.0.02.5", "example.com"] {
            assert_eq!(address(text), None, "{text}");
        }
    }

    #[test]
    fn prefixes_are_canonical() {
        assert_eq!(prefix("192.0.2.9/24"), "192.0.2.0/24".parse().ok());
        assert_eq!(prefix("::ffff:192.0.2.0/120"), "192.0.2.0/24".parse().ok());
        assert_eq!(prefix("::ffff:192.0.2.0/64"), None);
        assert_eq!(prefix("192.0.2.0/33"), None);
    }

    #[test]
    fn a_typed_prefix_with_host_bits_is_refused_with_both_readings() {
        for (text, address, network) in [
            ("203.0.113.9/8", "203.0.113.9", "203.0.0.0/8"),
            ("203.0.113.0/2", "203.0.113.0", "192.0.0.0/2"),
            ("::ffff:192.0.2.9/120", "192.0.2.9", "192.0.2.0/24"),
            ("2001:db8::1/64", "2001:db8::1", "2001:db8::/64"),
        ] {
            let error = parse_prefix(text).unwrap_err().to_string();
            let readings = format!("write {address} for that one address, or {network} for");
            assert!(error.contains(&readings), "{error}");
            assert_eq!(parse_prefix(network).unwrap().to_string(), network);
            assert_eq!(parse_prefix(address).unwrap().addr().to_string(), address);
        }
    }
}
