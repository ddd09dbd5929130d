//! Builds the trie that `bot_filter_common::blocks::trie` describes.

use bot_filter_common::{
    address::{V4, V6},
    blocks::trie::{Boundary, Entry, Layout, MAX_DEPTH, ROOT_BITS},
    counters::Source,
};

use super::writer::Writer;
use crate::policy::{
    list::MAX_PREFIXES,
    prefixes::{Family, Span},
};

// The programs do not search a longer run, so its addresses would pass. A run starts with one
// boundary, and each prefix can add two.
const _: () = assert!(2 * MAX_PREFIXES < 1 << V6::MAX_STEPS);

/// With more spans than this, a trie is too large for the cache and is kept dense.
const MAX_SPARSE_SPANS: usize = 1 << 16;

pub fn stays_in_the_cache(spans: &[Span<Source>]) -> bool {
    spans.len() <= MAX_SPARSE_SPANS
}

pub fn write(spans: &[Span<Source>], family: Family, writer: &mut Writer) -> Layout {
    let mut trie = Trie { writer, family, is_sparse: stays_in_the_cache(spans) };
    Layout { root_offset: trie.node(Block { first: 0, length: 0, depth: 0 }, ROOT_BITS, spans) }
}

/// The addresses that one entry stands for.
#[derive(Clone, Copy)]
struct Block {
    first: u128,
    /// Of its prefix.
    length: u32,
    /// How many nodes lead to the entry.
    depth: u32,
}

struct Trie<'a> {
    writer: &'a mut Writer,
    family: Family,
    /// Whether it may spend memory to save a step.
    is_sparse: bool,
}

impl Trie<'_> {
    fn last_of(&self, block: Block) -> u128 {
        block.first | !(u128::MAX.checked_shl(self.family.bits() - block.length).unwrap_or(0))
    }

    /// Writes a node of 2^`bits` entries, and returns its offset. `spans` are those that touch the block.
    fn node(&mut self, block: Block, bits: u32, mut spans: &[Span<Source>]) -> u32 {
        let (offset, length) =
            (self.writer.allocate(size_of::<Entry>() << bits), block.length + bits);
        let shift = self.family.bits() - length;
        let mut index = 0;
        // The entries that no span touches stay zero, which names no list.
        while let Some(span) = spans.first() {
            index = index.max(((span.first.max(block.first) - block.first) >> shift) as usize);
            if index == 1 << bits {
                break;
            }
            let child = Block {
                first: block.first + ((index as u128) << shift),
                length,
                depth: block.depth + 1,
            };
            let last = self.last_of(child);
            let touching = spans.iter().take_while(|span| span.first <= last).count();
            let entry = self.entry(child, &spans[..touching]);
            self.writer.set(offset, index, entry);
            spans = &spans[touching - usize::from(spans[touching - 1].last > last)..];
            index += 1;
        }
        offset
    }

    fn entry(&mut self, block: Block, spans: &[Span<Source>]) -> Entry {
        let last = self.last_of(block);
        let edges = spans.iter().flat_map(|span| [span.first, span.last.wrapping_add(1)]);
        let edges = edges.filter(|edge| block.first < *edge && *edge <= last);
        let (count, all_bits) =
            edges.fold((0_usize, 0), |(count, bits), edge| (count + 1, bits | edge));
        if count == 0 {
            return Entry::source(spans[0].label);
        }
        // With `exact` more bits, every entry below would name a source outright.
        let exact = self.family.bits() - all_bits.trailing_zeros() - block.length;
        let even = count.next_power_of_two().ilog2();
        let (spare, max_run) = match (self.is_sparse, self.family) {
            (true, _) => (4, 3),
            (false, Family::V4) => (1, 15),
            (false, Family::V6) => (1, 3),
        };
        let bits = if exact <= even + spare { exact } else { even + u32::from(self.is_sparse) };
        // A look-up has only the address's first 64 bits at hand.
        let may_descend = block.depth <= MAX_DEPTH && block.length + bits <= 64;
        if may_descend && (bits == exact || count > max_run) {
            return Entry::node(self.node(block, bits, spans), bits);
        }
        self.run(block, spans)
    }

    fn run(&mut self, block: Block, spans: &[Span<Source>]) -> Entry {
        let (last, mut run) = (self.last_of(block), vec![(block.first, Source::UNVERIFIED)]);
        for span in spans {
            let first = span.first.max(block.first);
            run.pop_if(|(start, _)| *start == first);
            run.push((first, span.label));
            if span.last < last {
                run.push((span.last + 1, Source::UNVERIFIED));
            }
        }
        run.resize(run.len().next_power_of_two(), run[run.len() - 1]);
        debug_assert!(self.family == Family::V6 || run.len() <= 1 << V4::MAX_STEPS);
        let boundaries =
            run.iter().map(|(start, source)| start << ROOT_BITS | u128::from(source.0));
        let offset = match self.family {
            Family::V4 => self.writer.add(&boundaries.map(|each| each as u32).collect::<Vec<_>>()),
            Family::V6 => self.writer.add(&boundaries.map(V6::from).collect::<Vec<_>>()),
        };
        Entry::run(offset, run.len().ilog2())
    }
}
