//! Handles to the kernel's maps, by the names that the programs give them.

use std::{
    collections::HashMap,
    net::IpAddr,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Result, bail};
use aya::{
    Ebpf, Pod,
    maps::{LpmTrie, Map, MapData, MapError, lpm_trie::Key},
};
use ipnet::IpNet;
use memmap2::{Mmap, MmapOptions};

use super::sys;

pub const TRUSTED: [&str; 2] = ["TRUSTED_V4", "TRUSTED_V6"];
pub const BLOCKS: [&str; 2] = [".bss.small", ".bss.large"];
pub const COUNTERS: [&str; 2] = ["COUNTERS", "SOURCE_NAMES"];
pub const FRONT: &str = ".bss.front";
pub const BAN_FRONT: &str = ".bss.bans";
pub const BAN_HOSTS: [&str; 2] = ["BAN_HOSTS_V4", "BAN_HOSTS_V6"];
pub const BAN_RANGES: [&str; 2] = ["BAN_RANGES_V4", "BAN_RANGES_V6"];
pub const LIMITS: &str = "LIMITS";

/// What a hash map of banned hosts holds at first. The kernel spends 16 bytes on each host that a
/// map could hold, and most sites never have this many bans.
pub fn first_host_capacity(max_bans: u32) -> u32 {
    max_bans.min(8192)
}

/// The maps that outlive a daemon under `--persist`.
pub fn pinned() -> impl Iterator<Item = &'static str> {
    [COUNTERS, BAN_HOSTS, BAN_RANGES].into_iter().flatten()
}

/// Creates the map of a global, with these bytes in it.
pub fn create_filled_global(bytes: &[u8]) -> Result<OwnedFd> {
    let map = sys::create_global(bytes.len())?;
    #[expect(unsafe_code, reason = "a map's memory")]
    // SAFETY: nothing else has the map yet.
    let mut memory = unsafe { MmapOptions::new().len(bytes.len()).map_mut(&map) }?;
    memory.copy_from_slice(bytes);
    Ok(map)
}

#[derive(Default)]
pub struct Maps(HashMap<&'static str, OwnedFd>);

impl Maps {
    pub fn insert(&mut self, name: &'static str, map: BorrowedFd) -> Result<()> {
        self.0.insert(name, map.try_clone_to_owned()?);
        Ok(())
    }

    pub fn try_clone(&self) -> Result<Self> {
        let copy = |(name, map): (&&'static str, &OwnedFd)| Ok((*name, map.try_clone()?));
        self.0.iter().map(copy).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<BorrowedFd<'_>> {
        self.0.get(name).map(AsFd::as_fd)
    }

    /// The bytes of a global that [`create_filled_global`] has made.
    pub fn view(&self, name: &str, length: usize) -> Result<Mmap> {
        let map = self.get(name).with_context(|| format!("no map {name}"))?;
        #[expect(unsafe_code, reason = "a map's memory")]
        // SAFETY: neither the daemon nor a program writes to such a map once it is filled.
        Ok(unsafe { MmapOptions::new().len(length).map(&map) }?)
    }

    pub fn open<T: TryFrom<Map, Error = MapError>>(&self, name: &str) -> Result<T> {
        let fd = self.get(name).with_context(|| format!("no map {name}"))?;
        let map = Map::from_map_data(MapData::from_fd(fd.try_clone_to_owned()?)?)?;
        T::try_from(map).with_context(|| format!("map {name} has another layout"))
    }
}

pub fn descriptor<'a>(object: &'a Ebpf, name: &str) -> Result<BorrowedFd<'a>> {
    match object.map(name) {
        Some(
            Map::Array(map)
            | Map::PerCpuArray(map)
            | Map::HashMap(map)
            | Map::LruHashMap(map)
            | Map::LpmTrie(map),
        ) => Ok(map.fd().as_fd()),
        _ => bail!("the program has no map {name}"),
    }
}

/// An LPM trie for each family.
pub struct Tries<V>(LpmTrie<MapData, [u8; 4], V>, LpmTrie<MapData, [u8; 16], V>);

macro_rules! by_family {
    ($prefix:expr, $tries:expr, |$trie:pat_param, $key:ident| $call:expr) => {{
        let length = $prefix.prefix_len().into();
        match ($prefix.addr(), $tries) {
            (IpAddr::V4(first), Tries($trie, _)) => {
                let $key = &Key::new(length, first.octets());
                $call
            }
            (IpAddr::V6(first), Tries(_, $trie)) => {
                let $key = &Key::new(length, first.octets());
                $call
            }
        }
    }};
}

impl<V: Pod> Tries<V> {
    pub fn open(maps: &Maps, [v4, v6]: [&str; 2]) -> Result<Self> {
        Ok(Self(maps.open(v4)?, maps.open(v6)?))
    }

    pub fn insert(&mut self, prefix: IpNet, value: V) -> Result<(), MapError> {
        by_family!(prefix, self, |trie, key| trie.insert(key, value, 0))
    }

    pub fn remove(&mut self, prefix: IpNet) -> Result<(), MapError> {
        by_family!(prefix, self, |trie, key| trie.remove(key))
    }

    /// The value of the longest match.
    pub fn find(&self, address: IpAddr) -> Option<V> {
        by_family!(IpNet::from(address), self, |trie, key| trie.get(key, 0).ok())
    }

    #[expect(clippy::cast_possible_truncation, reason = "at most 128")]
    pub fn all(&self) -> impl Iterator<Item = Result<(IpNet, V), MapError>> {
        let prefix = |first: IpAddr, length: u32| IpNet::new_assert(first, length as u8);
        let v4 = self.0.iter().map(move |entry| {
            entry.map(|(key, value)| (prefix(key.data().into(), key.prefix_len()), value))
        });
        let v6 = self.1.iter().map(move |entry| {
            entry.map(|(key, value)| (prefix(key.data().into(), key.prefix_len()), value))
        });
        v4.chain(v6)
    }
}

/// What one key of the bans' hash maps stands for.
pub fn host_of(address: IpAddr) -> IpNet {
    IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 }).trunc()
}

pub(super) fn is_host(prefix: IpNet) -> bool {
    host_of(prefix.addr()) == prefix
}
