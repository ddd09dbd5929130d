//! The flat tables in front of the maps. They sit in globals, so a program reads them with no call.

use bytemuck::{Pod, Zeroable};

use crate::{address::Address, counters::Source, sieve::Sieve};

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
const SHORTCUT_BITS: u32 = 16;
const RECENT_BITS: u32 = 15;
/// Odd, so that no two keys have one product.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Front {
    /// By port in network byte order: the numbers of its guarded protocols, which share no bit.
    pub ports: [u8; 1 << 16],
    /// Every address that is in any list.
    pub listed: Sieve,
    pub trusted: Sieve,
    /// By family; see `Shortcut`.
    pub shortcuts: [[u64; 1 << SHORTCUT_BITS]; 2],
}

/// A place for the trie's answer about an IPv4 address or /28, or an IPv6 /64. Any other is looked up there.
///
/// The top bits of a key's hash choose the slot. The slot holds the other bits, and the source.
#[derive(Clone, Copy)]
pub struct Shortcut {
    pub slot: usize,
    tag: u64,
}

impl Shortcut {
    /// Each key has two places, in one cache line.
    #[inline]
    fn places(key: u64) -> [Self; 2] {
        let hash = key.wrapping_mul(SCATTER);
        let (slot, tag) = ((hash >> (64 - SHORTCUT_BITS)) as usize, hash << SHORTCUT_BITS);
        [Self { slot, tag }, Self { slot: slot ^ 1, tag: tag | 1 << 8 }]
    }

    #[inline]
    pub fn of_block<A: Address>(address: A) -> [Self; 2] {
        Self::places(address.top() >> (64 - A::SHORTCUT_LENGTH))
    }

    /// Only for IPv4.
    #[inline]
    pub fn of_host<A: Address>(address: A) -> [Self; 2] {
        Self::places(u64::from(address.first_word()) | 1 << 32)
    }

    pub fn entry(self, source: Source) -> u64 {
        self.tag | u64::from(source.0)
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "checked to be a byte")]
    pub fn source(self, entry: u64) -> Option<Source> {
        let source = entry ^ self.tag;
        (source.wrapping_sub(1) < 255).then_some(Source(source as u8))
    }
}

/// What changes with each ban.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BanFront {
    pub sieve: Sieve,
    /// By family: a copy of the newest host ban that hashes to each slot.
    pub recent: [[RecentBan; 1 << RECENT_BITS]; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RecentBan {
    /// The address's `top`.
    pub host: u64,
    pub end_ns: u64,
}

impl RecentBan {
    #[inline]
    pub fn slot(host: u64) -> usize {
        ((host ^ host >> 32).wrapping_mul(SCATTER) >> (64 - RECENT_BITS)) as usize
    }
}
