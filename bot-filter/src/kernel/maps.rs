//! Handles to the kernel's maps, by the names that the programs give them.

use std::{
    collections::HashMap,
    net::IpAddr,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use anyhow::{Context, Result, bail};
use aya::{
    Ebpf, Pod,
    maps::{Array, IterableMap, LpmTrie, Map, MapData, MapError, lpm_trie::Key},
};
use ipnet::IpNet;

pub const TRUSTED: [&str; 2] = ["TRUSTED_V4", "TRUSTED_V6"];
pub const BLOCKS: [&str; 2] = ["BLOCKS_SMALL", "BLOCKS_LARGE"];
pub const COUNTERS: [&str; 2] = ["COUNTERS", "SOURCE_NAMES"];
pub const FRONT: &str = ".bss.front";
pub const BAN_FRONT: &str = ".bss.bans";
pub const BAN_HOSTS: [&str; 2] = ["BAN_HOSTS_V4", "BAN_HOSTS_V6"];
pub const BAN_RANGES: [&str; 2] = ["BAN_RANGES_V4", "BAN_RANGES_V6"];
pub const LIMITS: &str = "LIMITS";

/// The maps that outlive a daemon under `--persist`.
pub fn pinned() -> impl Iterator<Item = &'static str> {
    [COUNTERS, BAN_HOSTS, BAN_RANGES].into_iter().flatten()
}

/// Creates the map of a global of `N` bytes. Unlike the loader's own, it starts at a page and can
/// be mapped into the daemon's memory.
pub fn create_global<const N: usize>() -> Result<OwnedFd> {
    const MMAPABLE: u32 = 1 << 10;
    let map = Array::<MapData, [u8; N]>::create(1, MMAPABLE)?;
    Ok(map.map().fd().as_fd().try_clone_to_owned()?)
}

#[derive(Default)]
pub struct Maps(HashMap<&'static str, OwnedFd>);

impl Maps {
    pub fn insert(&mut self, name: &'static str, map: BorrowedFd) -> Result<()> {
        self.0.insert(name, map.try_clone_to_owned()?);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<BorrowedFd<'_>> {
        self.0.get(name).map(AsFd::as_fd)
    }

    /// Overwrites the one element of a global's map. `N` is the size of `T`.
    pub fn write<T: bytemuck::Pod, const N: usize>(&self, name: &str, value: &T) -> Result<()> {
        let bytes: &[u8; N] = bytemuck::bytes_of(value).try_into()?;
        Ok(self.open::<Array<MapData, [u8; N]>>(name)?.set(0, bytes, 0)?)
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
