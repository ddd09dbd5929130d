//! Builds the table that `bot_filter_common::strides` describes.

use std::{collections::HashMap, hash::Hash};

use bot_filter_common::{
    counters::Source,
    strides::{ASK_THE_TRIE, Leaf, Node, Strides},
};

use crate::policy::prefixes::Span;

/// The node and the leaf for whatever finds no room.
const OVERFLOW: u16 = 1;

/// Hands out the places in an array, and the same place for equal items.
struct Pool<'a, T> {
    items: &'a mut [T],
    places: HashMap<T, u16>,
}

impl<'a, T: Copy + Eq + Hash> Pool<'a, T> {
    fn new(items: &'a mut [T], empty: T, overflow: T) -> Self {
        let mut pool = Self { items, places: HashMap::new() };
        pool.place(empty);
        pool.place(overflow);
        pool
    }

    fn is_full(&self) -> bool {
        self.places.len() == self.items.len()
    }

    #[expect(clippy::cast_possible_truncation, reason = "the arrays are short")]
    fn place(&mut self, item: T) -> u16 {
        if let Some(place) = self.places.get(&item) {
            return *place;
        }
        if self.is_full() {
            return OVERFLOW;
        }
        let place = self.places.len();
        self.items[place] = item;
        self.places.insert(item, place as u16);
        place as u16
    }
}

/// The spans that touch `size` addresses from `first`.
pub fn touching<L>(spans: &[Span<L>], first: u128, size: u128) -> &[Span<L>] {
    let rest = &spans[spans.partition_point(|span| span.last < first)..];
    &rest[..rest.partition_point(|span| span.first < first + size)]
}

fn leaf(spans: &[Span<Source>], first: u128) -> Leaf {
    let mut leaf = [Source::UNVERIFIED; 256];
    for span in touching(spans, first, 1 << 8) {
        let (start, end) = (span.first.max(first) - first, (span.last - first).min(255));
        leaf[start as usize..=end as usize].fill(span.label);
    }
    leaf
}

/// `strides` is empty, and `spans` are in order.
pub fn fill(strides: &mut Strides, spans: &[Span<Source>]) {
    let mut leaves = Pool::new(&mut strides.leaves, [Source::UNVERIFIED; 256], [ASK_THE_TRIE; 256]);
    let mut nodes = Pool::<Node>::new(&mut strides.nodes, [0; 256], [OVERFLOW; 256]);
    for (index, root) in (0_u128..).zip(&mut strides.roots) {
        let first = index << 16;
        *root = match touching(spans, first, 1 << 16) {
            [] => 0,
            [span] if span.first <= first && span.last >= first + 0xffff => {
                nodes.place([leaves.place([span.label; 256]); 256])
            }
            _ if nodes.is_full() => OVERFLOW,
            spans => nodes.place(std::array::from_fn(|third| {
                let first = first + ((third as u128) << 8);
                match touching(spans, first, 1 << 8) {
                    [] => 0,
                    spans => leaves.place(leaf(spans, first)),
                }
            })),
        };
        strides.in_use[(index / 32) as usize] |= u32::from(*root != 0) << (index % 32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_spans_or_leaves_them_to_the_trie() {
        // The larger counts run out of nodes and leaves.
        for (count, max_gap) in [(300, 1 << 22), (20_000, 600), (5_000, 1 << 19)] {
            let (mut rng, mut next) = (fastrand::Rng::with_seed(count), 0);
            let span = |_| {
                let first = next + rng.u128(1..max_gap);
                next = first + rng.u128(..max_gap) / rng.u128(1..100);
                Span { first, last: next, label: Source(rng.u8(4..)) }
            };
            let spans: Vec<_> = (0..count).map(span).collect();
            let mut strides: Box<Strides> = bytemuck::zeroed_box();
            fill(&mut strides, &spans);
            let mut left_to_the_trie = 0;
            for address in
                spans.iter().flat_map(|span| [span.first - 1, span.first, span.last, span.last + 1])
            {
                let [a, b, c, d] = u32::try_from(address).unwrap().to_be_bytes().map(usize::from);
                let node = strides.nodes[usize::from(strides.roots[a << 8 | b])];
                let found = strides.leaves[usize::from(node[c])][d];
                let expected = touching(&spans, address, 1).first().map(|span| span.label);
                if found == ASK_THE_TRIE {
                    left_to_the_trie += 1;
                } else {
                    assert_eq!(found, expected.unwrap_or(Source::UNVERIFIED));
                }
            }
            assert_eq!(left_to_the_trie == 0, count == 300);
        }
    }
}
