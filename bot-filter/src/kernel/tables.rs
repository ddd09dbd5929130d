//! Lays prefixes out the way that the kernel programs read them.

use bot_filter_common::{
    address::{Address, V4, V6},
    blocks::{IMPLIED_BITS, Layout, PAGE_WORDS, STEP_BITS},
    counters::{Action, Source},
    settings::{PORT_WORDS, Settings, port_bit},
    sieve::TRUSTED_WORDS,
};
use ipnet::IpNet;

use crate::policy::{
    address::local_prefixes,
    packets::{MarkMask, PacketPolicy, Ports, Unverified},
    prefixes::{Family, PrefixSet, flatten, number},
};

const MOST_INDEX_BITS: u32 = 22;
const BOUNDARIES_PER_BUCKET: usize = 8;

pub type Layers<'a> = [(Source, &'a PrefixSet)];

/// The first 64 bits of a prefix's first and last address, left-aligned.
pub fn tops(prefix: IpNet) -> [u64; 2] {
    let unused = 128 - u32::from(prefix.max_prefix_len());
    [prefix.network(), prefix.broadcast()].map(|end| V6::from(number(end) << unused).high)
}

pub struct Trusted {
    pub entries: Vec<(IpNet, Source)>,
    pub sieve: Vec<u64>,
}

pub fn trusted(layers: &Layers) -> Trusted {
    let mut entries = Vec::new();
    let mut sieve = vec![0; TRUSTED_WORDS];
    for (family, half) in [(Family::V4, V4::TRUSTED), (Family::V6, V6::TRUSTED)] {
        for span in flatten(layers.iter().copied(), family) {
            for prefix in span.prefixes(family) {
                let [first, last] = tops(prefix);
                for bit in half.bits(first, last) {
                    sieve[bit.word as usize] |= 1 << bit.shift;
                }
                entries.push((prefix, span.label));
            }
        }
    }
    Trusted { entries, sieve }
}

pub struct Blocks {
    /// A whole number of pages.
    pub words: Vec<u32>,
    pub layouts: [Layout; 2],
}

pub fn blocks(layers: &Layers) -> Blocks {
    let local: PrefixSet = local_prefixes().collect();
    let mut words = Vec::new();
    let layouts = Family::BOTH.map(|family| {
        let spared = std::iter::once((Source::UNVERIFIED, &local));
        let mut spans = flatten(spared.chain(layers.iter().copied()), family);
        spans.retain(|span| span.label != Source::UNVERIFIED);
        if spans.is_empty() {
            return Layout::default();
        }
        let boundaries = spans.iter().flat_map(|span| {
            let after = span.last.checked_add(1).map(|next| (next, Source::UNVERIFIED));
            std::iter::once((span.first, span.label)).chain(after)
        });
        append(&mut words, family, spans.len() * 2, boundaries)
    });
    words.resize(words.len().max(1).next_multiple_of(PAGE_WORDS as usize), 0);
    Blocks { words, layouts }
}

#[expect(clippy::cast_possible_truncation, reason = "the limit on prefixes keeps offsets small")]
fn append(
    words: &mut Vec<u32>,
    family: Family,
    count: usize,
    boundaries: impl Iterator<Item = (u128, Source)>,
) -> Layout {
    let index_bits = (count / BOUNDARIES_PER_BUCKET + 1).next_power_of_two().ilog2();
    let index_bits = index_bits.clamp(IMPLIED_BITS, MOST_INDEX_BITS);
    let bucket_bits = family.bits() - index_bits;
    let index_at = words.len().next_multiple_of(4);
    let boundaries_at = index_at + (1 << index_bits);
    words.resize(boundaries_at, 0);

    let mut boundaries = boundaries.peekable();
    let mut run = vec![(0, Source::UNVERIFIED)];
    let mut written = 0;
    for bucket in 0..1_u128 << index_bits {
        let (_, carried) = run[run.len() - 1];
        run.clear();
        run.push((bucket << bucket_bits, carried));
        while let Some(next) = boundaries.next_if(|(start, _)| start >> bucket_bits == bucket) {
            run.pop_if(|(start, _)| *start == next.0);
            run.push(next);
        }
        let steps = run.len().next_power_of_two().ilog2();
        if steps == 0 {
            words[index_at + bucket as usize] = u32::from(run[0].1.0) << STEP_BITS;
            continue;
        }
        words[index_at + bucket as usize] = written << STEP_BITS | steps;
        written += 1 << steps;
        run.resize(1 << steps, run[run.len() - 1]);
        for (start, source) in &run {
            let boundary = start << IMPLIED_BITS | u128::from(source.0);
            match family {
                Family::V4 => words.push(boundary as u32),
                Family::V6 => words.extend(bytemuck::cast::<V6, [u32; 4]>(boundary.into())),
            }
        }
    }
    Layout { index_bits, index_at: index_at as u32, boundaries_at: boundaries_at as u32 }
}

pub fn ports(guarded: &[Ports]) -> Vec<u64> {
    let mut words = vec![0; PORT_WORDS];
    for ports in guarded {
        for (udp, guarded) in [(false, ports.tcp), (true, ports.udp)] {
            for port in ports.numbers.clone() {
                let (word, bit) = port_bit(udp, port.to_be());
                words[word] |= u64::from(guarded) << bit;
            }
        }
    }
    words
}

pub fn settings(policy: &PacketPolicy, blocks: [[Layout; 2]; 2]) -> Settings {
    let unverified_marks = policy.marks.filter(|_| policy.unverified != Unverified::Pass);
    let limit_interval_ns = match policy.unverified {
        Unverified::Limit => 1_000_000_000_u64.div_ceil(policy.limit.per_second.get().into()),
        _ => 0,
    };
    Settings {
        limit_interval_ns,
        limit_burst_ns: limit_interval_ns * u64::from(policy.limit.burst.get()),
        mark_unverified: unverified_marks.map_or(0, MarkMask::unverified),
        mark_verified: policy.marks.map_or(0, MarkMask::verified),
        mark_mask: policy.marks.map_or(0, MarkMask::bits),
        blocks,
        on_unverified: unverified_marks.map_or(Action::PASS, |_| Action::TAG),
        on_refusal: if policy.dry_run { Action::WOULD_DROP } else { Action::DROP },
        refuse_unverified: (policy.unverified == Unverified::Drop).into(),
    }
}
