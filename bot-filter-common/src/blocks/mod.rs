//! The flat table that holds blocklists, and its look-up, which both the kernel and `why` run.
//!
//! A table is one run of bytes that is as long as its lists need, and its `Layout` says where each
//! part starts. It never changes once a program can read it.
#![expect(clippy::inline_always, reason = "the verifier then removes the parts that are not used")]

pub mod ipv4;
pub mod ipv6;
pub mod trie;

use bytemuck::{Pod, Zeroable};

use crate::{address::Address, counters::Source, shortcut::Bucket};

/// A table is this much longer than its layout says, so that one test of an offset serves every read.
pub const PADDING: usize = size_of::<Bucket>();

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub length: u32,
    pub v4: ipv4::Layout,
    pub v6: ipv6::Layout,
}

pub trait Table {
    /// The value that starts this many bytes into the table. It is no larger than [`PADDING`].
    fn read<T: Pod>(&self, offset: u64) -> Option<T>;
}

impl Table for [u8] {
    fn read<T: Pod>(&self, offset: u64) -> Option<T> {
        let bytes = self.get(usize::try_from(offset).ok()?..)?.get(..size_of::<T>())?;
        Some(bytemuck::pod_read_unaligned(bytes))
    }
}

pub trait Searchable: Address {
    /// Whether the table has any address of this family. If not, it must not be searched.
    fn is_in_use(layout: &Layout) -> bool;

    /// The address's list, or else `Source::UNVERIFIED`. `None` would mean a damaged table.
    fn search(self, table: &(impl Table + ?Sized), layout: &Layout) -> Option<Source>;
}

/// The blocklist that holds `address`, or `Source::UNVERIFIED` if none does.
#[inline(always)]
pub fn find<A: Searchable>(table: &(impl Table + ?Sized), layout: &Layout, address: A) -> Source {
    if !A::is_in_use(layout) {
        return Source::UNVERIFIED;
    }
    address.search(table, layout).unwrap_or(Source::UNVERIFIED)
}
