//! The addresses that no list holds, but that the daemon has found it must not cut off.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwap;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use crate::{address::subscriber, keyword::keyword};

keyword! {
    pub enum Finding {
        /// DNS has verified a crawler there.
        Crawler,
        /// It passes others' requests on, and `--trusted-proxy` does not name it.
        Proxy,
    }
}

impl Finding {
    /// How long it holds after the last sign of it.
    fn lifetime(self) -> SignedDuration {
        SignedDuration::from_hours(if self == Self::Crawler { 30 * 24 } else { 24 })
    }

    /// Each finding has a table of its own, so that false proxies cannot push a crawler out.
    fn capacity(self) -> usize {
        if self == Self::Crawler { 32_768 } else { 256 }
    }
}

/// A change to what has been learned. It is stored, so that a restart forgets nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lesson {
    pub finding: Finding,
    /// An address, or one subscriber's prefix.
    pub prefix: IpNet,
    /// `None` if it is forgotten.
    pub seen_at: Option<Timestamp>,
}

type Table = BTreeMap<IpNet, Timestamp>;

/// One of 64 bits, chosen by the end of the address.
fn bit_of(address: IpAddr) -> u64 {
    let last = match address {
        IpAddr::V4(address) => address.octets()[3],
        IpAddr::V6(address) => address.octets()[15],
    };
    1 << (last % 64)
}

#[derive(Default)]
pub struct Learned {
    /// In order.
    own_addresses: ArcSwap<Vec<IpAddr>>,
    /// The [`bit_of`] each of them, which rules out nearly every client without loading them.
    own_bits: AtomicU64,
    /// By finding.
    tables: [RwLock<Table>; 2],
}

impl Learned {
    fn read(&self, finding: Finding) -> RwLockReadGuard<'_, Table> {
        self.tables[finding as usize].read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, finding: Finding) -> RwLockWriteGuard<'_, Table> {
        self.tables[finding as usize].write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether they have changed.
    pub fn set_own_addresses(&self, mut addresses: Vec<IpAddr>) -> bool {
        addresses.sort_unstable();
        self.own_bits.store(addresses.iter().fold(0, |bits, own| bits | bit_of(*own)), Relaxed);
        let addresses = Arc::new(addresses);
        self.own_addresses.swap(addresses.clone()) != addresses
    }

    #[inline]
    pub fn is_own(&self, address: IpAddr) -> bool {
        self.own_bits.load(Relaxed) & bit_of(address) != 0
            && self.own_addresses.load().contains(&address)
    }

    /// One of this host's own addresses that lies in the prefix.
    pub fn own_address_in(&self, prefix: IpNet) -> Option<IpAddr> {
        let addresses = self.own_addresses.load();
        let first = addresses.partition_point(|own| *own < prefix.network());
        addresses.get(first).copied().filter(|own| prefix.contains(own))
    }

    /// One of the finding's prefixes that shares an address with `prefix`.
    pub fn overlapping(&self, finding: Finding, prefix: IpNet) -> Option<IpNet> {
        let table = self.read(finding);
        let inside = table.range(prefix..=prefix.broadcast().into()).next();
        let found = inside.or_else(|| table.get_key_value(&subscriber(prefix.addr())));
        found.map(|(found, _)| *found)
    }

    pub fn all(&self, finding: Finding) -> Vec<IpNet> {
        self.read(finding).keys().copied().collect()
    }

    /// Restores a lesson that was stored.
    pub fn restore(&self, Lesson { finding, prefix, seen_at }: Lesson) {
        self.write(finding).extend(seen_at.map(|seen_at| (prefix, seen_at)));
    }

    /// Returns what has changed, which for most requests is nothing.
    pub fn learn(&self, finding: Finding, prefix: IpNet, now: Timestamp) -> Vec<Lesson> {
        let is_recent = |at: &Timestamp| now.duration_since(*at).abs() < finding.lifetime() / 24;
        if self.read(finding).get(&prefix).is_some_and(is_recent) {
            return Vec::new();
        }
        let mut table = self.write(finding);
        let mut lessons = Vec::new();
        if table.len() >= finding.capacity()
            && !table.contains_key(&prefix)
            && let Some((&oldest, _)) = table.iter().min_by_key(|(_, seen_at)| **seen_at)
        {
            table.remove(&oldest);
            lessons.push(Lesson { finding, prefix: oldest, seen_at: None });
        }
        table.insert(prefix, now);
        lessons.push(Lesson { finding, prefix, seen_at: Some(now) });
        lessons
    }

    pub fn forget(&self, finding: Finding, prefix: IpNet) -> Option<Lesson> {
        self.read(finding).get(&prefix)?;
        self.write(finding).remove(&prefix)?;
        Some(Lesson { finding, prefix, seen_at: None })
    }

    pub fn forget_the_old(&self, now: Timestamp) -> Vec<Lesson> {
        let mut lessons = Vec::new();
        for finding in [Finding::Crawler, Finding::Proxy] {
            let is_old = |(prefix, seen_at): (&IpNet, &Timestamp)| {
                (now.duration_since(*seen_at) > finding.lifetime()).then_some(*prefix)
            };
            let old: Vec<IpNet> = self.read(finding).iter().filter_map(is_old).collect();
            lessons.extend(old.into_iter().filter_map(|prefix| self.forget(finding, prefix)));
        }
        lessons
    }
}
