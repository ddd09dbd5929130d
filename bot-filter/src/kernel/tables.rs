//! Lays prefixes out the way that the kernel programs read them.

use bot_filter_common::{
    address::{Address, V4, V6},
    blocks::{IMPLIED_BITS, Layout, PAGE_WORDS, STEP_BITS},
    counters::{Action, Source},
    front::{Front, Shortcut, TCP, UDP},
    settings::Settings,
    sieve::Sieve,
};
use ipnet::IpNet;

use crate::policy::{
    address::local_prefixes,
    packets::{MarkMask, PacketPolicy, Ports, Unverified},
    prefixes::{Family, PrefixSet, flatten},
};

const MOST_SHORTCUTS_A_SPAN: usize = 256;

pub type Layers<'a> = [(Source, &'a PrefixSet)];

#[expect(clippy::cast_possible_truncation, reason = "IPv4 addresses fit 32 bits")]
pub fn sift(sieve: &mut Sieve, family: Family, first: u128, last: u128) {
    match family {
        Family::V4 => sieve.add(V4(first as u32), V4(last as u32)),
        Family::V6 => sieve.add(V6::from(first), V6::from(last)),
    }
}

/// The tries' entries. Their sieve and shortcuts go into `front`.
#[expect(clippy::cast_possible_truncation, reason = "IPv4 addresses fit 32 bits")]
pub fn trusted(layers: &Layers, front: &mut Front) -> Vec<(IpNet, Source)> {
    let mut entries = Vec::new();
    for (family, block_length) in
        [(Family::V4, V4::SHORTCUT_LENGTH), (Family::V6, V6::SHORTCUT_LENGTH)]
    {
        let mut spans = flatten(layers.iter().copied(), family);
        // Where two blocks want one shortcut, the earlier list has it.
        spans.sort_by_key(|span| layers.iter().position(|(source, _)| *source == span.label));
        let (shortcuts, host_bits) =
            (&mut front.shortcuts[family as usize], family.bits() - block_length);
        for span in spans {
            sift(&mut front.trusted, family, span.first, span.last);
            entries.extend(span.prefixes(family).map(|prefix| (prefix, span.label)));
            let mut add = |places: [Shortcut; 2]| {
                if let Some(place) = places.into_iter().find(|place| shortcuts[place.slot] == 0) {
                    shortcuts[place.slot] = place.entry(span.label);
                }
            };
            let whole_blocks =
                span.first.div_ceil(1 << host_bits)..span.last.saturating_add(1) >> host_bits;
            let blocks =
                whole_blocks.clone().take(MOST_SHORTCUTS_A_SPAN).map(|block| block << host_bits);
            if family == Family::V6 {
                blocks.for_each(|first| add(Shortcut::of_block(V6::from(first))));
                continue;
            }
            blocks.for_each(|first| add(Shortcut::of_block(V4(first as u32))));
            let before = span.first..(whole_blocks.start << host_bits).min(span.last + 1);
            let after = (whole_blocks.end << host_bits).max(before.end)..=span.last;
            before.chain(after).for_each(|host| add(Shortcut::of_host(V4(host as u32))));
        }
    }
    entries
}

pub struct Blocks {
    /// A whole number of pages.
    pub words: Vec<u32>,
    pub layouts: [Layout; 2],
    pub sieve: Box<Sieve>,
}

pub fn blocks(layers: &Layers) -> Blocks {
    let mut sieve = bytemuck::zeroed_box();
    let local: PrefixSet = local_prefixes().collect();
    let mut words = Vec::new();
    let layouts = Family::BOTH.map(|family| {
        let spared = std::iter::once((Source::UNVERIFIED, &local));
        let mut spans = flatten(spared.chain(layers.iter().copied()), family);
        spans.retain(|span| span.label != Source::UNVERIFIED);
        for span in &spans {
            sift(&mut sieve, family, span.first, span.last);
        }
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
    Blocks { words, layouts, sieve }
}

#[expect(clippy::cast_possible_truncation, reason = "the limit on prefixes keeps offsets small")]
fn append(
    words: &mut Vec<u32>,
    family: Family,
    count: usize,
    boundaries: impl Iterator<Item = (u128, Source)>,
) -> Layout {
    let index_bits = index_bits(family, count);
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

/// A look-up should miss the cache once: in the boundaries while the index is small, else in the index.
fn index_bits(family: Family, boundaries: usize) -> u32 {
    let bits = boundaries.next_power_of_two().ilog2();
    match family {
        // An entry for each /24 answers for most addresses outright.
        Family::V4 if bits > 20 => 24,
        Family::V4 => bits.saturating_sub(3).max(IMPLIED_BITS),
        // IPv6 addresses crowd into a few /12s, and so use few of the buckets.
        Family::V6 => (bits + 4).clamp(IMPLIED_BITS, 22),
    }
}

pub fn guard(guarded: &[Ports], front: &mut Front) {
    front.ports.fill(0);
    for ports in guarded {
        for port in ports.numbers.clone() {
            front.ports[usize::from(port.to_be())] |=
                (TCP * u8::from(ports.tcp)) | (UDP * u8::from(ports.udp));
        }
    }
}

pub fn settings(policy: &PacketPolicy, blocks: [[Layout; 2]; 2]) -> Settings {
    let unverified_marks = policy.marks.filter(|_| policy.unverified != Unverified::Pass);
    let limit_interval_ns = match policy.unverified {
        Unverified::Limit => 1_000_000_000_u64.div_ceil(policy.limit.per_second.get().into()),
        _ => 0,
    };
    let on_unverified = unverified_marks.map_or(Action::PASS, |_| Action::TAG);
    let on_refusal = if policy.dry_run { Action::WOULD_DROP } else { Action::DROP };
    let stranger_slot = match policy.unverified {
        Unverified::Tag | Unverified::Pass => Source::UNVERIFIED.slot(on_unverified),
        Unverified::Drop if !policy.log_drops => Source::UNVERIFIED.slot(on_refusal),
        Unverified::Drop | Unverified::Limit => u32::MAX,
    };
    Settings {
        limit_interval_ns,
        stranger_slot,
        drops_stranger: (policy.unverified == Unverified::Drop && !policy.dry_run).into(),
        limit_burst_ns: limit_interval_ns * u64::from(policy.limit.burst.get()),
        mark_unverified: unverified_marks.map_or(0, MarkMask::unverified),
        mark_verified: policy.marks.map_or(0, MarkMask::verified),
        mark_mask: policy.marks.map_or(0, MarkMask::bits),
        blocks,
        on_unverified,
        on_refusal,
        refuse_unverified: (policy.unverified == Unverified::Drop).into(),
    }
}
