//! The IPv4 part of a table of blocklists.
//!
//! Real lists are single hosts, and ranges that are nearly all whole /24s. Each kind has a small
//! table of its own. A look-up reads both with no branch between them, so the processor waits for
//! memory once.
//!
//! - The table starts with a root for each /16. A root is the number of a node, which has the source
//!   of each /24. Blocks that are alike share a node.
//! - A host is in one of its two buckets of a cuckoo hash table, and outranks its /24.
//! - A /24 that a range covers only in part says `ASK_THE_TRIE`. The trie holds just those.

use bytemuck::{Pod, Zeroable};

use super::{table::Table, trie};
use crate::{address::V4, counters::Source, shortcut::opaque, strides::ASK_THE_TRIE};

pub type Roots = [u16; 1 << 16];
pub type Node = [Source; 256];

/// A slot has the low 24 bits of a host's hash, and then its source. An empty one is zero.
pub type Bucket = [u32; 2];

/// With this many buckets, two hashes in one bucket differ in their low 24 bits. So a hit is exact.
pub const MIN_BUCKETS: u32 = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The number of buckets on each side. It is zero if the table has no IPv4 address.
    pub buckets: u32,
    pub sides: [Side; 2],
    pub trie: trie::Layout,
}

/// One half of the hash table, with a hash function of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Side {
    /// It is odd, so no two addresses have the same hash.
    pub factor: u32,
    pub offset: u32,
}

impl Side {
    /// The index of the host's bucket, and what its slot holds apart from the source.
    #[inline(always)]
    pub fn locate(self, host: V4, buckets: u32) -> (u64, u32) {
        let hash = host.0.wrapping_mul(self.factor);
        ((u64::from(hash) * u64::from(buckets)) >> 32, hash << 8)
    }

    /// The host's source if this side has it, or else zero.
    #[inline(always)]
    fn search(self, table: &(impl Table + ?Sized), host: V4, buckets: u32) -> Option<u64> {
        let (index, key) = self.locate(host, buckets);
        let [first, second]: Bucket =
            table.read(u64::from(self.offset) + index * size_of::<Bucket>() as u64)?;
        let source_if_hit = |slot: u32| {
            // The subtraction borrows only if nothing but the source differs from the key.
            let difference = opaque(u64::from(slot ^ key).wrapping_sub(1 << 8));
            difference & difference >> 56
        };
        Some(source_if_hit(first) | source_if_hit(second))
    }
}

#[inline(always)]
#[expect(clippy::cast_possible_truncation, reason = "only a byte passes the masks")]
pub(super) fn search(
    table: &(impl Table + ?Sized),
    layout: &Layout,
    address: V4,
) -> Option<Source> {
    let Layout { buckets, sides: [left, right], trie } = layout;
    let number = u64::from(address.0);
    let node: u16 = table.read((number >> 16) * 2)?;
    let host = left.search(table, address, *buckets)? | right.search(table, address, *buckets)?;
    let node_offset = size_of::<Roots>() as u64 + u64::from(node) * size_of::<Node>() as u64;
    let range: u8 = table.read(node_offset + (number >> 8 & 0xff))?;
    let unless_a_host = opaque(host.wrapping_sub(1)) >> 56;
    match Source((host | u64::from(range) & unless_a_host) as u8) {
        ASK_THE_TRIE => trie::walk(table, trie, address),
        source => Some(source),
    }
}
