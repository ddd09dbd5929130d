//! Finds whether a source is banned: in the flat tables if they can tell, else in the maps.

use core::hint::cold_path;

use bot_filter_common::bans::{BanKey, HOSTS, RANGES, SUBNETS, TICK_SHIFT};

use crate::{
    family::{Family, key, may_hold},
    maps::{BAN_FRONT, in_register, loaded, now_ns, now_ticks},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Banned {
    No,
    Yes,
    AskTheMaps,
}

#[inline(always)]
pub fn in_front<A: Family>(address: A) -> Banned {
    let kinds = loaded(&BAN_FRONT.header.kinds[A::FAMILY]);
    if kinds == 0 {
        return Banned::No;
    }
    if kinds & HOSTS != 0 && is_in_filter(BanKey::host(address)) {
        cold_path();
        return if is_in_table(BanKey::host(address)) { Banned::Yes } else { Banned::AskTheMaps };
    }
    if kinds == HOSTS {
        return Banned::No;
    }
    cold_path();
    if kinds & SUBNETS != 0 && is_in_filter(BanKey::subnet(address)) {
        return if is_in_table(BanKey::subnet(address)) { Banned::Yes } else { Banned::AskTheMaps };
    }
    if kinds & RANGES != 0 && may_hold(&BAN_FRONT.ranges, address) {
        return Banned::AskTheMaps;
    }
    Banned::No
}

#[inline(always)]
fn is_in_filter(key: BanKey) -> bool {
    let word = key.filter_word(loaded(&BAN_FRONT.header.filter_shift));
    key.is_in_filter(loaded(&BAN_FRONT.filters[word]))
}

#[inline(always)]
fn is_in_table(key: BanKey) -> bool {
    let now = now_ticks() >> TICK_SHIFT;
    let bucket = key.bucket(loaded(&BAN_FRONT.header.table_shifts[key.family]));
    let words = in_register(&BAN_FRONT.tables[key.family][bucket..]);
    key.is_in_bucket(now, |word| loaded(&words[word]))
}

#[inline(always)]
pub fn in_maps<A: Family>(address: A) -> bool {
    #[expect(unsafe_code, reason = "aya hands out a hash map's values as pointers")]
    // SAFETY: a map's value stays allocated until the program returns.
    let host_end = address.host_ban().map(|end| unsafe { *end });
    host_end.is_some_and(|end| end > now_ns())
        || (A::banned_ranges().get(key(address))).is_some_and(|&end| end > now_ns())
}
