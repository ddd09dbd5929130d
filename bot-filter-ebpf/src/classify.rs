//! Looks a source address up in the tables, in order of precedence.

use bot_filter_common::{blocks, counters::Source, strides::ASK_THE_TRIE};

use crate::{
    bans,
    bans::Banned,
    family::{Family, key, may_hold},
    maps::{Blocks, FRONT, setting},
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
    if setting!(has_blocklists[A::FAMILY]) == 0 || !may_hold(&FRONT.blocked, address) {
        return None;
    }
    Some(search_blocklists(address)).filter(|source| *source != Source::UNVERIFIED)
}

/// This needs so many registers that every packet would pay for it, if it were inlined.
#[inline(never)]
fn search_blocklists<A: Family>(address: A) -> Source {
    let small = Blocks::small();
    let source = blocks::find(&small, small.layout, address);
    if source != Source::UNVERIFIED {
        return source;
    }
    let large = Blocks::large();
    blocks::find(&large, large.layout, address)
}

#[inline(always)]
pub fn trusted<A: Family>(address: A) -> Option<Source> {
    match address.trusted_in_front() {
        Source::UNVERIFIED => None,
        ASK_THE_TRIE => A::trusted().get(key(address)).copied(),
        source => Some(source),
    }
}
