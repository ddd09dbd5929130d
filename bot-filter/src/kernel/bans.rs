//! The maps that hold bans. They change in place, and the kernel ignores an entry whose time is up.
//!
//! The hash maps hold single hosts and the tries hold ranges; together they are the truth. The flat
//! tables of `ban_front` answer for most packets first. Those are never pinned: each daemon builds
//! its own, before it attaches a program that reads them.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use anyhow::{Context, Result};
use aya::{
    Pod,
    maps::{HashMap, IterableMap, MapData},
};
use bot_filter_common::address::V6;
use ipnet::IpNet;

use super::{
    ban_front::{Ban, BanFrontWriter},
    maps::{BAN_FRONT, BAN_HOSTS, BAN_RANGES, Maps, Tries, host_of, is_host},
};
use crate::policy::bans::ledger::{Entry, Kind, Ledger, State};

const FOR_EVER: u64 = u64::MAX;

/// The hash maps of banned IPv4 hosts and IPv6 /64s. Larger ones replace them when they run short.
pub struct HostMaps {
    v4: HashMap<MapData, u32, u64>,
    v6: HashMap<MapData, u64, u64>,
    capacity: usize,
}

impl HostMaps {
    pub(super) fn open(maps: &Maps) -> Result<Self> {
        let (v4, v6): (HashMap<_, _, _>, HashMap<_, _, _>) =
            (maps.open(BAN_HOSTS[0])?, maps.open(BAN_HOSTS[1])?);
        let capacity = v4.map().info()?.max_entries().min(v6.map().info()?.max_entries());
        Ok(Self { v4, v6, capacity: capacity as usize })
    }

    /// Returns `maps`, with copies of these that each hold `capacity` hosts.
    pub(super) fn enlarged_in(&self, mut maps: Maps, capacity: u32) -> Result<Maps> {
        fn copy<K: Pod>(
            old: &HashMap<MapData, K, u64>,
            capacity: u32,
        ) -> Result<HashMap<MapData, K, u64>> {
            const NO_PREALLOC: u32 = 1;
            let mut new = HashMap::create(capacity, NO_PREALLOC)?;
            for entry in old {
                let (host, end) = entry?;
                new.insert(host, end, 0)?;
            }
            Ok(new)
        }
        maps.insert(BAN_HOSTS[0], copy(&self.v4, capacity)?.map().fd().as_fd())?;
        maps.insert(BAN_HOSTS[1], copy(&self.v6, capacity)?.map().fd().as_fd())?;
        Ok(maps)
    }
}

pub struct BanMaps {
    hosts: HostMaps,
    ranges: Tries<u64>,
    front_map: OwnedFd,
    /// `None` until the first ban, since the whole of a mapping counts as the daemon's own memory.
    front: Option<BanFrontWriter>,
    /// The bans that the maps would not take, as when the kernel is short of memory.
    refused: BTreeSet<IpNet>,
}

fn deadline(end: u64) -> Option<Duration> {
    (end != FOR_EVER).then(|| Duration::from_nanos(end))
}

fn in_force(entry: &Entry) -> Option<Ban> {
    (entry.state == State::InForce).then_some((entry.prefix, entry.deadline))
}

fn nanoseconds(deadline: Duration) -> u64 {
    deadline.as_nanos().try_into().unwrap_or(FOR_EVER)
}

/// When the kernel is to stop refusing a banned prefix.
fn end_of(ledger: &Ledger, prefix: IpNet) -> u64 {
    // A trie gives only its longest match, so a range ends no sooner than those around it.
    let counts = |other: IpNet| other == prefix || !is_host(prefix) && !is_host(other);
    ledger
        .covering(Kind::Ban, prefix)
        .filter(|entry| entry.state == State::InForce && counts(entry.prefix))
        .map(|entry| entry.deadline.map_or(FOR_EVER, nanoseconds))
        .max()
        .unwrap_or(0)
}

impl BanMaps {
    pub(super) fn open(maps: &Maps) -> Result<Self> {
        Ok(Self {
            hosts: HostMaps::open(maps)?,
            ranges: Tries::open(maps, BAN_RANGES)?,
            front_map: maps.get(BAN_FRONT).context("no table of bans")?.try_clone_to_owned()?,
            front: None,
            refused: BTreeSet::new(),
        })
    }

    /// If so many bans would not fit, takes the maps of [`super::Filter::enlarge_ban_maps`].
    /// `enlarge` calls that, or returns `None` if the filter has been detached.
    pub fn make_room(
        &mut self,
        bans: usize,
        enlarge: impl FnOnce() -> Result<Option<HostMaps>>,
    ) -> Result<()> {
        if bans > self.hosts.capacity
            && let Some(hosts) = enlarge().context("cannot enlarge the kernel's maps of bans")?
        {
            self.hosts = hosts;
        }
        Ok(())
    }

