//! Source addresses as the kernel programs handle them: integers in host byte order.

use bytemuck::{Pod, Zeroable};

/// Loopback, RFC 1918, link-local and shared address space, as (first address, prefix length).
pub const LOCAL_V4: [(u32, u8); 6] = [
    (0x0a00_0000, 8),
    (0x6440_0000, 10),
    (0x7f00_0000, 8),
    (0xa9fe_0000, 16),
    (0xac10_0000, 12),
    (0xc0a8_0000, 16),
];

/// The reserved block that holds loopback, then unique local and link-local, by their top 64 bits.
pub const LOCAL_V6: [(u64, u8); 3] = [(0, 64), (0xfc00 << 48, 7), (0xfe80 << 48, 10)];

pub trait Address: Copy {
    /// The address in network byte order, as an LPM trie wants it.
    type Octets: Pod;
    /// The index of this family in every table that has one part for each.
    const FAMILY: usize;
    const BITS: u32;
    /// How many bits of the first word a sieve ignores.
    const SIEVE_SHIFT: u32;
    /// What a rule's `per = "subnet"` bans.
    const SUBNET_LENGTH: u32;

    /// The first 64 bits, left-aligned.
    fn top(self) -> u64;
    fn first_word(self) -> u32;
    fn octets(self) -> Self::Octets;
    fn is_local(self) -> bool;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct V4(pub u32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct V6 {
    pub high: u64,
    pub low: u64,
}

impl Address for V4 {
    type Octets = u32;
    const FAMILY: usize = 0;
    const BITS: u32 = 32;
    const SIEVE_SHIFT: u32 = 11;
    const SUBNET_LENGTH: u32 = 24;

    #[inline]
    fn first_word(self) -> u32 {
        self.0
    }

    #[inline]
    fn top(self) -> u64 {
        u64::from(self.0) << 32
    }

    #[inline]
    fn octets(self) -> u32 {
        self.0.to_be()
    }

    #[inline]
    fn is_local(self) -> bool {
        LOCAL_V4.iter().any(|&(first, length)| (self.0 ^ first) >> (32 - length) == 0)
    }
}

impl Address for V6 {
    type Octets = [u64; 2];
    const FAMILY: usize = 1;
    const BITS: u32 = 128;
    const SIEVE_SHIFT: u32 = 0;
    const SUBNET_LENGTH: u32 = 48;

    #[inline]
    fn first_word(self) -> u32 {
        (self.high >> 32) as u32
    }

    #[inline]
    fn top(self) -> u64 {
        self.high
    }

    #[inline]
    fn octets(self) -> [u64; 2] {
        [self.high.to_be(), self.low.to_be()]
    }

    #[inline]
    fn is_local(self) -> bool {
        LOCAL_V6.iter().any(|&(first, length)| (self.high ^ first) >> (64 - length) == 0)
    }
}

impl V6 {
    /// The IPv4 address that a NAT64 gateway has put into `64:ff9b::/96` (RFC 6052).
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "the upper half is zero")]
    pub fn translated(self) -> Option<V4> {
        const WELL_KNOWN_PREFIX: u64 = 0x0064_ff9b << 32;
        (self.high == WELL_KNOWN_PREFIX && self.low >> 32 == 0).then_some(V4(self.low as u32))
    }
}

impl From<u128> for V6 {
    #[expect(clippy::cast_possible_truncation, reason = "takes the low half")]
    fn from(address: u128) -> Self {
        Self { high: (address >> 64) as u64, low: address as u64 }
    }
}
