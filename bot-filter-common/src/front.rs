//! The flat tables in front of the tries. They sit in one global, so a program reads them with no call.

use bytemuck::{Pod, Zeroable};

use crate::{address::Address, sieve::Sieve};

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
const SHORTCUT_BITS: u32 = 13;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Front {
    /// By port in network byte order: the numbers of its guarded protocols, which share no bit.
    pub ports: [u8; 1 << 16],
    /// Every address that is in any list.
    pub listed: Sieve,
    pub trusted: Sieve,
    pub shortcuts: [[Shortcut; 1 << SHORTCUT_BITS]; 2],
}

/// The trie's answer for a whole IPv4 /28 or IPv6 /64. A block with no shortcut is looked up there.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Shortcut {
    pub block: u64,
    /// Zero in an empty slot.
    pub source: u64,
}

impl Shortcut {
    #[inline]
    pub fn block<A: Address>(address: A) -> u64 {
        address.top() >> (64 - A::SHORTCUT_LENGTH)
    }

    #[inline]
    pub fn slot(block: u64) -> usize {
        (block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHORTCUT_BITS)) as usize
    }
}
