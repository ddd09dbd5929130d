//! Looks a source address up in the tables, in order of precedence.

use aya_ebpf::maps::{LpmTrie, lpm_trie::Key};
use bot_filter_common::{
    address::{V4, V6},
    blocks::{self, Layout, Searchable},
    counters::Source,
    shortcut::Shortcut,
    sieve::{Cell, Sieve},
    strides::{ASK_THE_TRIE, LEAVES, NODES},
};

use crate::{
    bans::{self, Banned},
    maps::{
        BAN_HOSTS_V4, BAN_HOSTS_V6, BAN_RANGES_V4, BAN_RANGES_V6, BLOCKS_LARGE, BLOCKS_SMALL,
        FRONT, Pages, TRUSTED_V4, TRUSTED_V6, in_register, loaded, setting,
    },
};

pub enum Class {
    Trusted(Source),
    Refused(Source),
    Unverified,
}

/// An address family and its maps.
pub trait Family: Searchable + 'static {
    /// The list that trusts it, `Source::UNVERIFIED` if none does, or `ASK_THE_TRIE`.
    fn trusted_in_front(self) -> Source;
    fn trusted() -> &'static LpmTrie<Self::Octets, Source>;
    fn banned_ranges() -> &'static LpmTrie<Self::Octets, u64>;
    fn host_ban(self) -> Option<*const u64>;
    fn mapped(self) -> core::net::Ipv6Addr;
    /// One key for each IPv4 address and each IPv6 /64.
    fn subscriber(self) -> u64;
}

impl Family for V4 {
    #[inline(always)]
    fn trusted_in_front(self) -> Source {
        let (table, address) = (&FRONT.trusted_v4, self.0 as usize);
        let node = usize::from(loaded(&table.roots[address >> 16]));
        if node == 0 {
            return Source::UNVERIFIED;
        }
        let leaf = usize::from(loaded(&table.nodes[node % NODES][address >> 8 & 0xff]));
        loaded(&table.leaves[leaf % LEAVES][address & 0xff])
    }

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
    #[inline(always)]
    fn trusted_in_front(self) -> Source {
        if !may_hold(&FRONT.trusted, self) {
            return Source::UNVERIFIED;
        }
        let shortcut = Shortcut::of_host(self);
        let bucket = in_register(FRONT.bucket(shortcut));
        match shortcut.source_in(core::array::from_fn(|word| loaded(&bucket[word]))) {
            Source::UNVERIFIED => ASK_THE_TRIE,
            source => source,
        }
    }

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
pub fn may_hold<A: Family>(sieve: &Sieve, address: A) -> bool {
    let cell = Cell::of(address);
    cell.is_set(loaded(cell.word_in(sieve)))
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
pub fn key<A: Family>(address: A) -> Key<A::Octets> {
    Key::new(A::BITS, address.octets())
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
