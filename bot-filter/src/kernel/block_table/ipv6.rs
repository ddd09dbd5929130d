//! Builds the part that `bot_filter_common::blocks::ipv6` describes.

use bot_filter_common::{
    address::V6,
    blocks::ipv6::Layout,
    counters::Source,
    shortcut::{Bucket, MIN_BUCKET_BITS, Shortcut},
    sieve::Sieve,
};

use super::{trie, writer::Writer};
use crate::{
    kernel::tables::Layers,
    policy::{
        address::local_prefixes,
        prefixes::{Family, PrefixSet, Span, flatten},
    },
};

pub fn write(layers: &Layers, writer: &mut Writer, sieve: &mut Sieve) -> Layout {
    let local: PrefixSet = local_prefixes().collect();
    let spared = std::iter::once((Source::UNVERIFIED, &local));
    let mut spans = flatten(spared.chain(layers.iter().copied()), Family::V6);
    spans.retain(|span| span.label != Source::UNVERIFIED);
    if spans.is_empty() {
        return Layout::default();
    }
    for span in &spans {
        sieve.add(V6::from(span.first), V6::from(span.last));
    }
    let layout = move_to_hash_table(&mut spans, writer).unwrap_or_default();
    Layout { trie: trie::write(&spans, Family::V6, writer), ..layout }
}

fn is_one_prefix(span: &Span<Source>, length: u32) -> bool {
    let host_mask = u128::MAX >> length;
    span.first & host_mask == 0 && span.last == span.first | host_mask
}

/// If most spans are prefixes of one usual length, moves those to a hash table, and returns its
/// part of the layout. One load then finds them, where the trie takes several.
fn move_to_hash_table(spans: &mut Vec<Span<Source>>, writer: &mut Writer) -> Option<Layout> {
    if trie::stays_in_the_cache(spans) {
        return None;
    }
    let count = |length| spans.iter().filter(|span| is_one_prefix(span, length)).count();
    let mut counts = [48, 64].into_iter().map(|length| (length, count(length)));
    let (length, count) = counts.find(|(_, count)| count * 2 >= spans.len())?;

    let bits = (count / 2).next_power_of_two().ilog2().max(MIN_BUCKET_BITS);
    let mut buckets = vec![Bucket::default(); 1 << bits];
    spans.retain(|span| {
        let key = Shortcut::of_prefix(V6::from(span.first), length);
        let is_moved = is_one_prefix(span, length)
            && key.insert(&mut buckets[key.bucket(bits) as usize], span.label);
        !is_moved
    });
    Some(Layout {
        bucket_bits: bits,
        buckets_offset: writer.add(&buckets),
        hashed_length: length,
        ..Layout::default()
    })
}
