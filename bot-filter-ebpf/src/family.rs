//! What differs between IPv4 and IPv6: the maps, and how an address is looked up in them.

use aya_ebpf::maps::{LpmTrie, lpm_trie::Key};
use bot_filter_common::{
    address::{V4, V6},
    blocks::Searchable,
    counters::Source,
    shortcut::Shortcut,
    sieve::{Cell, Sieve},
    strides::{ASK_THE_TRIE, LEAVES, NODES},
};

use crate::maps::{
    BAN_HOSTS_V4, BAN_HOSTS_V6, BAN_RANGES_V4, BAN_RANGES_V6, FRONT, TRUSTED_V4, TRUSTED_V6,
    in_register, loaded,
};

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
        if loaded(&table.in_use[address >> 21]).wrapping_shr(self.0 >> 16) & 1 == 0 {
            return Source::UNVERIFIED;
        }
        let node = usize::from(loaded(&table.roots[address >> 16]));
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
pub fn may_hold<A: Family>(sieve: &Sieve, address: A) -> bool {
    let cell = Cell::of(address);
    cell.is_set(loaded(cell.word_in(sieve)))
}

#[inline(always)]
pub fn key<A: Family>(address: A) -> Key<A::Octets> {
    Key::new(A::BITS, address.octets())
}
