//! A trie whose nodes each take as many bits of the address as suits the entries below them.
//!
//! An `Entry` names a source outright, or a deeper node, or a short sorted run of boundaries. A
//! boundary is an address without the root's bits, shifted left, with the source that starts there
//! in the low byte.

use bytemuck::{Pod, Zeroable};

use super::table::Table;
use crate::{
    address::{Address, V4, V6},
    counters::Source,
    shortcut::opaque,
};

pub const ROOT_BITS: u32 = 16;
/// The most nodes that a look-up passes below the root.
pub const MAX_DEPTH: u32 = 4;
/// Nodes and runs start at multiples of this many bytes.
pub const ALIGNMENT: u32 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// Zero when there is no trie.
    pub root_offset: u32,
}

/// Its low five bits are a size, and zero if it names a source. The next says whether it is a node.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Entry(u32);

impl Entry {
    const IS_NODE: u32 = 32;
    const PAYLOAD_SHIFT: u32 = 6;

    pub fn source(source: Source) -> Self {
        Self(u32::from(source.0) << Self::PAYLOAD_SHIFT)
    }

    /// A node of 2^`bits` entries.
    pub fn node(offset: u32, bits: u32) -> Self {
        Self(Self::run(offset, bits).0 | Self::IS_NODE)
    }

    /// A run of 2^`steps` boundaries.
    pub fn run(offset: u32, steps: u32) -> Self {
        Self((offset / ALIGNMENT) << Self::PAYLOAD_SHIFT | steps)
    }

    #[inline]
    fn size(self) -> u32 {
        self.0 % Self::IS_NODE
    }

    #[inline]
    fn payload(self) -> u32 {
        self.0 >> Self::PAYLOAD_SHIFT
    }

    #[inline]
    fn offset(self) -> u64 {
        u64::from(self.payload()) * u64::from(ALIGNMENT)
    }
}

/// An address as the boundary of a run.
pub trait Boundary: Address + Pod {
    /// A run has at most 2^`MAX_STEPS` boundaries. An older verifier pays for each step many times.
    const MAX_STEPS: u32;

    /// 1 if `boundary` is above this address, else 0.
    fn is_below(self, boundary: Self) -> u64;
    fn source(self) -> Source;
}

#[expect(clippy::cast_possible_truncation, reason = "takes the low bits")]
impl Boundary for V4 {
    // A longer run becomes a node, and the nodes leave no more than 16 addresses below them.
    const MAX_STEPS: u32 = 4;

    #[inline]
    fn is_below(self, boundary: Self) -> u64 {
        let key = u64::from(self.0 << ROOT_BITS | 0xffff);
        opaque(key.wrapping_sub(boundary.0.into())) >> 63
    }

    #[inline]
    fn source(self) -> Source {
        Source(self.0 as u8)
    }
}

#[expect(clippy::cast_possible_truncation, reason = "takes the low bits")]
impl Boundary for V6 {
    // That is two boundaries for each of the four million prefixes that all lists may have.
    const MAX_STEPS: u32 = 23;

    #[inline]
    fn is_below(self, boundary: Self) -> u64 {
        let high = self.high << ROOT_BITS | self.low >> (64 - ROOT_BITS);
        let low = self.low << ROOT_BITS | 0xffff;
        // The last bit is no part of the address, and without it the difference has room for a sign.
        borrow(high, boundary.high, opaque((low >> 1).wrapping_sub(boundary.low >> 1)) >> 63)
    }

    #[inline]
    fn source(self) -> Source {
        Source(self.low as u8)
    }
}

/// The borrow out of `from - taken - carried`, which compares them with no branch.
#[inline]
fn borrow(from: u64, taken: u64, carried: u64) -> u64 {
    (!from & taken | (!from | taken) & from.wrapping_sub(taken).wrapping_sub(carried)) >> 63
}

#[inline(always)]
#[expect(clippy::cast_possible_truncation, reason = "a source is a byte")]
pub fn walk<A: Boundary>(
    table: &(impl Table + ?Sized),
    layout: &Layout,
    address: A,
) -> Option<Source> {
    if layout.root_offset == 0 {
        return None;
    }
    let mut rest = address.top();
    let mut descend = |offset: u64, bits: u32| {
        let index = rest.wrapping_shr(bits.wrapping_neg());
        rest = rest.wrapping_shl(bits);
        table.read::<Entry>(offset + index * size_of::<Entry>() as u64)
    };
    let mut entry = descend(layout.root_offset.into(), ROOT_BITS)?;
    for _ in 0..MAX_DEPTH {
        if entry.0 & Entry::IS_NODE == 0 {
            break;
        }
        entry = descend(entry.offset(), entry.size())?;
    }
    match entry.size() {
        0 => Some(Source(entry.payload() as u8)),
        steps if steps <= A::MAX_STEPS => search(table, entry.offset(), steps, address),
        _ => None,
    }
}

/// A binary search with no branch on the data.
#[inline(always)]
fn search<A: Boundary>(
    table: &(impl Table + ?Sized),
    mut offset: u64,
    steps: u32,
    address: A,
) -> Option<Source> {
    let width = size_of::<A>() as u64;
    // The mask changes nothing. An older verifier cannot follow the shift, and would walk 64 steps.
    let mut stride = opaque(width << (steps - 1)) & ((width << A::MAX_STEPS) - 1);
    while stride >= width {
        offset += stride & opaque(address.is_below(table.read(offset + stride)?)).wrapping_sub(1);
        stride /= 2;
    }
    Some(table.read::<A>(offset)?.source())
}
