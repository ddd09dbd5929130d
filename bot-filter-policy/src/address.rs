//! Addresses and prefixes as people write them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use bot_filter_common::address::{Address, LOCAL_V4, LOCAL_V6, V4, V6};
use ipnet::{IpNet, Ipv6Net};

pub const NAT64: IpNet =
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0)), 96);
/// Teredo's range, and the one for a network's own NAT64. Their gateways put strangers side by side,
/// in a way that the address does not show.
const GATEWAYS: [Ipv6Net; 2] = [
    Ipv6Net::new_assert(Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 32),
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 1, 0, 0, 0, 0, 0), 48),
];

/// An IPv4 address that is mapped into IPv6, or that came through NAT64, becomes itself again.
#[inline]
pub fn canonical(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match V6::from(v6.to_bits()).translated() {
        Some(V4(bits)) => Ipv4Addr::from(bits).into(),
        None => address.to_canonical(),
    }
}

/// Reads an address that may have brackets, a port or a zone, and makes it [`canonical`].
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
    parsed.map(canonical)
}

/// Reads a prefix or a single address, as a published list has it. Host bits are cleared.
pub fn prefix(text: &str) -> Option<IpNet> {
    prefix_with_host_bits(text).map(|prefix| prefix.trunc())
}

/// A mapped prefix, or a part of NAT64's, becomes IPv4.
fn prefix_with_host_bits(text: &str) -> Option<IpNet> {
    let Some((network, length)) = text.trim().split_once('/') else {
        return address(text).map(IpNet::from);
    };
    let (network, length): (IpAddr, u8) = (network.parse().ok()?, length.parse().ok()?);
    let prefix = match network.to_canonical() {
        mapped @ IpAddr::V4(_) if network.is_ipv6() => IpNet::new(mapped, length.checked_sub(96)?),
        // NAT64's whole range stays as it is, since the lists of reserved ranges hold it.
        _ if length > NAT64.prefix_len() && network.is_ipv6() && canonical(network).is_ipv4() => {
            IpNet::new(canonical(network), length - NAT64.prefix_len())
        }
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
    around(address, 32, 64)
}

/// The IPv4 /24 or IPv6 /48 around an address.
pub fn subnet(address: IpAddr) -> IpNet {
    around(address, 24, 48)
}

fn around(address: IpAddr, v4_length: u8, v6_length: u8) -> IpNet {
    let length = match address {
        IpAddr::V4(_) => v4_length,
        IpAddr::V6(v6) if GATEWAYS.iter().any(|range| range.contains(&v6)) => 128,
        IpAddr::V6(_) => v6_length,
    };
    IpNet::new_assert(address, length).trunc()
}

/// A prefix as an operator would type it, so a single address has no length.
pub fn shown(prefix: IpNet) -> String {
    if prefix.prefix_len() == prefix.max_prefix_len() {
        prefix.addr().to_string()
    } else {
        prefix.to_string()
    }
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
            ("64:ff9b::c000:205", "192.0.2.5"),
            ("64:ff9b::1:c000:205", "64:ff9b::1:c000:205"),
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
    fn the_clients_of_a_gateway_are_not_each_others_neighbours() {
        for text in ["64:ff9b:1::c000:205", "2001:0:4136:e378:8000:63bf:3fff:fdd2"] {
            let client = address(text).unwrap();
            assert_eq!([subscriber(client), subnet(client)], [client.into(); 2]);
        }
    }

    #[test]
    fn prefixes_are_canonical() {
        assert_eq!(prefix("64:ff9b::c000:205/128"), "192.0.2.5/32".parse().ok());
        assert_eq!(prefix("64:ff9b::/96"), "64:ff9b::/96".parse().ok());
        assert_eq!(prefix("192.0.2.9/24"), "192.0.2.0/24".parse().ok());
        assert_eq!(prefix("::ffff:192.0.2.0/120"), "192.0.2.0/24".parse().ok());
        assert_eq!(prefix("::ffff:192.0.2.0/64"), None);
        assert_eq!(prefix("64:ff9b::192.0.2.0/120"), "192.0.2.0/24".parse().ok());
        assert_eq!(prefix("64:ff9b::/96"), Some(NAT64));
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
