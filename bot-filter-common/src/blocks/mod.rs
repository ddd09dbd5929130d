//! The flat table that holds blocklists, and its look-up, which both the kernel and `why` run.
//!
//! A table is one run of bytes that is as long as its lists need, and its `Layout` says where each
//! part starts. It never changes once a program can read it.
#![expect(clippy::inline_always, reason = "the verifier then removes the parts that are not used")]

pub mod ipv4;
pub mod ipv6;
mod table;
pub mod trie;

use bytemuck::{Pod, Zeroable};

pub use self::table::{PADDING, Table};
use crate::{
    address::{Address, V4, V6},
    counters::Source,
};

#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub length: u32,
    pub v4: ipv4::Layout,
    pub v6: ipv6::Layout,
}

pub trait Searchable: Address {
    /// Whether the table has any address of this family. If not, it must not be searched.
    fn is_in_use(layout: &Layout) -> bool;

    /// The address's list, or else `Source::UNVERIFIED`. `None` would mean a damaged table.
    fn search(self, table: &(impl Table + ?Sized), layout: &Layout) -> Option<Source>;
}

impl Searchable for V4 {
    #[inline(always)]
    fn is_in_use(layout: &Layout) -> bool {
        layout.v4.buckets != 0
    }

    #[inline(always)]
    fn search(self, table: &(impl Table + ?Sized), layout: &Layout) -> Option<Source> {
        ipv4::search(table, &layout.v4, self)
    }
}

impl Searchable for V6 {
    #[inline(always)]
    fn is_in_use(layout: &Layout) -> bool {
        layout.v6.trie.root_offset != 0
    }

    #[inline(always)]
    fn search(self, table: &(impl Table + ?Sized), layout: &Layout) -> Option<Source> {
        ipv6::search(table, &layout.v6, self)
    }
}

/// The blocklist that holds `address`, or `Source::UNVERIFIED` if none does.
#[inline(always)]
pub fn find<A: Searchable>(table: &(impl Table + ?Sized), layout: &Layout, address: A) -> Source {
    if !A::is_in_use(layout) {
        return Source::UNVERIFIED;
    }
    address.search(table, layout).unwrap_or(Source::UNVERIFIED)
}
