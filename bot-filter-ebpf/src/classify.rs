//! Looks a source address up in the tables, in order of precedence.

use bot_filter_common::{blocks, blocks::Layout, counters::Source, strides::ASK_THE_TRIE};

use crate::{
    bans,
    bans::Banned,
    family::{Family, key, may_hold},
    maps::{BLOCKS_LARGE, BLOCKS_SMALL, FRONT, Pages, setting},
};

pub enum Class {
    Trusted(Source),
    Refused(Source),
    Unverified,
}

#[inline(always)]
pub fn class<A: Family>(address: A) -> Class {
    if let Some(source) = trusted(address) {
        return Class::Trusted(source);
    }
    let is_banned = match bans::in_front(address) {
        Banned::AskTheMaps => bans::in_maps(address),
        answer => answer == Banned::Yes,
    };
    if is_banned {
        return Class::Refused(Source::BANNED);
    }
    blocklist(address).map_or(Class::Unverified, Class::Refused)
}

#[inline(always)]
pub fn blocklist<A: Family>(address: A) -> Option<Source> {
    let has_none = setting!(blocks[0][A::FAMILY].root_bits) == 0
        && setting!(blocks[1][A::FAMILY].root_bits) == 0;
    if has_none || !may_hold(&FRONT.blocked, address) {
        return None;
    }
    Some(search_blocklists(address)).filter(|source| *source != Source::UNVERIFIED)
}

/// This needs so many registers that every packet would pay for it, if it were inlined.
#[inline(never)]
fn search_blocklists<A: Family>(address: A) -> Source {
    if let Some(source) = blocks::find(&Pages(&BLOCKS_SMALL), layout::<A>(0), address) {
        return source;
    }
    blocks::find(&Pages(&BLOCKS_LARGE), layout::<A>(1), address).unwrap_or(Source::UNVERIFIED)
}

#[inline(always)]
pub fn trusted<A: Family>(address: A) -> Option<Source> {
    match address.trusted_in_front() {
        Source::UNVERIFIED => None,
        ASK_THE_TRIE => A::trusted().get(key(address)).copied(),
        source => Some(source),
    }
}

#[inline(always)]
fn layout<A: Family>(tier: usize) -> Layout {
    // Only one read is left in a program that has no such blocklist.
    match setting!(blocks[tier][A::FAMILY].root_bits) {
        0 => Layout::default(),
        root_bits => Layout {
            root_bits,
            root_at: setting!(blocks[tier][A::FAMILY].root_at),
            bucket_bits: setting!(blocks[tier][A::FAMILY].bucket_bits),
            buckets_at: setting!(blocks[tier][A::FAMILY].buckets_at),
            hashed_length: setting!(blocks[tier][A::FAMILY].hashed_length),
        },
    }
}
