//! Builds the part that `bot_filter_common::blocks::ipv4` describes.

use bot_filter_common::{
    address::V4,
    blocks::ipv4::{Layout, Node, Roots},
    counters::Source,
    sieve::Sieve,
    strides::ASK_THE_TRIE,
};
use fastrand::Rng;
use foldhash::HashMap;
use ipnet::IpNet;

use super::{
    hosts::{self, Host},
    trie,
    writer::Writer,
};
use crate::{
    kernel::{stride_table::touching, tables::Layers},
    policy::{
        address::local_prefixes,
        prefixes::{Family, PrefixSet, Span, flatten, number},
    },
};

/// A list's place in the order of precedence, and its source.
type Ranked = (u16, Source);

/// It must come first in the table.
pub fn write(layers: &Layers, writer: &mut Writer, sieve: &mut Sieve, rng: &mut Rng) -> Layout {
    let (ranges, hosts) = ranges_and_hosts(layers);
    if ranges.is_empty() && hosts.is_empty() {
        return Layout::default();
    }
    for span in &ranges {
        sieve.add(V4(span.first as u32), V4(span.last as u32));
    }
    for (address, _) in &hosts {
        sieve.add(*address, *address);
    }
    let parts = write_nodes(&ranges, writer);
    let (buckets, sides) = hosts::write(&hosts, writer, rng);
    let trie =
        if parts.is_empty() { <_>::default() } else { trie::write(&parts, Family::V4, writer) };
    Layout { buckets, sides, trie }
}

/// The ranges as they would be with no single hosts, and the hosts that outrank them. Local
/// addresses outrank every list, and are left out.
fn ranges_and_hosts(layers: &Layers) -> (Vec<Span<Source>>, Vec<Host>) {
    let (mut ranges, mut hosts) = (Vec::<(Ranked, PrefixSet)>::new(), Vec::new());
    ranges.push(((0, Source::UNVERIFIED), local_prefixes().collect()));
    for (rank, (source, list)) in (1..).zip(layers) {
        let prefixes = list.of(Family::V4).iter().copied();
        let is_host = |prefix: &IpNet| prefix.prefix_len() == 32;
        let host = |host: IpNet| (number(host.addr()) as u32, (rank, *source));
        hosts.extend(prefixes.clone().filter(is_host).map(host));
        ranges.push(((rank, *source), prefixes.filter(|prefix| !is_host(prefix)).collect()));
    }
    let spans = flatten(ranges.iter().map(|(ranked, list)| (*ranked, list)), Family::V4);
    drop(ranges);
    hosts.sort_unstable_by_key(|(address, (rank, _))| (*address, *rank));
    hosts.dedup_by_key(|(address, _)| *address);
    hosts.retain(|(address, (rank, _))| {
        touching(&spans, (*address).into(), 1).iter().all(|around| *rank < around.label.0)
    });
    let ranges = spans
        .into_iter()
        .map(|Span { first, last, label: (_, source) }| Span { first, last, label: source })
        .filter(|span| span.label != Source::UNVERIFIED);
    let hosts = hosts.into_iter().map(|(address, (_, source))| (V4(address), source));
    (ranges.collect(), hosts.collect())
}

/// Writes the roots and the nodes. Returns the ranges that cover some /24 only in part.
fn write_nodes(ranges: &[Span<Source>], writer: &mut Writer) -> Vec<Span<Source>> {
    writer.push(&vec![0_u8; size_of::<Roots>()]);
    // There are no more nodes than roots, so a number always fits.
    // The keys are plain bytes, since those are hashed many at a time.
    let mut numbers = HashMap::<[u8; size_of::<Node>()], u16>::default();
    for root in 0..1 << 16 {
        let first = (root as u128) << 16;
        let node = node(touching(ranges, first, 1 << 16), first);
        let next = numbers.len() as u16;
        let number = numbers.entry(bytemuck::cast(node)).or_insert_with(|| {
            writer.push(&node);
            next
        });
        writer.set(0, root, *number);
    }
    let is_partial =
        |span: &&Span<Source>| !span.first.is_multiple_of(256) || span.last % 256 != 255;
    ranges.iter().filter(is_partial).copied().collect()
}

/// The node of the /16 that starts at `first`, from the ranges that touch it.
fn node(ranges: &[Span<Source>], first: u128) -> Node {
    let mut node = [Source::UNVERIFIED; 256];
    for span in ranges {
        let start = (span.first.max(first) - first) as usize;
        let end = (span.last - first).min(0xffff) as usize;
        node[start / 256..=end / 256].fill(span.label);
        if !start.is_multiple_of(256) {
            node[start / 256] = ASK_THE_TRIE;
        }
        if end % 256 != 255 {
            node[end / 256] = ASK_THE_TRIE;
        }
    }
    node
}