    /// Each prefix that the kernel holds, with its deadline if it has one.
    pub fn all(&self) -> Result<Vec<(IpNet, Option<Duration>)>> {
        let v4 = self
            .hosts
            .v4
            .iter()
            .map(|entry| entry.map(|(host, end)| (host_of(host.to_be_bytes().into()), end)));
        let v6 = (self.hosts.v6.iter()).map(|entry| {
            entry.map(|(host, end)| (host_of((u128::from(host) << 64).to_be_bytes().into()), end))
        });
        v4.chain(v6)
            .chain(self.ranges.all())
            .map(|entry| Ok(entry.map(|(prefix, end)| (prefix, deadline(end)))?))
            .collect()
    }

    pub fn holds(&self, address: IpAddr, uptime: Duration) -> bool {
        let host = match address {
            IpAddr::V4(host) => self.hosts.v4.get(&host.to_bits(), 0),
            IpAddr::V6(host) => self.hosts.v6.get(&V6::from(host.to_bits()).high, 0),
        };
        host.into_iter()
            .chain(self.ranges.find(address))
            .any(|end| deadline(end).is_none_or(|end| end > uptime))
    }

    /// Makes the kernel agree with the ledger about these prefixes.
    pub fn sync(&mut self, ledger: &Ledger, changed: &[IpNet]) -> Result<()> {
        let is_banned = |prefix: &IpNet| {
            ledger.get((Kind::Ban, *prefix)).is_some_and(|entry| entry.state == State::InForce)
        };
        // Removals go first, to make room.
        let (banned, gone): (Vec<IpNet>, Vec<IpNet>) =
            changed.iter().partition(|prefix| is_banned(prefix));
        for prefix in gone {
            self.refused.remove(&prefix);
            if let Some(front) = &mut self.front {
                front.remove(prefix);
            }
            self.remove(prefix);
        }
        // A change to a range can move the end of each range inside it.
        let ranges = changed
            .iter()
            .filter(|prefix| !is_host(**prefix))
            .flat_map(|range| ledger.within(Kind::Ban, *range))
            .map(|entry| entry.prefix)
            .filter(|prefix| !is_host(*prefix) && is_banned(prefix));
        let hosts = banned.iter().copied().filter(|prefix| is_host(*prefix));
        // One insert that fails must not keep the other bans from the programs.
        let mut inserted = Ok(());
        for prefix in hosts.chain(ranges) {
            if let Err(error) = self.insert(prefix, end_of(ledger, prefix)) {
                self.refused.insert(prefix);
                inserted = Err(error.context(format!(
                    "the kernel refused the ban of {prefix}, which is kept and tried again"
                )));
            }
        }

        let added = banned.iter().filter_map(|prefix| in_force(ledger.get((Kind::Ban, *prefix))?));
        let all = || ledger.of_kind(Kind::Ban).filter_map(in_force);
        let count = ledger.in_force(Kind::Ban);
        let front = match &mut self.front {
            Some(front) => front,
            None if count == 0 => return inserted,
            None => self.front.insert(BanFrontWriter::open(self.front_map.as_fd())?),
        };
        front.add(&added.collect::<Vec<_>>(), count, all).and(inserted)
    }

    /// Offers the refused bans again, until the kernel refuses one.
    pub fn retry(&mut self, ledger: &Ledger) {
        while let Some(&prefix) = self.refused.first()
            && self.insert(prefix, end_of(ledger, prefix)).is_ok()
        {
            self.refused.remove(&prefix);
        }
    }

    pub fn warning(&self) -> Option<String> {
        let (first, count) = (self.refused.first()?, self.refused.len());
        Some(format!(
            "the kernel has refused {count} of the bans, such as {first}, so their packets may \
             pass until it takes them; check the host's free memory, and the unit's MemoryMax"
        ))
    }

    fn insert(&mut self, prefix: IpNet, end: u64) -> Result<()> {
        match prefix.addr() {
            _ if !is_host(prefix) => {
                // Before Linux 6.13, a full trie refuses even a new value for a key that it has.
                if self.ranges.insert(prefix, end).is_err() {
                    self.remove(prefix);
                    self.ranges.insert(prefix, end)?;
                }
            }
            IpAddr::V4(host) => self.hosts.v4.insert(host.to_bits(), end, 0)?,
            IpAddr::V6(host) => self.hosts.v6.insert(V6::from(host.to_bits()).high, end, 0)?,
        }
        Ok(())
    }

    fn remove(&mut self, prefix: IpNet) {
        // It fails only if the entry is not there.
        let _ = match prefix.addr() {
            _ if !is_host(prefix) => self.ranges.remove(prefix),
            IpAddr::V4(host) => self.hosts.v4.remove(&host.to_bits()),
            IpAddr::V6(host) => self.hosts.v6.remove(&V6::from(host.to_bits()).high),
        };
    }
}
