//! Lays prefixes out the way that the kernel programs read them.

use bot_filter_common::{
    address::{V4, V6},
    blocks::{Layout, Searchable},
    counters::{Action, Source},
    front::{Front, SHORTCUT_BITS, TCP, UDP},
    settings::Settings,
    shortcut::Shortcut,
    sieve::Sieve,
};
use ipnet::IpNet;

use super::stride_table;
use crate::policy::{
    packets::{MarkMask, PacketPolicy, Ports, Unverified},
    prefixes::{Family, PrefixSet, flatten},
};

const MAX_SHORTCUTS_PER_SPAN: usize = 256;

pub type Layers<'a> = [(Source, &'a PrefixSet)];

#[expect(clippy::cast_possible_truncation, reason = "IPv4 addresses fit 32 bits")]
pub fn set_sieve_bits(sieve: &mut Sieve, family: Family, first: u128, last: u128) {
    match family {
        Family::V4 => sieve.add(V4(first as u32), V4(last as u32)),
        Family::V6 => sieve.add(V6::from(first), V6::from(last)),
    }
}

/// The tries' entries. The flat tables in front of them go into `front`.
pub fn trusted(layers: &Layers, front: &mut Front) -> Vec<(IpNet, Source)> {
    let [v4, mut v6] = Family::BOTH.map(|family| flatten(layers.iter().copied(), family));
    stride_table::fill(&mut front.trusted_v4, &v4);
    // Where two blocks want one shortcut, the earlier list has it.
    v6.sort_by_key(|span| layers.iter().position(|(source, _)| *source == span.label));
    for span in &v6 {
        set_sieve_bits(&mut front.trusted, Family::V6, span.first, span.last);
        let whole_blocks = span.first.div_ceil(1 << 64)..span.last.saturating_add(1) >> 64;
        for block in whole_blocks.take(MAX_SHORTCUTS_PER_SPAN) {
            let shortcut = Shortcut::of_host(V6::from(block << 64));
            let bucket = &mut front.shortcuts[shortcut.bucket(SHORTCUT_BITS) as usize];
            shortcut.insert(bucket, span.label);
        }
    }
    let mut entries = Vec::new();
    for (family, spans) in [(Family::V4, v4), (Family::V6, v6)] {
        for span in spans {
            entries.extend(span.prefixes(family).map(|prefix| (prefix, span.label)));
        }
    }
    entries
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

pub fn settings(policy: &PacketPolicy, blocks: [Layout; 2]) -> Settings {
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
        has_blocklists: [V4::is_in_use, V6::is_in_use]
            .map(|is_in_use| blocks.iter().any(is_in_use).into()),
        on_unverified,
        on_refusal,
        refuse_unverified: (policy.unverified == Unverified::Drop).into(),
    }
}
