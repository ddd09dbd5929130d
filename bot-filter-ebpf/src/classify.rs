//! Looks a source address up in the tables, in order of precedence.

use aya_ebpf::maps::{LpmTrie, lpm_trie::Key};
use bot_filter_common::{
    address::{V4, V6},
    blocks::{self, Layout, Searchable},
    counters::Source,
    front::{RecentBan, Shortcut},
    sieve::{Cell, Sieve},
};

use crate::maps::{
    BAN_FRONT, BAN_HOSTS_V4, BAN_HOSTS_V6, BAN_RANGES_V4, BAN_RANGES_V6, BLOCKS_LARGE,
    BLOCKS_SMALL, FRONT, Pages, TRUSTED_V4, TRUSTED_V6, loaded, now_ns, setting,
};

pub enum Class {
    Trusted(Source),
    Refused(Source),
    Unverified,
}

/// An address family and its maps.
pub trait Family: Searchable + 'static {
    fn trusted() -> &'static LpmTrie<Self::Octets, Source>;
    fn banned_ranges() -> &'static LpmTrie<Self::Octets, u64>;
    fn host_ban(self) -> Option<*const u64>;
    fn mapped(self) -> core::net::Ipv6Addr;
    /// One key for each IPv4 address and each IPv6 /64.
    fn subscriber(self) -> u64;
}

impl Family for V4 {
    fn trusted() -> &'static LpmTrie<u32, Source> {
        &TRUSTED_V4
    }

    fn banned_ranges() -> &'static LpmTrie<u32, u64> {
        &BAN_RANGES_V4
    }

    fn host_ban(self) -> Option<*const u64> {
        BAN_HOSTS_V4.get_ptr(self.0)
    }

    fn mapped(self) -> core::net::Ipv6Addr {
        core::net::Ipv4Addr::from(self.0).to_ipv6_mapped()
    }

    // No IPv6 source starts with 32 zero bits.
    fn subscriber(self) -> u64 {
        self.0.into()
    }
}

impl Family for V6 {
    fn trusted() -> &'static LpmTrie<[u64; 2], Source> {
        &TRUSTED_V6
    }

    fn banned_ranges() -> &'static LpmTrie<[u64; 2], u64> {
        &BAN_RANGES_V6
    }

    fn host_ban(self) -> Option<*const u64> {
        BAN_HOSTS_V6.get_ptr(self.high)
    }

    fn mapped(self) -> core::net::Ipv6Addr {
        (u128::from(self.high) << 64 | u128::from(self.low)).into()
    }

    fn subscriber(self) -> u64 {
        self.high
    }
}

#[inline(always)]
pub fn class<A: Family>(address: A) -> Class {
    if let Some(source) = trusted(address) {
        return Class::Trusted(source);
    }
    if is_banned(address) {
        return Class::Refused(Source::BANNED);
    }
    if let Some(source) = blocks::find(&Pages(&BLOCKS_SMALL), layout::<A>(0), address) {
        return Class::Refused(source);
    }
    match blocks::find(&Pages(&BLOCKS_LARGE), layout::<A>(1), address) {
        Some(source) => Class::Refused(source),
        None => Class::Unverified,
    }
}

/// Whether the address may be in a list or banned. Most are in neither.
#[inline(always)]
pub fn may_be_known<A: Family>(address: A) -> bool {
    let cell = Cell::of(address);
    cell.is_set(loaded(cell.word_in(&FRONT.listed)) | loaded(cell.word_in(&BAN_FRONT.sieve)))
}

#[inline(always)]
pub fn may_hold<A: Family>(sieve: &Sieve, address: A) -> bool {
    let cell = Cell::of(address);
    cell.is_set(loaded(cell.word_in(sieve)))
}

#[inline(always)]
pub fn trusted<A: Family>(address: A) -> Option<Source> {
    if !may_hold(&FRONT.trusted, address) {
        return None;
    }
    let read = |place: Shortcut| place.source(loaded(&FRONT.shortcuts[A::FAMILY][place.slot]));
    let either = |[first, second]: [Shortcut; 2]| read(first).or_else(|| read(second));
    either(Shortcut::of_block(address))
        .or_else(|| if A::BITS == 32 { either(Shortcut::of_host(address)) } else { None })
        .or_else(|| A::trusted().get(key(address)).copied())
}

#[inline(always)]
fn is_banned<A: Family>(address: A) -> bool {
    if !may_hold(&BAN_FRONT.sieve, address) {
        return false;
    }
    let recent = &BAN_FRONT.recent[A::FAMILY][RecentBan::slot(address.top())];
    if loaded(&recent.host) == address.top() && loaded(&recent.end_ns) > now_ns() {
        return true;
    }
    #[expect(unsafe_code, reason = "aya hands out a hash map's values as pointers")]
    // SAFETY: a map's value stays allocated until the program returns.
    let host_end = address.host_ban().map(|end| unsafe { *end });
    host_end.is_some_and(|end| end > now_ns())
        || (A::banned_ranges().get(key(address))).is_some_and(|&end| end > now_ns())
}

#[inline(always)]
fn key<A: Family>(address: A) -> Key<A::Octets> {
    Key::new(A::BITS, address.octets())
}

#[inline(always)]
fn layout<A: Family>(tier: usize) -> Layout {
    // Only one read is left in a program that has no such blocklist.
    match setting!(blocks[tier][A::FAMILY].index_bits) {
        0 => Layout::default(),
        index_bits => Layout {
            index_bits,
            index_at: setting!(blocks[tier][A::FAMILY].index_at),
            boundaries_at: setting!(blocks[tier][A::FAMILY].boundaries_at),
        },
    }
}
