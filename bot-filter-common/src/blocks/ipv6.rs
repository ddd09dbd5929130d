//! The IPv6 part of a table of blocklists: a trie, with a hash table in front if the lists are
//! large and mostly /48s or /64s.

use bytemuck::{Pod, Zeroable};

use super::{table::Table, trie};
use crate::{
    address::V6,
    counters::Source,
    shortcut::{Bucket, Shortcut},
};

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub trie: trie::Layout,
    /// Zero when there is no hash table.
    pub bucket_bits: u32,
    pub buckets_offset: u32,
    /// The length of every prefix in the hash table.
    pub hashed_length: u32,
}

#[inline(always)]
pub(super) fn search(
    table: &(impl Table + ?Sized),
    layout: &Layout,
    address: V6,
) -> Option<Source> {
    if layout.bucket_bits != 0 {
        let key = Shortcut::of_prefix(address, layout.hashed_length);
        let into_buckets = u64::from(key.bucket(layout.bucket_bits)) * size_of::<Bucket>() as u64;
        let source = key.source_in(table.read(u64::from(layout.buckets_offset) + into_buckets)?);
        if source != Source::UNVERIFIED {
            return Some(source);
        }
    }
    trie::walk(table, &layout.trie, address)
}
