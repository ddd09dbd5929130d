//! A table that finds an IPv4 address's source in three loads: by its first 16 bits, and then by
//! each of its other bytes. Blocks that are alike share a node or a leaf.

use bytemuck::{Pod, Zeroable};

use crate::counters::Source;

pub const NODES: usize = 1 << 10;
pub const LEAVES: usize = 1 << 12;
/// Stands for the addresses that found no room. It is no list's source.
pub const ASK_THE_TRIE: Source = Source::UNPARSED;

/// For each /24 of a /16, the index of its leaf.
pub type Node = [u16; 256];
/// For each address of a /24, its source.
pub type Leaf = [Source; 256];

/// Node 0 and leaf 0 hold nobody.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Strides {
    /// Has a bit for each /16 whose node is not 0. Unlike the roots, it stays in the nearest cache.
    pub in_use: [u32; (1 << 16) / 32],
    /// For each /16, the index of its node.
    pub roots: [u16; 1 << 16],
    pub nodes: [Node; NODES],
    pub leaves: [Leaf; LEAVES],
}
