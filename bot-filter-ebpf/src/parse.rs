//! Finds a frame's source address and destination port.
//!
//! Plain TCP and UDP headers in the first buffer are read in place. The full parser, which copies
//! each header out, takes everything else.

use core::hint::cold_path;

use bot_filter_common::{
    address::{V4, V6},
    front::{TCP, UDP},
};

use crate::{
    family::Family,
    hook::{Hook, Plain},
    maps::{FRONT, loaded},
};

const ETHERNET_LENGTH: u32 = 14;
const IPV4: u16 = 0x0800_u16.to_be();
const IPV6: u16 = 0x86dd_u16.to_be();
const VLAN: u16 = 0x8100_u16.to_be();
const OUTER_VLAN: u16 = 0x88a8_u16.to_be();

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;
const MAX_EXTENSION_HEADERS: usize = 8;
const MAX_VLAN_TAGS: usize = 2;

#[derive(Clone, Copy)]
#[repr(C)]
struct Ipv4Header {
    version_and_words: u8,
    _service: u8,
    _total_length: u16,
    _id: u16,
    fragment: u16,
    _ttl: u8,
    protocol: u8,
    _checksum: u16,
    source: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Ipv6Header {
    _flow: u32,
    _payload_length: u16,
    next: u8,
    _hop_limit: u8,
    source_high: u64,
    source_low: u64,
}

#[expect(unsafe_code, reason = "read straight from the frame")]
// SAFETY: integers, each at a multiple of its size.
unsafe impl Plain for Ipv4Header {}
#[expect(unsafe_code, reason = "read straight from the frame")]
// SAFETY: integers, each at a multiple of its size.
unsafe impl Plain for Ipv6Header {}

pub struct Packet<A> {
    pub source: A,
    pub udp: bool,
    pub transport_at: u32,
    pub bytes: u64,
}

/// What a program does with the packets that concern it. All others pass.
pub trait Visitor {
    /// Deals with a packet to a guarded port if the flat tables can, as is true of most.
    fn fast_path<A: Family>(hook: impl Hook, source: A, bytes: u64) -> Option<Fate>;
    /// Deals with any packet to a guarded port.
    fn guarded<A: Family>(hook: impl Hook, packet: &Packet<A>) -> Fate;
    /// Deals with a packet whose port cannot be read.
    fn unparsed<A: Family>(source: Option<A>, bytes: u64) -> Fate;
}

#[derive(Clone, Copy)]
enum Path {
    Fast,
    Slow,
}

#[inline(always)]
pub fn visit<H: Hook, V: Visitor>(hook: H) -> Fate {
    if let Some(fate) = read_in_place::<H, V>(hook, Path::Fast) {
        return fate;
    }
    cold_path();
    start_again::<H, V>(hook)
}

/// Reading the headers twice lets the fast path keep all that it needs in registers.
#[inline(never)]
fn start_again<H: Hook, V: Visitor>(hook: H) -> Fate {
    (read_in_place::<H, V>(hook, Path::Slow).or_else(|| frame::<H, V>(hook)))
        .unwrap_or_else(|| V::unparsed(None::<V4>, hook.length()))
}

#[inline(always)]
fn is_guarded(protocol: u8, network_order_port: u16) -> bool {
    loaded(&FRONT.ports[usize::from(network_order_port)]) & protocol != 0
}

/// Returns `None` if the frame needs a slower path. The masks
/// are for a little-endian machine, as the target is.
#[inline(always)]
fn read_in_place<H: Hook, V: Visitor>(hook: H, path: Path) -> Option<Fate> {
    const IPV4_WITH_NO_OPTIONS: u32 = 0x0045_0008;
    const OFFSET_AND_PROTOCOL: u32 = 0xff00_ff1f;
    let head = hook.head::<38>()?;
    if head.u32_at::<12>() & 0x00ff_ffff == IPV4_WITH_NO_OPTIONS {
        let [tcp, udp] = [TCP, UDP]
            .map(|protocol| head.u32_at::<20>() & OFFSET_AND_PROTOCOL == u32::from(protocol) << 24);
        let source = V4(u32::from_be(head.u32_at::<26>()));
        return transport_in_place::<H, V, _>(
            hook,
            path,
            source,
            (tcp, udp),
            head.u16_at::<36>(),
            (34, 14),
            head.u16_at::<16>(),
        );
    }
    let head = hook.head::<58>().filter(|head| head.u16_at::<12>() == IPV6)?;
    let source =
        V6 { high: u64::from_be(head.u64_at::<22>()), low: u64::from_be(head.u64_at::<30>()) };
    if source.translated().is_some() {
        cold_path();
        return None;
    }
    let protocol = head.u8_at::<20>();
    transport_in_place::<H, V, _>(
        hook,
        path,
        source,
        (protocol == TCP, protocol == UDP),
        head.u16_at::<56>(),
        (54, 54),
        head.u16_at::<18>(),
    )
}

#[inline(always)]
fn transport_in_place<H: Hook, V: Visitor, A: Family>(
    hook: H,
    path: Path,
    source: A,
    (tcp, udp): (bool, bool),
    port: u16,
    (transport_at, length_from): (u32, u64),
    length: u16,
) -> Option<Fate> {
    if !(tcp && is_guarded(TCP, port)) {
        cold_path();
        if !(udp && is_guarded(UDP, port)) {
            return (tcp || udp).then_some(Fate::Pass);
        }
    }
    let bytes = hook.length_in_place(length_from + u64::from(u16::from_be(length)))?;
    match path {
        Path::Fast => V::fast_path(hook, source, bytes),
        Path::Slow => Some(V::guarded(hook, &Packet { source, udp, transport_at, bytes })),
    }
}

/// This and the next two return `None` when even the source cannot be read.
#[inline(always)]
fn frame<H: Hook, V: Visitor>(hook: H) -> Option<Fate> {
    let mut at = ETHERNET_LENGTH;
    for _ in 0..=MAX_VLAN_TAGS {
        match hook.copy(at - 2)? {
            IPV4 => return ipv4::<H, V>(hook, at),
            IPV6 => return ipv6::<H, V>(hook, at),
            VLAN | OUTER_VLAN => at += 4,
            _ => return Some(Fate::Pass),
        }
    }
    None
}

#[inline(always)]
fn ipv4<H: Hook, V: Visitor>(hook: H, at: u32) -> Option<Fate> {
    let header: Ipv4Header = hook.copy(at)?;
    let later_fragment = header.fragment & 0x1fff_u16.to_be() != 0;
    if !matches!(header.protocol, TCP | UDP) || later_fragment {
        return Some(Fate::Pass);
    }
    let words = u32::from(header.version_and_words & 0xf);
    let transport_at = (words >= 5).then_some(at + words * 4);
    Some(transport::<H, V, _>(hook, V4(u32::from_be(header.source)), header.protocol, transport_at))
}

#[inline(always)]
fn ipv6<H: Hook, V: Visitor>(hook: H, at: u32) -> Option<Fate> {
    let header: Ipv6Header = hook.copy(at)?;
    let source =
        V6 { high: u64::from_be(header.source_high), low: u64::from_be(header.source_low) };
    let (mut next, mut at) = (header.next, at + 40);
    let mut transport_at = None;
    for _ in 0..=MAX_EXTENSION_HEADERS {
        match next {
            TCP | UDP => {
                transport_at = Some(at);
                break;
            }
            HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS => {}
            _ => return Some(Fate::Pass),
        }
        let Some([following, length, offset_high, offset_low]) = hook.copy::<[u8; 4]>(at) else {
            break;
        };
        at += match next {
            FRAGMENT if offset_high | offset_low & 0xf8 != 0 => return Some(Fate::Pass),
            FRAGMENT => 8,
            AUTHENTICATION => (u32::from(length) + 2) * 4,
            _ => (u32::from(length) + 1) * 8,
        };
        next = following;
    }
    // Behind NAT64, the lists and the bans go by the client's own IPv4 address.
    Some(match source.translated() {
        Some(source) => transport::<H, V, _>(hook, source, next, transport_at),
        None => transport::<H, V, _>(hook, source, next, transport_at),
    })
}

#[inline(always)]
fn transport<H: Hook, V: Visitor, A: Family>(
    hook: H,
    source: A,
    protocol: u8,
    at: Option<u32>,
) -> Fate {
    match at.and_then(|at| Some((at, hook.copy(at + 2)?))) {
        None => V::unparsed(Some(source), hook.length()),
        Some((transport_at, port)) if is_guarded(protocol, port) => V::guarded(
            hook,
            &Packet { source, udp: protocol == UDP, transport_at, bytes: hook.length() },
        ),
        Some(_) => Fate::Pass,
    }
}

#[repr(u32)]
pub enum Fate {
    Drop = 1,
    Pass = 2,
}
