//! The flat table that holds blocklists, and its look-up, which both the kernel and `why` run.
//!
//! An address's first bits select an index entry. Most entries name a source outright. The others
//! point at a sorted run of boundaries, whose length is a power of two. A boundary is an address
//! without its first 16 bits, shifted left, with the source that starts there in the low byte.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::{
    address::{Address, V4, V6},
    counters::Source,
};

/// The table is an array of pages, because each element takes a system call to fill.
pub const PAGE_WORDS: u32 = 4096;
pub type Page = [u32; PAGE_WORDS as usize];

/// The low bits of an index entry: the steps of its binary search, or zero for "a source follows".
pub const STEP_BITS: u32 = 5;
const MOST_STEPS: u32 = 24;
/// The fewest bits that an index may use, and the bits that a boundary leaves out.
pub const IMPLIED_BITS: u32 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// Zero when this family has no entries.
    pub index_bits: u32,
    /// Both in words from the start of the table.
    pub index_at: u32,
    pub boundaries_at: u32,
}

pub trait Table {
    fn word(&self, at: u32) -> Option<u32>;
    /// Reads the four words from `at`, which is a multiple of four.
    fn wide(&self, at: u32) -> Option<V6>;
}

pub trait Searchable: Address {
    const BOUNDARY_WORDS: u32;

    /// 1 if the boundary at `at` is above this address, else 0.
    fn is_below(self, table: &impl Table, at: u32) -> Option<u32>;
    fn source(table: &impl Table, at: u32) -> Option<Source>;
}

#[expect(clippy::cast_possible_truncation, reason = "takes the low bits")]
impl Searchable for V4 {
    const BOUNDARY_WORDS: u32 = 1;

    #[inline]
    fn is_below(self, table: &impl Table, at: u32) -> Option<u32> {
        let key = u64::from(self.0) << (32 + IMPLIED_BITS) | u64::MAX >> IMPLIED_BITS;
        Some(borrow(key, u64::from(table.word(at)?) << 32, 0) as u32)
    }

    #[inline]
    fn source(table: &impl Table, at: u32) -> Option<Source> {
        Some(Source(table.word(at)? as u8))
    }
}

#[expect(clippy::cast_possible_truncation, reason = "takes the low bits")]
impl Searchable for V6 {
    const BOUNDARY_WORDS: u32 = 4;

    #[inline]
    fn is_below(self, table: &impl Table, at: u32) -> Option<u32> {
        let boundary = table.wide(at)?;
        let high = self.high << IMPLIED_BITS | self.low >> (64 - IMPLIED_BITS);
        let low = self.low << IMPLIED_BITS | 0xffff;
        Some(borrow(high, boundary.high, borrow(low, boundary.low, 0)) as u32)
    }

    #[inline]
    fn source(table: &impl Table, at: u32) -> Option<Source> {
        Some(Source(table.wide(at)?.low as u8))
    }
}

/// The borrow out of `from - taken - carried`. A comparison would be a branch, which the processor
/// mispredicts half the time, and which doubles the work of an older verifier at each step.
#[inline]
fn borrow(from: u64, taken: u64, carried: u64) -> u64 {
    (!from & taken | (!from | taken) & from.wrapping_sub(taken).wrapping_sub(carried)) >> 63
}

/// The blocklist that holds `address`, if one does.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "shifted into range")]
pub fn find<A: Searchable>(table: &impl Table, layout: Layout, address: A) -> Option<Source> {
    if layout.index_bits == 0 {
        return None;
    }
    let bucket = (address.top() >> (64 - layout.index_bits)) as u32;
    let entry = table.word(layout.index_at + bucket)?;
    let steps = entry & ((1 << STEP_BITS) - 1);
    let source = if steps == 0 {
        Source((entry >> STEP_BITS) as u8)
    } else if steps <= MOST_STEPS {
        let mut at = layout.boundaries_at + (entry >> STEP_BITS) * A::BOUNDARY_WORDS;
        let mut stride = A::BOUNDARY_WORDS << (steps - 1);
        while stride >= A::BOUNDARY_WORDS {
            // Hidden from the compiler, which would turn the mask back into a branch.
            at += stride & black_box(address.is_below(table, at + stride)?).wrapping_sub(1);
            stride /= 2;
        }
        A::source(table, at)?
    } else {
        return None;
    };
    (source != Source::UNVERIFIED).then_some(source)
}
