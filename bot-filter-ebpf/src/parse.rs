//! Finds a frame's source address and destination port.
//!
//! The parser is compiled twice. The quick copy reads only the first buffer and only plain headers,
//! and hands anything else to the thorough copy.

use bot_filter_common::{
    address::{V4, V6},
    settings::port_bit,
};

use crate::{
    Fate,
    classify::Family,
    hook::{Hook, Plain},
    maps::{PORTS, loaded},
};

const ETHERNET_LENGTH: u32 = 14;
const IPV4: u16 = 0x0800_u16.to_be();
const IPV6: u16 = 0x86dd_u16.to_be();
const VLAN: u16 = 0x8100_u16.to_be();
const OUTER_VLAN: u16 = 0x88a8_u16.to_be();

const HOP_BY_HOP: u8 = 0;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;
const MOST_EXTENSION_HEADERS: usize = 8;

#[derive(Clone, Copy)]
#[repr(C)]
struct Ipv4Header {
    version_and_words: u8,
    _service: u8,
    total_length: u16,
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
    payload_length: u16,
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
    const COUNTS_BYTES: bool = true;

    fn guarded<A: Family>(hook: impl Hook, packet: Packet<A>) -> Fate;
    fn unparsed<A: Family>(source: Option<A>, bytes: u64) -> Fate;
}

#[inline(always)]
pub fn visit<H: Hook, V: Visitor>(hook: H) -> Fate {
    match Parser::<H, false>(hook).frame::<V>() {
        Some(fate) => fate,
        None => visit_thoroughly::<H, V>(hook),
    }
}

#[inline(never)]
fn visit_thoroughly<H: Hook, V: Visitor>(hook: H) -> Fate {
    let fate = Parser::<H, true>(hook).frame::<V>();
    fate.unwrap_or_else(|| V::unparsed(None::<V4>, hook.length(u64::MAX)))
}

/// Its methods return `None` to give up.
#[derive(Clone, Copy)]
struct Parser<H, const THOROUGH: bool>(H);

impl<H: Hook, const THOROUGH: bool> Parser<H, THOROUGH> {
    #[inline(always)]
    fn read<T: Plain>(self, offset: u32) -> Option<T> {
        if THOROUGH { self.0.copy(offset) } else { self.0.peek(offset) }
    }

    #[inline(always)]
    fn frame<V: Visitor>(self) -> Option<Fate> {
        let mut at = ETHERNET_LENGTH;
        for _ in 0..if THOROUGH { 3 } else { 1 } {
            match self.read(at - 2)? {
                IPV4 => return self.ipv4::<V>(at),
                IPV6 => return self.ipv6::<V>(at),
                VLAN | OUTER_VLAN => at += 4,
                _ => return Some(Fate::Pass),
            }
        }
        None
    }

    #[inline(always)]
    fn ipv4<V: Visitor>(self, at: u32) -> Option<Fate> {
        let header: Ipv4Header = self.read(at)?;
        let later_fragment = header.fragment & 0x1fff_u16.to_be() != 0;
        if !matches!(header.protocol, TCP | UDP) || later_fragment {
            return Some(Fate::Pass);
        }
        let words = u32::from(header.version_and_words & 0xf);
        let transport_at = match words {
            5 => Some(at + 20),
            _ if THOROUGH => (words > 5).then_some(at + words * 4),
            _ => return None,
        };
        let source = V4(u32::from_be(header.source));
        let end = at + u32::from(u16::from_be(header.total_length));
        self.transport::<V, _>(source, header.protocol, transport_at, end)
    }

    #[inline(always)]
    fn ipv6<V: Visitor>(self, at: u32) -> Option<Fate> {
        let header: Ipv6Header = self.read(at)?;
        let source =
            V6 { high: u64::from_be(header.source_high), low: u64::from_be(header.source_low) };
        let end = at + 40 + u32::from(u16::from_be(header.payload_length));
        let (mut next, mut at) = (header.next, at + 40);
        let mut transport_at = None;
        for _ in 0..=MOST_EXTENSION_HEADERS {
            match next {
                TCP | UDP => {
                    transport_at = Some(at);
                    break;
                }
                _ if !THOROUGH => return None,
                HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS => {}
                _ => return Some(Fate::Pass),
            }
            let Some([following, length, offset_high, offset_low]) = self.read::<[u8; 4]>(at)
            else {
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
        self.transport::<V, _>(source, next, transport_at, end)
    }

    #[inline(always)]
    fn transport<V: Visitor, A: Family>(
        self,
        source: A,
        protocol: u8,
        at: Option<u32>,
        claimed_end: u32,
    ) -> Option<Fate> {
        let bytes = || {
            if V::COUNTS_BYTES { self.0.length(claimed_end.into()) } else { 0 }
        };
        let Some((transport_at, port)) = at.and_then(|at| Some((at, self.read(at + 2)?))) else {
            return THOROUGH.then(|| V::unparsed(Some(source), bytes()));
        };
        let udp = protocol == UDP;
        let (word, bit) = port_bit(udp, port);
        if loaded(&PORTS[word]) >> bit & 1 == 0 {
            return Some(Fate::Pass);
        }
        let packet = Packet { source, udp, transport_at, bytes: bytes() };
        Some(V::guarded(self.0, packet))
    }
}
