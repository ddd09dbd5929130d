//! The maps that hold bans. They change in place, and the kernel ignores an entry whose time is up.

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use bot_filter_common::{
    address::{Address, V4, V6},
    front::{BanFront, RecentBan},
};
use ipnet::IpNet;

use super::{
    maps::{BAN_FRONT, BAN_HOSTS, BAN_RANGES, Maps, Tries},
    tables::sift,
};
use crate::policy::{
    bans::subscriber,
    ledger::{Kind, Ledger, State},
    prefixes::{Family, number},
};

const FOR_EVER: u64 = u64::MAX;

pub struct BanMaps {
    hosts_v4: HashMap<MapData, u32, u64>,
    hosts_v6: HashMap<MapData, u64, u64>,
    ranges: Tries<u64>,
    front_map: Maps,
    front: Box<BanFront>,
    /// Bans that have gone since the sieve was built, and whose bits only cost time.
    stale: usize,
}

fn is_host(prefix: IpNet) -> bool {
    subscriber(prefix.addr()) == prefix
}

fn deadline(end: u64) -> Option<Duration> {
    (end != FOR_EVER).then(|| Duration::from_nanos(end))
}

impl BanMaps {
    pub(super) fn open(maps: &Maps) -> Result<Self> {
        let mut front_map = Maps::default();
        maps.get(BAN_FRONT).map(|map| front_map.insert(BAN_FRONT, map)).transpose()?;
        Ok(Self {
            hosts_v4: maps.open(BAN_HOSTS[0])?,
            hosts_v6: maps.open(BAN_HOSTS[1])?,
            ranges: Tries::open(maps, BAN_RANGES)?,
            front_map,
            front: bytemuck::zeroed_box(),
            stale: 0,
        })
    }

    /// Each prefix that the kernel holds, with its deadline if it has one.
    pub fn all(&self) -> Result<Vec<(IpNet, Option<Duration>)>> {
        let v4 = self
            .hosts_v4
            .iter()
            .map(|entry| entry.map(|(host, end)| (subscriber(host.to_be_bytes().into()), end)));
        let v6 = (self.hosts_v6.iter()).map(|entry| {
            entry
                .map(|(host, end)| (subscriber((u128::from(host) << 64).to_be_bytes().into()), end))
        });
        v4.chain(v6)
            .chain(self.ranges.all())
            .map(|entry| Ok(entry.map(|(prefix, end)| (prefix, deadline(end)))?))
            .collect()
    }

    pub fn holds(&self, address: IpAddr, uptime: Duration) -> bool {
        let host = match address {
            IpAddr::V4(host) => self.hosts_v4.get(&host.to_bits(), 0),
            IpAddr::V6(host) => self.hosts_v6.get(&V6::from(host.to_bits()).high, 0),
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
        self.stale += gone.len();
        for prefix in &gone {
            self.remove(*prefix);
        }
        let inner = changed
            .iter()
            .filter(|prefix| !is_host(**prefix))
            .flat_map(|range| ledger.within(Kind::Ban, *range));
        let inner =
            inner.map(|entry| entry.prefix).filter(|prefix| !is_host(*prefix) && is_banned(prefix));
        let inserted = banned
            .into_iter()
            .filter(|prefix| is_host(*prefix))
            .chain(inner)
            .try_for_each(|prefix| self.insert(ledger, prefix));

        if self.stale * 8 > ledger.in_force(Kind::Ban) {
            self.stale = 0;
            bytemuck::write_zeroes(&mut self.front.sieve);
            ledger
                .all()
                .map(|entry| entry.prefix)
                .filter(is_banned)
                .for_each(|prefix| self.sift(prefix));
        }
        self.front_map.write::<_, { size_of::<BanFront>() }>(BAN_FRONT, &*self.front).and(inserted)
    }

    fn sift(&mut self, prefix: IpNet) {
        let family = if prefix.addr().is_ipv4() { Family::V4 } else { Family::V6 };
        sift(&mut self.front.sieve, family, number(prefix.network()), number(prefix.broadcast()));
    }

    fn insert(&mut self, ledger: &Ledger, prefix: IpNet) -> Result<()> {
        // A trie gives only its longest match, so a range ends no sooner than those around it.
        let counts = |other: IpNet| other == prefix || !is_host(prefix) && !is_host(other);
        let bans = ledger
            .covering(Kind::Ban, prefix)
            .filter(|entry| entry.state == State::InForce && counts(entry.prefix));
        let ends = bans.map(|entry| {
            entry.deadline.and_then(|end| end.as_nanos().try_into().ok()).unwrap_or(FOR_EVER)
        });
        let end = ends.max().unwrap_or(0);
        self.sift(prefix);
        match prefix.addr() {
            _ if !is_host(prefix) => return Ok(self.ranges.insert(prefix, end)?),
            IpAddr::V4(host) => self.hosts_v4.insert(host.to_bits(), end, 0)?,
            IpAddr::V6(host) => self.hosts_v6.insert(V6::from(host.to_bits()).high, end, 0)?,
        }
        let (slot, host) = self.recent(prefix.addr());
        *slot = RecentBan { host, end_ns: end };
        Ok(())
    }

    fn recent(&mut self, address: IpAddr) -> (&mut RecentBan, u64) {
        let (family, host) = match address {
            IpAddr::V4(host) => (V4::FAMILY, V4(host.to_bits()).top()),
            IpAddr::V6(host) => (V6::FAMILY, V6::from(host.to_bits()).top()),
        };
        (&mut self.front.recent[family][RecentBan::slot(host)], host)
    }

    fn remove(&mut self, prefix: IpNet) {
        let (slot, host) = self.recent(prefix.addr());
        if is_host(prefix) && slot.host == host {
            slot.end_ns = 0;
        }
        // It fails only if the entry is not there.
        let _ = match prefix.addr() {
            _ if !is_host(prefix) => self.ranges.remove(prefix),
            IpAddr::V4(host) => self.hosts_v4.remove(&host.to_bits()),
            IpAddr::V6(host) => self.hosts_v6.remove(&V6::from(host.to_bits()).high),
        };
    }
}
